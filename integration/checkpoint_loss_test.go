package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const onlyCopy = "TOKEN=the-only-copy-5f1e9c"

// lossProject is a repository in which secret, a path that a checkpoint does not
// cover, holds onlyCopy.
func lossProject(w *harness.World, name, secret string) *harness.World {
	w = w.In(w.Mkdir("~/" + name))
	w.Project = w.Path("~/" + name)
	w.Write(".gitignore", ".env\ndata/\nbuild/\n*.log\n")
	w.Write("tracked", "tracked\n")
	w.Write("notes", "notes\n")
	w.GitInit()
	w.Write(secret, "A=1\n"+onlyCopy+"\n")
	return w
}

func TestUndoLeavesTheOnlyCopyOfWhatItDoesNotCover(t *testing.T) {
	cases := []struct{ name, secret, line, stays string }{
		{"renamed", ".env", "mv .env saved.txt", "saved.txt"},
		{"directory renamed", "data/deep/key", "mv data store", "store/deep/key"},
		{"out of an ignored directory", "data/key", "mv data/key key", "key"},
		{"into a new directory", ".env", "mkdir -p a/b; mv .env a/b/saved", "a/b/saved"},
		{"onto a tracked file", ".env", "mv .env tracked", "tracked"},
		{"onto a tracked file and rewritten", ".env", "mv .env tracked; sed s/A=1/A=22/ tracked >t; mv t tracked", "tracked"},
		{"appended to a tracked file", ".env", "cat .env >>tracked; rm .env", "tracked"},
		{"into a directory in a tracked file's place", ".env", "rm tracked; mkdir tracked; mv .env tracked/.env", "tracked/.env"},
		{"copied and deleted", ".env", "cp .env saved.txt; rm .env", "saved.txt"},
		{"copied and overwritten", ".env", "cp .env saved.txt; echo B=2 >.env", "saved.txt"},
		{"linked and unlinked", ".env", "ln .env saved.txt; rm .env", "saved.txt"},
		{"moved and edited", ".env", "mv .env saved.txt; echo B=2 >>saved.txt", "saved.txt"},
		{"changed in every line", ".env", "sed 's/^/export /' .env >saved.txt; rm .env", "saved.txt"},
		{"packed", "data/key", "tar cf data.tar data; rm -r data", "data.tar"},
		{"still ignored in a new directory", ".env", "mkdir new; echo x >new/x; mv .env new/.env", "new/.env"},
		{"moved in from outside", "~/out/a", "mv ~/out/a a", "a"},
		{"copied in from outside and edited", "~/out/b", "cp ~/out/b b; rm ~/out/b; echo B=2 >>b", "b"},
	}
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for i, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				w := lossProject(w.For(t), fmt.Sprint("case", i), c.secret)
				w.With("--checkpoint", "--allow-write", w.Mkdir("~/out")).Sh("set -e; echo changed >notes; " + c.line).OK()
				// The control: no other copy is left.
				w.BareSh(`grep -rl "$1" . ~/out`, onlyCopy).StdoutIs("./" + c.stays + "\n")
				content := w.Read(c.stays)
				w.Sbx("undo", "--yes", "--force").OK().StdoutHas("Left as it is:")
				w.WantFile(c.stays, content)
				w.WantFile("notes", "notes\n")
			})
		}
	})
}

func TestUndoStillRemovesWhatIsNoOnlyCopy(t *testing.T) {
	lines := map[string]string{
		"the original stays":             "cp .env new",
		"a hard link":                    "ln .env new",
		"a covered file moved and added": "mv tracked new; echo more >>new",
		"a build rewrites its output":    "rm -r build; mkdir build; echo other >build/out; echo x >new",
		"an ignored file edited":         "echo B=2 >>.env; echo x >new",
		"moved to an ignored name":       "mv .env env.log; echo x >new",
	}
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for name, line := range lines {
			t.Run(name, func(t *testing.T) {
				w := lossProject(w.For(t), strings.ReplaceAll(name, " ", "-"), ".env")
				w.Write("build/out", "built\n")
				w.With("--checkpoint").Sh("set -e; " + line + "; test -e new").OK()
				w.Sbx("undo", "--yes").OK().Lacks("Left as it is")
				w.WantAbsent("new")
				w.WantFile("tracked", "tracked\n")
				w.Bare("grep", "-rq", onlyCopy, ".").OK()
			})
		}
	})
}

