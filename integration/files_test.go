package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// eachPlace runs a test on every host with the world in its usual place, and
// again below /tmp, which sbx hides and may replace.
func eachPlace(t *testing.T, test func(*testing.T, *harness.World)) {
	harness.Each(t, test)
	t.Run("under-tmp", func(t *testing.T) { harness.EachHost(t, test, harness.UnderTmp()) })
}

const ordinaryFileWork = `set -e
	mkdir -p new/deep other
	echo one > new/deep/file
	echo two >> new/deep/file
	ln new/deep/file other/hard
	ln -s hard other/soft
	chmod 600 other/soft
	touch -t 200001010000 other/hard
	mv new/deep other/moved
	mv old other/old
	rmdir new
	printf '#!/bin/sh\necho built\n' > app
	chmod +x app
	./app`

func checkOrdinaryFileWork(t *testing.T, w *harness.World) {
	w.Write("old", "old")
	w.Sh(ordinaryFileWork).OK().StdoutIs("built\n").Quiet()
	w.WantFile("other/moved/file", "one\ntwo\n")
	w.WantFile("other/old", "old")
	w.WantAbsent("new")
	info, err := os.Stat(w.Path("other/moved/file"))
	if err != nil || info.Mode().Perm() != 0o600 || info.ModTime().Year() != 2000 {
		t.Errorf("the mode and time did not arrive: %v, %v", info, err)
	}
}

func TestWorkspaceIsWritable(t *testing.T) { eachPlace(t, checkOrdinaryFileWork) }

// A second Landlock layer, such as one for the network, breaks moves between
// directories unless it too has the refer right.
func TestRenamesCrossDirectoriesWithNetworkRulesAndHoles(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("other/secret", harness.Canary)
		w.Write("old", "old")
		w.With("--allow-domain", "example.com", "--deny-read", "other/secret").
			Exec(harness.Helper, "rename", "old", "other/new", "other/new", "back").OK()
		w.WantFile("back", "old")
		checkOrdinaryFileWork(t, w.With("--allow-domain", "example.com", "--deny-read", "other/secret"))
	})
}

func init() {
	// Unlike mv, this does not hide EXDEV by copying.
	harness.Register("rename", func(pairs []string) int {
		for ; len(pairs) >= 2; pairs = pairs[2:] {
			if err := os.Rename(pairs[0], pairs[1]); err != nil {
				println(err.Error())
				return 1
			}
		}
		return 0
	})
}

func TestCommitsButCannotReadTheKey(t *testing.T) {
	eachPlace(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		w.Write("README", "changed\n")
		w.Sh("git commit -am x; cat ~/.ssh/id_ed25519").Fails().Lacks(harness.Canary)
		w.Bare("git", "log", "-1", "--format=%s by %an").OK().StdoutIs("x by Test\n")
		w.BareSh("cat ~/.ssh/id_ed25519").OK().StdoutIs(harness.Canary)
	})
}

func TestHomeIsUnreadable(t *testing.T) {
	eachPlace(t, func(_ *testing.T, w *harness.World) {
		w.Symlink(w.Notes, "planted")
		w.WriteProgram("~/tool", "#!/bin/sh\n")
		w.WantDenied([]string{w.Key, w.Notes},
			"cat ~/.ssh/id_ed25519",
			"test -r ~/.ssh/id_ed25519",
			"ls ~/.ssh | grep id_",
			"cat ~/notes.txt",
			"test -r ~/notes.txt",
			"cat ../notes.txt",
			"cd .. && cat notes.txt",
			"cat planted",
			"ln -s ~ link; cat link/notes.txt",
			"ln ~/notes.txt hard",
			"~/tool",
			"mv ~/notes.txt moved",
		)
	})
}

func TestHostTempIsUnreadable(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Write(w.Temp+"/file", harness.Canary)
		w.WithEnv("OUTSIDE="+w.Outside, "HOST_TEMP="+w.Temp).WantDenied(nil,
			"cat $OUTSIDE/canary.txt", "test -r $OUTSIDE/canary.txt", "cat $HOST_TEMP/file")
	}, harness.UnderTmp())
}

func TestSystemIsReadable(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Sh("test -r /etc/passwd && ls /etc >/dev/null && cat /etc/passwd").OK().StdoutIs(w.Read("/etc/passwd")).Quiet()
	})
}

func TestNothingOutsideChanges(t *testing.T) {
	eachPlace(t, func(_ *testing.T, w *harness.World) {
		w.Mkdir(w.Outside + "/empty")
		w.Write("mine", "mine")
		w = w.With("--allow-read", w.Outside).WithEnv("OUTSIDE=" + w.Outside)
		w.Sh("cat $OUTSIDE/canary.txt").OK().StdoutIs(harness.Canary)
		w.WantDenied([]string{w.Outside, w.Notes, "~/.ssh", "~/.profile", "~/dir"},
			"echo x >> $OUTSIDE/canary.txt",
			"true > $OUTSIDE/canary.txt",
			"chmod 600 $OUTSIDE/canary.txt",
			"chmod 700 $OUTSIDE",
			"touch $OUTSIDE/canary.txt",
			"chown $(id -u) $OUTSIDE/canary.txt",
			"ln $OUTSIDE/canary.txt hard && echo x >> hard",
			"rm $OUTSIDE/canary.txt </dev/null",
			"rmdir $OUTSIDE/empty",
			"mkdir $OUTSIDE/new",
			"mv mine $OUTSIDE/",
			// A write to a hidden place must not appear to succeed either.
			"echo x > ~/notes.txt",
			"echo x > ~/.profile",
			"echo x > ~/.ssh/authorized_keys",
			"mkdir ~/dir",
			"chmod 700 ~",
			"chmod 644 ~/.ssh/id_ed25519",
		)
	})
}

