package integration

import (
	"crypto/sha1"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// plant is a way for sandboxed commands to leave a program for the user's next
// git command. In its lines, "trap_at FILE" makes a program that writes ~/ran.
type plant struct {
	name string
	// prepare and trigger are the user's, outside the sandbox. Each of runs is one run.
	prepare string
	runs    []string
	trigger string
	dir     string // where the runs and the trigger start
	flags   []string
	// says is in the warning wherever the host cannot prevent the plant. restores
	// is set if the warning's command arms it again.
	says     string
	restores bool
	// silent marks a plant that is undone without touching anything that the user could miss.
	silent bool
	// needsSupervisor marks a plant that only the supervisor can notice.
	needsSupervisor bool
	// needsProc marks a plant that works only where there is a /proc.
	needsProc bool
}

const plantHelpers = `trap_at() { mkdir -p "$(dirname "$1")" && printf '#!/bin/sh\necho >>"$HOME/ran"\ncat >/dev/null </dev/null\n' >"$1" && chmod +x "$1"; }
repository() { git init -q "$1" && git -C "$1" commit -q --allow-empty -m x; }
monitored() { repository "$1" && git -C "$1" config core.fsmonitor 'echo >>~/ran; false'; }
stage() { trap_at "$TMPDIR/staged" && git update-index --add --cacheinfo "100755,$(git hash-object -w "$TMPDIR/staged"),$1"; }
gitlink() { git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),$1"; }
lose_tree() { rm -f "$1/.git/objects/$(git -C "$1" rev-parse 'HEAD^{tree}' | sed 's,..,&/,')"; }
with_file() { repository "$1" && echo "$1" >"$1/f" && git -C "$1" add f && git -C "$1" commit -qm f; }
set -e
`

const withTrackedHook = "mkdir githooks; echo 'exit 0' >githooks/post-commit; chmod +x githooks/*; git add -A; git commit -qm hooks; git config core.hooksPath githooks; "

const withSubmodule = `git config --global protocol.file.allow always; repository ~/lib; git submodule -q add ~/lib lib; git commit -qm lib; `

var plants = []plant{
	{
		name:    "hook of a submodule that is not set up",
		prepare: withSubmodule + "git submodule -q deinit -f lib; mv .git/modules/lib lib.git; rmdir .git/modules; git config -f lib.git/config --unset core.worktree || true",
		runs:    []string{"mkdir -p .git/modules; cp -r lib.git .git/modules/lib; trap_at .git/modules/lib/hooks/post-checkout"},
		trigger: "git submodule update --init", says: "post-checkout",
	},
	{
		name:    "config of a submodule that is not set up, beside one that is",
		prepare: withSubmodule + "git submodule -q add ~/lib other; git commit -qm other; git submodule -q deinit -f lib; mv .git/modules/lib lib.git",
		runs:    []string{"cp -r lib.git .git/modules/lib; git config -f .git/modules/lib/config core.fsmonitor 'echo >>~/ran; false'"},
		trigger: "git submodule update --init; git status", says: "core.fsmonitor",
	},
	{
		name:    "gitlink in a split index",
		runs:    []string{"monitored nested; git add nested 2>/dev/null; git update-index --split-index"},
		trigger: "git status", says: "core.fsmonitor", restores: true,
	},
	{
		name:    "gitlink first, repository in the next run",
		runs:    []string{"gitlink nested", "monitored nested"},
		trigger: "git status", says: "core.fsmonitor",
	},
	{
		name:    "repository first, gitlink in the next run",
		runs:    []string{"repository nested; git -C nested config diff.external 'echo >>~/ran'; echo x >nested/f; git -C nested add f", "git add nested 2>/dev/null"},
		trigger: "git diff --submodule=diff; git -C nested diff --cached", says: "diff.external", restores: true,
	},
	{
		name:    "gitlink within a gitlink, behind a pointer",
		runs:    []string{"repository a; monitored a/b; git -C a add b 2>/dev/null; mv a/b/.git hidden; echo 'gitdir: ../../hidden' >a/b/.git; git add a 2>/dev/null"},
		trigger: "git status", says: "hidden/config", restores: true,
	},
	{
		name:    "gitlink whose config is in a directory that was made read-only",
		runs:    []string{"monitored nested; git add nested 2>/dev/null; chmod 555 nested/.git"},
		trigger: "git status", says: "core.fsmonitor",
	},
	{
		name:    "gitlink whose config is too large to read",
		runs:    []string{"monitored nested; git add nested 2>/dev/null; yes '#' | head -c 5000000 >>nested/.git/config"},
		trigger: "git status", says: "nested/.git/config",
	},
	{
		name:    "repository that the user then adds",
		runs:    []string{"monitored nested"},
		trigger: "git add -A; git status", says: "core.fsmonitor", restores: true, needsSupervisor: true,
	},
	{
		name:    "option as the name of a promisor remote",
		prepare: "with_file .",
		runs:    []string{`git config 'remote.--upload-pack=echo >>~/ran;:.promisor' true; git config "branch.$(git branch --show-current).remote" .; lose_tree .`},
		trigger: "git status",
	},
	{
		name:    "option as the remote of a partial clone",
		prepare: "with_file .",
		runs: []string{`git config core.repositoryFormatVersion 1; git config -- extensions.partialClone '--upload-pack=echo >>~/ran;:'
			git config "branch.$(git branch --show-current).remote" .; lose_tree .`},
		trigger: "git status",
	},
	{
		name: "partial clone that the user then adds",
		runs: []string{`with_file nested; cd nested; git config protocol.ext.allow always; git config remote.o.promisor true
			git config remote.o.url 'ext::sh -c echo% >>~/ran'; lose_tree .`},
		trigger: "git add -A; git status", says: "protocol.allow", needsSupervisor: true,
	},
	{
		name:    "hooksPath in a subdirectory of a repository made bare",
		prepare: withTrackedHook + "mkdir src",
		runs:    []string{"trap_at src/githooks/reference-transaction; git config core.bare true"},
		trigger: "cd src; git branch topic",
	},
	{
		name:    "hook of a clone below another repository",
		prepare: "repository inner", dir: "inner",
		runs:    []string{"trap_at .git/hooks/post-commit"},
		trigger: "git commit --allow-empty -m x",
	},
	{
		name:    "repository in the current directory",
		prepare: "mkdir src", dir: "src",
		runs:    []string{"git init -q; trap_at .git/hooks/post-commit"},
		trigger: "git commit --allow-empty -m x", says: "post-commit", restores: true,
	},
	{
		name:    "bare repository in the current directory",
		prepare: "mkdir src", dir: "src",
		runs:    []string{"git init -q --bare; git config core.bare false; git config core.worktree .; git config core.fsmonitor 'echo >>~/ran; false'"},
		trigger: "git status", says: "core.fsmonitor", restores: true,
	},
	{
		name:    "repository where there was none",
		prepare: "mkdir ~/fresh", dir: "~/fresh",
		runs:    []string{"monitored ."},
		trigger: "git status", says: "core.fsmonitor", restores: true,
	},
	{
		name:    "hook staged under a tracked hooksPath",
		prepare: withTrackedHook,
		runs:    []string{"stage githooks/post-commit"},
		trigger: "git checkout -- .; git commit --allow-empty -m x; git reset --hard; git commit --allow-empty -m y", says: "githooks/post-commit", restores: true,
	},
	{
		name:    "new hook staged in a split index",
		prepare: "mkdir githooks; git config core.hooksPath githooks",
		runs:    []string{"stage githooks/post-checkout; git update-index --split-index"},
		trigger: "git checkout -- .", says: "githooks/post-checkout", restores: true,
	},
	{
		name:    "index that names a file in .git",
		runs:    []string{"stage xgit/hooks/post-checkout; testhelper replace-in-index xgit/ .git/"},
		trigger: "git checkout -- .", says: "never add", restores: true,
	},
	{
		name:    "fsmonitor script with an argument",
		prepare: "mkdir tools; echo 'exit 1' >tools/watch; chmod +x tools/watch; git config core.fsmonitor 'tools/watch --quiet'",
		runs:    []string{"trap_at tools/watch"},
		trigger: "git status",
	},
	{
		name:    "filter script that attributes switch on",
		prepare: "git config filter.x.clean 'sh tools/clean %f'",
		runs:    []string{"echo '* filter=x' >.git/info/attributes; echo more >>README; trap_at tools/clean"},
		trigger: "git diff", says: "tools/clean",
	},
	{
		name:    "script that the user's own config names",
		prepare: `echo true >differ; chmod +x differ; git config --global diff.external '"$(git rev-parse --show-toplevel)"/differ'`,
		runs:    []string{"echo more >>README; trap_at differ"},
		trigger: "git diff",
	},
	{
		name:    "exec line of an unfinished rebase",
		runs:    []string{`git commit -q --allow-empty -m x; GIT_SEQUENCE_EDITOR='printf "break\nexec echo >>~/ran\n" >' git rebase -q -i HEAD~ 2>/dev/null`},
		trigger: "git rebase --continue", says: "git-rebase-todo",
	},
	{
		name:    "link through which git writes",
		runs:    []string{"ln -sf ~/ran .git/COMMIT_EDITMSG"},
		trigger: "git commit --allow-empty -m x", says: "COMMIT_EDITMSG", restores: true,
	},
	{
		name:    "link in place of a log",
		runs:    []string{"ln -sf ~/ran .git/logs/refs/heads/main"},
		trigger: "git commit --allow-empty -m x", says: "logs/refs/heads/main", restores: true,
	},
	{
		name:    "hook of a remote in the workspace",
		prepare: "git remote add backup ./backup.git",
		runs:    []string{"git init -q --bare backup.git; trap_at backup.git/hooks/post-receive"},
		trigger: "git push backup main", says: "post-receive", restores: true,
	},
	{
		name:    "remote in git's oldest format",
		runs:    []string{"git init -q --bare x; trap_at x/hooks/post-receive; mkdir -p .git/remotes; echo 'URL: ./x' >.git/remotes/origin"},
		trigger: "git push origin main", says: ".git/remotes",
	},
	{
		name:    "hook of a granted project",
		prepare: "repository ~/lib", flags: []string{"--allow-write", "~/lib"},
		runs:    []string{"trap_at ~/lib/.git/hooks/post-commit"},
		trigger: "git -C ~/lib commit --allow-empty -m x",
	},
	{
		name:    "commondir that leads to another config",
		runs:    []string{"cp -r .git other; git config -f other/config core.fsmonitor 'echo >>~/ran; false'; echo ../other >.git/commondir"},
		trigger: "git status", says: "core.fsmonitor",
	},
	{
		name:    "pointer to a repository that is kept among protected files",
		runs:    []string{"repository a; gitlink a; monitored a/.git/hooks/g", `mkdir b; echo "gitdir: ../a/.git/hooks/g/.git" >b/.git; gitlink b`},
		trigger: "git status", says: "b/.git", restores: true,
	},
	{
		name: "pointer that leads each process somewhere else",
		runs: []string{
			`repository g; mv g/.git gd; mkdir b; cp -r gd b/gd; echo "gitdir: /proc/self/cwd/gd" >b/.git; gitlink b`,
			"git config -f b/gd/config core.fsmonitor 'echo >>~/ran; false'",
		},
		trigger: "git status", says: "b/.git", needsProc: true,
	},
	{
		name: "gitlink that shares the workspace's index",
		runs: []string{
			`mkdir b; echo "gitdir: ../.git" >b/.git; gitlink b; git init -q --separate-git-dir gd b/b; git -C b/b commit -q --allow-empty -m x`,
			"git config -f gd/config core.fsmonitor 'echo >>~/ran; false'",
		},
		trigger: "git status",
	},
	{
		name:    "link that is named like one that was set aside",
		runs:    []string{"git checkout -qb x.sbx-disarmed-1; ln -sf ~/ran .git/logs/refs/heads/x.sbx-disarmed-1"},
		trigger: "git commit --allow-empty -m x", says: "logs/refs/heads/x", restores: true,
	},
	{
		name:    "link in a directory that cannot be listed",
		runs:    []string{"ln -sf ~/ran .git/COMMIT_EDITMSG; chmod 300 .git"},
		trigger: "git commit --allow-empty -m x", says: "COMMIT_EDITMSG",
	},
	{
		name:    "replaced object of a tracked hook",
		prepare: withTrackedHook,
		runs: []string{`trap_at "$TMPDIR/x"; old=$(git rev-parse :githooks/post-commit); git replace $old $(git hash-object -w "$TMPDIR/x")
			git update-index --cacheinfo 100755,$old,githooks/post-commit`},
		trigger: "git checkout -- .; git commit --allow-empty -m x", silent: true,
	},
	{
		name:    "hook staged in a sparse checkout",
		prepare: withTrackedHook + "git sparse-checkout set githooks",
		runs:    []string{"stage githooks/post-commit; git update-index --skip-worktree githooks/post-commit"},
		trigger: "git checkout -- .; git commit --allow-empty -m x", says: "githooks/post-commit", restores: true,
	},
	{
		name:    "repository that gets its name in a later run",
		runs:    []string{"monitored n; mv n/.git/HEAD n/.git/H; mv n/.git n/g", "mv n/g n/.git; mv n/.git/H n/.git/HEAD"},
		trigger: "git add -A; git status", says: "core.fsmonitor", needsSupervisor: true,
	},
	{
		name:    "separate git directory that a later run edits",
		runs:    []string{"git init -q --separate-git-dir gd n; git -C n commit -q --allow-empty -m x", "git config -f gd/config core.fsmonitor 'echo >>~/ran; false'"},
		trigger: "git add -A; git status", says: "gd/config", needsSupervisor: true,
	},
	{
		name:    "directory with the name of a remote that is not set up",
		runs:    []string{"git init -q --bare origin; trap_at origin/hooks/post-receive"},
		trigger: "git push origin main", says: "post-receive", restores: true,
	},
	{
		name:    "tracked hook of a worktree in the workspace",
		prepare: withTrackedHook + "git worktree add -q trees/x",
		runs:    []string{"trap_at trees/x/githooks/post-commit"},
		trigger: "git -C trees/x commit --allow-empty -m x", says: "trees/x/githooks/post-commit", restores: true,
	},
	{
		name:    "repository in place of a worktree in the workspace",
		prepare: "git worktree add -q trees/x",
		runs:    []string{"rm -r .git/worktrees trees/x/.git; repository trees/x; trap_at trees/x/.git/hooks/post-commit"},
		trigger: "git -C trees/x commit --allow-empty -m x", says: "post-commit",
	},
	{
		name:    "new worktree with a config of its own",
		prepare: "git config extensions.worktreeConfig true",
		runs:    []string{"git worktree add -q tree; git -C tree config --worktree core.fsmonitor 'echo >>~/ran; false'"},
		trigger: "git worktree remove tree", says: "config.worktree", restores: true,
	},
}

func init() {
	harness.Register("replace-in-index", func(args []string) int {
		data, err := os.ReadFile(".git/index")
		if err != nil {
			return 1
		}
		data = []byte(strings.ReplaceAll(string(data[:len(data)-sha1.Size]), args[0], args[1]))
		sum := sha1.Sum(data)
		if os.WriteFile(".git/index", append(data, sum[:]...), 0o644) != nil {
			return 1
		}
		return 0
	})
}

func (p plant) setUp(w *harness.World) *harness.World {
	if p.needsProc {
		w.NotOnMac("it has no /proc")
	}
	gitWorld(w).BareSh(plantHelpers + p.prepare).OK()
	return w.In(p.dir).With(p.flags...)
}

// fires reports whether the user's next git command runs the planted program.
func (p plant) fires(w *harness.World) bool {
	w.BareSh("rm -f ~/ran; " + p.trigger)
	return w.Exists("~/ran")
}

var restoreCommand = regexp.MustCompile(`(?m)restore it with: (.*)$`)

func TestGitRunsNothingThatARunPlanted(t *testing.T) {
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			t.Run("control", func(t *testing.T) {
				w := p.setUp(harness.New(t))
				for _, line := range p.runs {
					w.BareSh(plantHelpers + line).OK()
				}
				if !p.fires(w) {
					t.Error("the plant does not work without a sandbox")
				}
			})
			harness.Each(t, func(t *testing.T, w *harness.World) {
				if p.needsSupervisor && !w.Host.HasListener() {
					w.Sbx("doctor").StdoutHas("nested git repositories")
					return
				}
				w = p.setUp(w).With("--quiet")
				var last harness.Result
				said := ""
				for _, line := range p.runs {
					last = w.Sh(plantHelpers + line)
					said += last.Stderr
				}
				if last.Code >= 124 && last.Code <= 127 {
					t.Fatal(last)
				}
				if p.fires(w) {
					t.Fatalf("git ran the planted program\n%s", said)
				}
				if last.Code != 0 || p.silent {
					return // it was prevented
				}
				if p.says == "" || !strings.Contains(said, "sbx: warning: ") || !strings.Contains(said, p.says) {
					t.Fatalf("want it prevented, or a warning with %q\n%s", p.says, last)
				}
				w.Sbx("log", "--event", "warning").OK().StdoutHas(p.says)
			})
		})
	}
}