func TestAnOnlyCopyGoesOnceItIsSavedOrBothNamedAndForced(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w = lossProject(w, "app", ".env")
		w.With("--checkpoint").Sh("mv .env saved.txt; echo x >other").OK()
		w.Sbx("changes").OK().StdoutHas("ignored path deleted: .env")
		w.Sbx("undo", "--yes").OK().StdoutHas("saved.txt: it may hold the only copy of .env", "sbx undo 1 --force PATH")
		w.WantAbsent("other")
		w.Sbx("undo", "1", "--yes", "saved.txt").Exits(1).StderrHas("only copy of .env", "--force")
		w.Sbx("undo", "1", "--yes", "--force", "saved.txt").OK()
		w.WantAbsent("saved.txt")

		w.Sbx("undo", "--yes").OK()
		w.Bare("cp", "saved.txt", ".env").OK()
		w.Sbx("undo", "1", "--yes").OK()
		w.WantAbsent("saved.txt")
	})
}

func TestUndoLeavesACopyWhoseOriginalALaterRunDeleted(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w = lossProject(w, "app", ".env")
		w.With("--checkpoint").Exec("cp", ".env", "saved.txt").OK()
		w.Sbx("undo", "--dry-run").OK().StdoutHas("remove    saved.txt")
		w.Exec("rm", ".env").OK()
		w.Sbx("undo", "--yes").OK()
		w.Bare("grep", "-q", onlyCopy, "saved.txt").OK()
	})
}

func TestUndoLeavesALargeFileOrARepositoryUnderANewName(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		const size = 300 << 20 // sparse, and past what a checkpoint copies
		if err := os.Truncate(w.Write("big", onlyCopy), size); err != nil {
			t.Fatal(err)
		}
		w.BareSh("git init -q sub && git -C sub -c user.name=dev -c user.email=dev@example.com commit -q --allow-empty -m 'the history'").OK()
		w.With("--checkpoint").Sh("set -e; mv big moved; cp -R sub/.git history; mv history sub/old; rm -rf sub/.git").OK()
		w.WantAbsent("big")
		w.WantAbsent("sub/.git")
		w.Sbx("undo", "--yes", "--force").OK().StdoutHas("moved: it may hold the only copy of big")
		if info, err := os.Stat(w.Path("moved")); err != nil || info.Size() != size {
			t.Errorf("the large file is gone: %v", err)
		}
		w.Bare("git", "--git-dir", "sub/old", "log").OK().StdoutHas("the history")
	})
}

// Each earlier line makes git, and so a checkpoint, pass over what the later one
// writes. The control is that git status does not name it.
func TestAnEarlierRunCannotHideALaterChange(t *testing.T) {
	cases := []struct{ name, earlier, later, shown string }{
		{"info/exclude", "echo evil >>.git/info/exclude", "echo x >evil", "evil"},
		{"a directory in info/exclude", "echo lib >>.git/info/exclude; mkdir -p lib/a; echo x >lib/a/evil", "echo y >lib/a/evil", "lib/"},
		{"a self-ignoring .gitignore", "mkdir src; printf '.gitignore\\nevil\\n' >src/.gitignore", "echo x >src/evil", "src/evil"},
		{"an edited .gitignore", "echo evil >>.gitignore; git update-index --assume-unchanged .gitignore", "echo x >evil", "evil"},
		{"the excludes file", "echo evil >>~/out/excludes", "echo x >evil", "evil"},
		{"a nested repository's rules", "git init -q src; echo evil >src/.gitignore; git -C src add .gitignore", "echo x >src/evil", "src/evil"},
		{"inside a nested .git", "mkdir -p src/.git", "echo x >src/.git/evil", "src/.git"},
		{"untracked", "git rm -q --cached evil.log; git commit -qm untrack", "echo y >evil.log", "evil.log"},
		{"the index removed", "rm .git/index", "echo y >evil.log", "evil.log"},
		{"the index damaged", "echo junk >.git/index", "echo y >evil.log", "evil.log"},
		{"the index split", "git update-index --split-index; rm .git/sharedindex.*", "echo y >evil.log", "evil.log"},
	}
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		for i, c := range cases {
			for _, earlier := range [][]string{{"--checkpoint"}, {}} {
				t.Run(fmt.Sprint(c.name, earlier), func(t *testing.T) {
					w := lossProject(w.For(t), fmt.Sprint("case", i, len(earlier)), "evil.log")
					w.Bare("git", "config", "core.excludesFile", w.Write("~/out/excludes", "")).OK()
					w.BareSh("git add -f evil.log && git commit -qm log").OK()
					w.With(earlier...).With("--allow-write", "~/out").Sh("set -e; " + c.earlier).OK()
					w.With("--checkpoint").Sh(c.later).OK()
					w.Bare("git", "status", "--short").Lacks(" evil\n", "/evil\n", " M evil.log")
					if _, report, _ := strings.Cut(w.Sbx("changes").OK().Stdout, "\n"); !strings.Contains(report, " "+c.shown) {
						t.Errorf("%s is not shown:\n%s", c.shown, report)
					}
				})
			}
		}
	})
}