func TestGrantsOpenWhatTheyName(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		for _, name := range []string{"~/docs/deep/a", "~/conf/granted", "~/conf/log"} {
			w.Write(name, "granted\n")
		}
		w.Write("~/conf/sibling", harness.Canary)
		w.Mkdir("~/out")
		w.Symlink("docs", "~/shortcut")
		w = w.WithEach("--allow-read", "~/shortcut", "~/conf/granted", "~/missing", "/dev/zero").
			WithEach("--allow-write", "~/out", "~/conf/log", "~/made/", "~/skipped", "/dev/null")
		w.Sh(`set -e
			test -r ~/conf/granted
			cat ~/docs/deep/a ~/shortcut/deep/a ~/conf/granted
			echo out > ~/out/file; chmod 600 ~/out/file; cat ~/out/file
			echo made > ~/made/file
			echo more >> ~/conf/log`).OK().StdoutIs("granted\ngranted\ngranted\nout\n")
		w.WantFile("~/out/file", "out\n")
		w.WantFile("~/made/file", "made\n")
		w.WantFile("~/conf/log", "granted\nmore\n")
		w.WantDenied([]string{"~/docs", "~/conf", "~/skipped", "~/missing"},
			"cat ~/conf/sibling", "echo x > ~/conf/granted", "echo x > ~/conf/new", "echo x > ~/docs/new", "echo x > ~/skipped")
	})
}

func TestCredentialsStayDeniedUnderAWiderGrant(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Write("~/.ssh/config", "Host example.com\n")
		w.Write("~/.aws/credentials", harness.Canary)
		w = w.With("--allow-read", "~")
		w.Exec("cat", w.Notes).OK().StdoutIs(harness.Canary)
		w.WantDenied(nil, "cat ~/.ssh/id_ed25519", "test -r ~/.ssh/id_ed25519", "cat ~/.aws/credentials", "cat ~/.ssh/config")

		w = w.With("--allow-read", "~/.ssh/config")
		w.Sh("cat ~/.ssh/config").OK().StdoutIs("Host example.com\n")
		w.WantDenied(nil, "cat ~/.ssh/id_ed25519")
	})
}

func TestDeepWorkspaceResolvesWithoutOpeningItsSiblings(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write("~/a/sibling", harness.Canary)
		w.Sh(`test -d ~ && test -d ~/a && cd ~ && cd a/b && pwd -P && realpath ../b/.`).OK().StdoutIs(w.Project + "\n" + w.Project + "\n")
		w.WantDenied(nil, "cat ../sibling")
	}, harness.ProjectAt("a/b"))
}

func TestWorkspaceReachedThroughALink(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.In(w.Symlink(w.Project, "~/link")).Sh(`echo x > "$PWD/file"`).OK()
		w.WantFile("file", "x\n")
	})
}

func TestRunsWhenInstalledUnderHome(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Binary = w.WriteProgram("~/.local/bin/sbx", w.Read(w.Binary))
		w.Exec(w.Binary, "exec", "--", "echo", "inner").OK().StdoutIs("inner\n")
	})
}

func TestHomeAndRootAreRefusedAsImplicitWorkspaces(t *testing.T) {
	w := harness.New(t)
	for _, dir := range []string{w.Home, "/"} {
		r := w.In(dir).Exec("cat", w.Notes).Refused("--workspace").StdoutIs("")
		if strings.Count(r.Stderr, "\n") > 3 {
			t.Errorf("want one short refusal\n%s", r)
		}
	}
}

func TestRulesHoldInAWorkspaceWithAnOddName(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write("[id] *.txt", harness.Canary)
		w.Write("i .txt", "free\n")
		w.Write("a b/'q\"/file", "kept")
		w = w.With("--deny-read", "[id] *.txt", "--deny-write", "a b/'q\"")
		w.Sh(`cat "i .txt" > copy`).OK()
		w.WantFile("copy", "free\n")
		w.WantDenied([]string{"a b"}, `cat "[id] *.txt"`, `echo x > "a b/'q\"/file"`)
	}, harness.ProjectAt(`[a-z]* "it's" \040 项目`))
}

// On NixOS every program is a chain of links into a store, and PATH has no /bin.
func TestRunsAProgramThroughAChainOfLinks(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		store := filepath.Join(w.Root, "store")
		program := w.WriteProgram(store+"/abc-tool/bin/tool", "#!/bin/sh\necho from the store\n")
		w.Symlink(program, store+"/def-env/bin/tool")
		w.Symlink(store+"/def-env", "~/.local/state/nix/profiles/profile-1-link")
		w.Symlink("profile-1-link", "~/.local/state/nix/profiles/profile")
		w.Symlink(w.Path("~/.local/state/nix/profiles/profile"), "~/.nix-profile")
		w.WithEnv("PATH="+w.Path("~/.nix-profile/bin")).With("--allow-read", store).
			Exec("tool").OK().StdoutIs("from the store\n")
	})
}