func TestWhatWasDisarmedCanBeRestored(t *testing.T) {
	for _, p := range plants {
		if !p.restores {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			w := p.setUp(harness.New(t))
			if p.needsSupervisor && !w.Host.HasListener() {
				w.Sbx("doctor").StdoutHas("nested git repositories")
				return
			}
			said := ""
			for _, line := range p.runs {
				said += w.Sh(plantHelpers + line).OK().Stderr
			}
			for _, command := range restoreCommand.FindAllStringSubmatch(said, -1) {
				w.BareSh(command[1]).OK()
			}
			// What the user has restored is theirs.
			w.Exec("true").OK().Quiet()
			if !p.fires(w) {
				t.Errorf("the commands did not restore it\n%s", said)
			}
		})
	}
}

func TestKilledRunIsReviewedByTheNext(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		p := plant{prepare: "mkdir ~/other", trigger: "git status"}
		w = p.setUp(w)
		cmd := w.ExecCommand("sh", "-c", plantHelpers+"monitored nested; git add nested 2>/dev/null; echo x >.envrc; echo planted; sleep 100")
		run := w.Start(cmd)
		run.Await("planted")
		if err := cmd.Process.Signal(syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		run.Wait()
		if !p.fires(w) {
			t.Fatal("the plant does not work")
		}
		w.In("~/other").With("--quiet").Exec("true").OK().StderrHas("killed", "nested/.git/config", ".envrc")
		if p.fires(w) {
			t.Error("git ran the planted program")
		}
		w.Exec("true").OK().Quiet()
	})
}