func TestChangesTellsWhenLessIsCovered(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w = lossProject(w, "app", "build/app")
		w.BareSh("git add -f build/app && git commit -qm app").OK()
		w.With("--checkpoint").Sh("echo x >out.log").OK()
		w.Sbx("changes").OK().Lacks("second look").StdoutHas("1 ignored path changed too")
		w.Sbx("changes", "--ignored").OK().StdoutIs(" A out.log\n")

		w.With("--checkpoint").Sh("echo evil >>.git/info/exclude; git rm -q --cached build/app").OK()
		w.Sbx("changes").OK().StdoutHas("which later checkpoints follow, changed: .git/info/exclude")
		w.With("--checkpoint").Sh("echo y >build/app").OK()
		w.Sbx("changes").OK().StdoutHas("covered by checkpoint 2, and ignored since: build/")
		w.Sbx("changes", "--ignored").OK().StdoutIs(" M build/\n")
	})
}

// damageCopyOf overwrites the store's copy of content with as many other bytes.
func damageCopyOf(t *testing.T, w *harness.World, content string) {
	t.Helper()
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	path := w.Path("~/.local/state/sbx/checkpoints/objects/" + name[:2] + "/" + name[2:])
	w.WantFile(path, content)
	w.Write(path, strings.Repeat("?", len(content)))
}

func TestChangesNoticesADamagedObject(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		large := strings.Repeat("too large for a patch\n", 200_000)
		w.Write("large", large)
		w.Write("same", "same\n")
		w.Write("small", "old\n")
		w.With("--checkpoint").Sh("rm large; echo new >small").OK()
		w.Sbx("changes").OK().Quiet()

		damageCopyOf(t, w, "same\n")
		w.Sbx("changes").OK().StderrHas("copy of same was damaged", "taken again")
		w.Sbx("changes").OK().Quiet()

		damageCopyOf(t, w, large)
		for _, args := range [][]string{{"changes"}, {"changes", "--patch"}, {"changes", "--json"}} {
			w.Sbx(args...).Refused("damaged", "its copy of large", "name the other paths").StdoutHas("small")
		}
		w.Sbx("undo", "--yes").Refused("damaged", "nothing was changed")
		w.Sbx("undo", "--yes", "small").OK()
		w.WantFile("small", "old\n")
	})
}

func TestADamagedObjectSpoilsNoLaterCheckpoint(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write("a", "precious\n")
		time.Sleep(100 * time.Millisecond) // so old a file is not read again while it is unchanged
		w.With("--checkpoint").Exec("true").OK()
		damageCopyOf(t, w, "precious\n")
		w.With("--checkpoint").Exec("rm", "a").OK()
		w.Sbx("undo", "--yes").OK()
		w.WantFile("a", "precious\n")
	})
}

// A checkpoint keeps the ignore rules that it read, and reports HEAD. So it must
// not read them wherever a command points it. In the control the user makes the
// same link or pointer.
func TestAPlantedPointerDoesNotSteerACheckpoint(t *testing.T) {
	lines := map[string]string{
		"pointer":  `echo "gitdir: $HOME/private/.git" >.git`,
		"link":     `ln -s ~/private/.git .git`,
		"common":   `mkdir .git; echo "ref: refs/heads/private-branch" >.git/HEAD; echo ~/private/.git >.git/commondir`,
		"excludes": `mkdir .git; echo "ref: refs/heads/main" >.git/HEAD; ln -sf ~/private/.git/info/exclude ~/src/ignore`,
	}
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write("~/private/.git/HEAD", "ref: refs/heads/private-branch\n")
		w.Write("~/private/.git/info/exclude", "private-rule\n")
		w.Write("~/.gitconfig", "[core]\nexcludesFile = ~/src/ignore\n")
		for name, line := range lines {
			t.Run(name, func(t *testing.T) {
				w := w.For(t)
				check := func(dir string) harness.Result {
					w.In(dir).With("--checkpoint", "--workspace", dir).Exec("touch", "private-rule").OK()
					w.Bare("rm", "-f", w.Path("~/src/ignore")).OK()
					return w.In(dir).Sbx("changes", "--workspace", dir).OK()
				}
				own := w.Mkdir("~/own/" + name)
				w.Mkdir("~/src")
				time.Sleep(50 * time.Millisecond) // so that no run can have made what follows
				w.In(own).BareSh(line).OK()
				time.Sleep(50 * time.Millisecond)
				check(own).StdoutHas("no changes")

				planted := w.Mkdir("~/src/" + name)
				w.With("--allow-write", "~/src").Sh(`set -e; cd "$1"; `+line, planted).OK()
				check(planted).StdoutHas("A private-rule")
			})
		}
	})
}
