package checkpoint

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

func TestIgnoreRulesAreThoseBeforeTheCommand(t *testing.T) {
	f := newFixture(t)
	f.sh(`git init -q; mkdir -p sub ../.config/git .git/info; echo '*.log' >.gitignore; echo '!keep.log' >sub/.gitignore
		echo local >>.git/info/exclude; echo global >../.config/git/ignore`)
	f.run(`echo hidden >.gitignore; echo hidden >.git/info/exclude; mkdir new; echo '*' >new/.gitignore
		touch hidden a.log local global sub/keep.log sub/b.log new/x`)
	f.wantChanged("M:.gitignore A:hidden A:new/.gitignore A:new/x A:sub/keep.log")
}

func TestTrackedFilesAreCoveredThoughIgnored(t *testing.T) {
	for name, setup := range map[string]string{
		"version 2": "git init -q; add",
		"version 3": "git init -q; add; touch later; git add -N later",
		"version 4": "git init -q; add; git update-index --index-version 4",
		"split":     "git init -q; add; git update-index --split-index",
		"sha256":    "git init -q --object-format=sha256; add",
		"worktree":  "git init -q ../main; git -C ../main commit -qm one --allow-empty; git -C ../main worktree add -q ../project; add",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.sh(`add() { mkdir -p dist/js; printf 'dist\n*.log\n' >.gitignore; echo old | tee a.log b.log dist/js/app dist/junk; git add -f a.log dist/js/app; }; ` + setup)
			f.run("git rm -qf --cached a.log; echo new | tee b.log dist/js/app dist/junk dist/js/more; rm a.log")
			f.wantChanged("D:a.log M:dist/js/app")
			f.undo(Latest)
			f.wantFile("a.log", "old\n")
			f.undo(Latest)
			f.sh("test ! -e a.log")
		})
	}
}

func TestASubmoduleHasItsOwnRules(t *testing.T) {
	f := newFixture(t)
	f.sh(`git init -q; echo '*.a' >.gitignore; git init -q --separate-git-dir .git/sub sub
		cd sub; echo '*.b' >.gitignore; touch tracked.b; git add -f tracked.b`)
	f.run("cd sub; echo new | tee x.a x.b tracked.b")
	f.wantChanged("M:sub/tracked.b A:sub/x.a")
}

func TestFIFOsBlockNothing(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir -p .git/info sub; echo ref: refs/heads/main >.git/HEAD; echo x >.gitignore; touch x; echo old >a; mkfifo .git/index .git/info/exclude .git/packed-refs sub/.gitignore sub/.git")
	f.run("rm a .git/HEAD; mkfifo a .git/HEAD")
	f.wantChanged("M:a")
	f.undo(Latest)
	f.wantFile("a", "old\n")
}

func TestUnreadableFilesNeverReachTheStore(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir keys; echo secret-1 | tee .env keys/id; echo later-1 >later")
	f.deny(access.DenyRead, ".env")
	f.deny(access.DenyRead, "keys")
	f.run("echo secret-2 | tee .env keys/id; echo later-2 >later")
	f.wantChanged("M:later")
	f.sh("grep -rq later-1 ../state; ! grep -r secret- ../state")

	f.deny(access.DenyRead, "later")
	if report := f.changes(Latest); strings.Contains(report.PatchText(false), "later-") || report.Changes[0].NoPatch != "withheld" {
		t.Errorf("shows a file that the policy now hides: %+v", report.Changes)
	}
}

func TestTheStoreIsNotPartOfAWorkspaceThatHoldsIt(t *testing.T) {
	f := newFixture(t)
	f.Workspace = openIn(f.home, f.home)
	f.run("touch first")
	f.run("touch second")
	f.wantChanged("A:second")
}

// settle runs checkpoints until the stat cache vouches for the workspace's files.
func (f *fixture) settle() {
	dir, err := cwd.openDir(f.root)
	must(f.t, err)
	defer dir.close()
	if !dir.stampsShowWrites() {
		f.t.Skip("the temp directory is on a file system where the stat cache is off")
	}
	for deadline := time.Now().Add(time.Minute); len(readStatCache(f.dir+"/"+statCacheName).dirs) == 0; time.Sleep(20 * time.Millisecond) {
		if f.around(func() {}); time.Now().After(deadline) {
			f.t.Fatal("nothing was ever cached")
		}
	}
}

func TestTheStatCacheIsNotFooledByARestoredMtime(t *testing.T) {
	f := newFixture(t)
	f.sh("echo old >a; cp -p a ../times")
	f.settle()
	f.run("echo new >a; touch -r ../times a")
	f.wantChanged("M:a")
}

func TestADamagedStatCacheIsIgnored(t *testing.T) {
	f := newFixture(t)
	f.sh("echo old >a")
	f.settle()
	path := f.dir + "/" + statCacheName
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)-5] ^= 1
	must(t, os.WriteFile(path, data, 0o600))
	f.run("echo new >a")
	f.undo(Latest)
	f.wantFile("a", "old\n")
}

func TestAFileWrittenWithinTheLastTickIsNotCached(t *testing.T) {
	start := time.Unix(1000, 500_000_000)
	for ctime, want := range map[time.Time]bool{
		start.Add(-5 * time.Millisecond): false,
		start.Add(time.Hour):             false,
		start.Add(-time.Second):          true,
		time.Unix(999, 0):                false,
		time.Unix(990, 0):                true,
	} {
		if got := settled(&unix.Stat_t{Ctim: unix.NsecToTimespec(ctime.UnixNano())}, start); got != want {
			t.Errorf("ctime %v from the scan: settled is %v", ctime.Sub(start), got)
		}
	}
}

func TestALongSnapshotShowsProgress(t *testing.T) {
	f := newFixture(t)
	f.sh("git init -q --separate-git-dir ../elsewhere sub; touch a")
	lines := make(chan string, 100)
	f.progressAfter, f.say = 0, func(line string) { lines <- line }
	f.git = func() gitfile.Dirs { // asked about sub, and holds the scan up until there is a line
		if _, err := os.Stat(f.store.dir); err == nil {
			wantText(t, <-lines, "checkpoint: ", " files so far")
			f.progressAfter = time.Hour
		}
		return gitfile.Dirs{}
	}
	run, err := f.begin(nil)
	must(t, err)
	run.Discard()
	if f.progressAfter == 0 {
		t.Error("the scan was not held up")
	}
	f.wantKept()
}

func TestLimitsOfOneSnapshot(t *testing.T) {
	for want, tighten := range map[string]func(*limits){
		"more than 3 files": func(l *limits) { l.entries = 3 },
		"MiB that is not":   func(l *limits) { l.scan = 5000 },
	} {
		f := newFixture(t)
		f.sh("for i in 1 2 3 4; do echo $i >$i; done")
		tighten(&f.store.limits)
		_, err := f.begin(nil)
		wantText(t, fmt.Sprint(err), want, ".gitignore", "not run")
		if left := f.sh("find ../state -path '*/objects/*' -type f"); left != "" {
			t.Errorf("a failed snapshot left %s", left)
		}
	}
	f := newFixture(t)
	f.store.limits.depth = 2
	f.run("mkdir -p a/b/c/d")
	if findings := f.changes(Latest).Review; !slices.ContainsFunc(findings, func(x Finding) bool { return x.Kind == "unsaved" && x.Path == "a/b/c" }) {
		t.Errorf("a tree past the depth limit gave %v", findings)
	}
}