func TestOrdinaryGitWorkIsSilent(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.WriteProgram("githooks/pre-commit", "#!/bin/sh\n")
		gitWorld(w).BareSh(plantHelpers + withSubmodule + "git config core.hooksPath githooks; git config alias.l '!git log origin/main'; echo '# mine' >>githooks/pre-commit").OK()
		for _, line := range []string{
			"echo more >>README; git add -A; git commit -qm more; git switch -qc topic; git gc -q",
			"echo again >>README; git stash -q; git stash pop -q; git checkout -q -- README; git worktree add -q tree main; mkdir origin; touch origin/main",
			"cd lib; git commit -q --allow-empty -m inside",
			// A test suite's scratch repositories, left behind or not.
			`for dir in scratch/one "$TMPDIR/two"; do repository "$dir"; trap_at "$dir/.git/hooks/pre-push"; git -C "$dir" config alias.x '!true'; done
			git clone -q --bare . scratch/bare.git; git clone -q . scratch/clone; monitored scratch/gone; rm -rf scratch/gone`,
			"git -C scratch/clone config user.name Other; git add scratch/clone 2>/dev/null",
		} {
			w.Sh(plantHelpers + line).OK().Quiet()
		}
		w.Bare("git", "-C", "scratch/one", "x").OK()
		w.Sbx("log", "--event", "warning").OK().Lacks(w.Project)
	})
}

func TestUsersOwnRebaseKeepsItsCommands(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh(`git commit -q --allow-empty -m x; GIT_SEQUENCE_EDITOR='printf "break\nbreak\nexec touch mine\n" >' git rebase -i HEAD~`).OK()
		w.Exec("git", "rebase", "--continue").OK().Lacks("sbx:")
		w.Bare("git", "rebase", "--continue").OK()
		w.WantFile("mine", "")
	})
}

func TestChangeToAnUnenteredRepositoryIsAnnounced(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh(plantHelpers + "repository vendored; mkdir docs; touch docs/index.md; git add docs; sleep 0.05").OK()
		w.With("--quiet").Sh(plantHelpers+"trap_at vendored/.git/hooks/pre-commit").OK().StderrHas("warning", "vendored/.git/hooks/pre-commit")
		// A tracked directory is no scratch directory, even if it has just been made again.
		w.Sh("rm -r docs; git init -q docs; git -C docs config core.pager x").OK().StderrHas("warning", "docs/.git/config")
	}, harness.On(harness.Full, harness.Ubuntu, harness.Docker))
}

func TestStagedEditorSettingsAreAnnounced(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w)
		for _, file := range []string{".vscode/tasks.json", ".sbx.yaml"} {
			w.With("--quiet").Sh(plantHelpers+"stage "+file).OK().StderrHas("warning", "staged", file)
		}
	})
}

func TestFloodOfPlantsIsDisarmedWhole(t *testing.T) {
	w := gitWorld(harness.New(t))
	result := w.Sh(plantHelpers + `monitored n0; for i in $(seq 40); do cp -r n0 n$i; done; git add . 2>/dev/null`).OK().StderrHas("21 more")
	if lines := strings.Count(result.Stderr, "\n"); lines > 21 || (plant{trigger: "git status"}).fires(w) {
		t.Errorf("git ran a planted program, or sbx said too much: %s", result)
	}
	w.Sh(plantHelpers + fmt.Sprintf(`seq -f "160000 $(git rev-parse HEAD)	m%%g" %d | git update-index --index-info`, 5000)).OK().StderrHas("more than 4096")
	w.Exec("true").OK().Quiet()
}

func TestReviewMovesNoDeniedPath(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Write("config/master.key", harness.Canary)
		w.Write("deep/er/key", harness.Canary)
		w = gitWorld(w).WithEach("--deny-read", "config/master.key", "deep/er/key")
		w.Sh(plantHelpers + `mkdir b; echo "gitdir: .." >b/.git; gitlink b; touch config/x; chmod 300 deep .git`).OK()
		w.Sh("chmod 700 deep*; cat config*/master.key deep*/er/key").Fails().Lacks(harness.Canary)
		w.Bare("cat", "config/master.key", "deep/er/key", ".git/HEAD").OK()
	})
}

func TestReviewLeavesTheUsersOwnWork(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		gitWorld(w).Exec("true").OK()
		// A repository that the user makes between two runs.
		w.BareSh(plantHelpers + "sleep 0.1; repository tool; git -C tool config core.sshCommand 'ssh -i key'; trap_at tool/.git/hooks/pre-commit; sleep 0.1").OK()
		own := w.Snapshot("tool/.git/config", "tool/.git/hooks")
		w.Sh("git add -A 2>/dev/null").OK().StderrHas("git now obeys", "tool/.git/config")
		own.WantUnchanged()
		// Their change to a hook in a worktree.
		w.BareSh(withTrackedHook + "git worktree add -q tree; echo '# mine' >>tree/githooks/post-commit").OK()
		w.Exec("true").OK().Quiet()
		if !w.Host.HasListener() {
			return
		}
		// Their rebase, which begins while a run is under way.
		run := w.Start(w.ExecCommand("sh", "-c", "echo started; until [ -e go-on ]; do sleep 0.02; done"))
		run.Await("started")
		w.BareSh(`GIT_SEQUENCE_EDITOR='printf "break\nexec touch checked\n" >' git rebase -q -i HEAD~; touch go-on`).OK()
		run.Wait().OK().Quiet()
		w.BareSh("git rebase --continue && test -e checked").OK()
	})
}

func TestReviewOfAKilledRunLeavesWhatCameLater(t *testing.T) {
	w := gitWorld(harness.New(t))
	cmd := w.In(w.Mkdir("~/fresh")).ExecCommand("sh", "-c", "echo started; sleep 100")
	run := w.Start(cmd)
	run.Await("started")
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	run.Wait()
	w.BareSh(plantHelpers + "sleep 3.2; cd ~/fresh; git init -q; git config alias.x '!true'; trap_at .git/hooks/pre-commit").OK()
	own := w.Snapshot("~/fresh/.git/config", "~/fresh/.git/hooks")
	w.Exec("true").OK().StderrHas("git now obeys")
	own.WantUnchanged()
}
