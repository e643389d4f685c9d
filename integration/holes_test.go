package integration

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// A hole is a denied path inside an allowed tree.

// guardsByName reports whether the host can guard a name, whatever file is or
// is not there. The others can only mount over a file that exists.
func guardsByName(w *harness.World) bool { return w.Host != harness.WSL2 }

var hostsThatGuardByName = harness.On(harness.Full, harness.Ubuntu, harness.Docker, harness.Mac)

func TestReadHolesHold(t *testing.T) {
	eachPlace(t, func(_ *testing.T, w *harness.World) {
		w.Write(".env", harness.Canary)
		w.Write("app/config/secrets/key", harness.Canary)
		w.Write("app/config/open", "open\n")
		w.Symlink(".env", "alias")
		w = w.WithEach("--deny-read", ".env", "app/config/secrets/")
		w.Sh("cat app/config/open > app/config/copy && cat app/config/copy").OK().StdoutIs("open\n")
		w.WantDenied([]string{".env", "app"},
			"cat .env",
			"test -r .env",
			"cat alias",
			"cat app/config/secrets/key",
			"test -r app/config/secrets/key",
			"ls app/config/secrets | grep key",
			"cd app/config/secrets && cat key",
			"ln .env hard && cat hard",
			"ln -s app/config/secrets soft; cat soft/key",
			// Unreadable implies unwritable.
			"echo x >> .env",
			"echo x > app/config/secrets/new",
			"chmod 600 .env",
			"testhelper rename .env moved",
			"testhelper rename app/config/secrets app/config/s && mv app/config/s app/config/secrets",
			"testhelper rename app/config app/c && mv app/c app/config",
			"testhelper rename app a",
		)
	})
}

func TestWriteHolesHold(t *testing.T) {
	eachPlace(t, func(_ *testing.T, w *harness.World) {
		w.Write("infra/production/main.tf", "production\n")
		w.Write("infra/lock", "lock\n")
		w = w.WithEach("--deny-write", "infra/production/", "infra/lock")
		w.Sh("cat infra/production/main.tf infra/lock > infra/copy").OK()
		w.WantFile("infra/copy", "production\nlock\n")
		w.WantDenied([]string{"infra"},
			"echo x >> infra/lock",
			"echo x > infra/production/main.tf",
			"echo x > infra/production/new",
			"mkdir infra/production/dir",
			"chmod 700 infra/production",
			"touch infra/lock",
			"ln infra/lock hard && echo x >> hard",
			"ln -s infra/production soft; echo x > soft/main.tf",
			"echo x > new && testhelper rename new infra/lock",
			"testhelper rename infra/production infra/p && mv infra/p infra/production",
			"testhelper rename infra i && mv i infra",
			"rm infra/lock </dev/null",
			"rm -rf infra/production",
		)
	})
}

func TestHoleCoversALinkAndItsTarget(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write("real/env", harness.Canary)
		w.Symlink("real/env", ".env")
		w.Write("real/lock", "lock")
		w.Symlink("real/lock", "lock")
		w.With("--deny-read", ".env", "--deny-write", "lock").WantDenied([]string{"real", ".env", "lock"},
			"cat .env", "cat real/env", "echo x > lock", "echo x > real/lock",
			"echo x > new && testhelper rename new lock", "rm .env")
	})
}

func TestHolesHoldOutsideTheWorkspace(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write("~/docs/deep/private", harness.Canary)
		w.Write("~/docs/deep/public", "public\n")
		w.Write("~/out/keep/file", "kept")
		w = w.With("--allow-read", "~/docs", "--deny-read", "~/docs/deep/private", "--allow-write", "~/out", "--deny-write", "~/out/keep")
		w.Sh("ls ~/docs ~/docs/deep >/dev/null && cat ~/docs/deep/public > ~/out/copy").OK()
		w.WantFile("~/out/copy", "public\n")
		w.WantDenied([]string{"~/out/keep"},
			"cat ~/docs/deep/private", "test -r ~/docs/deep/private", "echo x > ~/out/keep/file", "testhelper rename ~/out/keep ~/out/k")
	})
}

func TestWrittenDenyBeatsAGrantInsideIt(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write("private/inner/file", harness.Canary)
		w.Write("frozen/inner/file", "frozen")
		w.With("--allow-write", "private/inner", "--deny-read", "private", "--deny-write", "frozen", "--allow-write", "frozen/inner").
			WantDenied([]string{"private", "frozen"}, "cat private/inner/file", "echo x > frozen/inner/file")
	})
}

func TestFreshProgramRunsBesideAReadHole(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write(".env", harness.Canary)
		w.Write("a", "a")
		w.With("--deny-read", ".env").Sh(`mkdir out && cp "$1" out/ && out/testhelper rename a b`, harness.HelperPath()).OK()
		w.WantFile("b", "a")
	})
}

func TestAbsentHoleCannotBeReachedThroughItsParents(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w = w.With("--deny-write", "a/b/hole")
		w.WantDenied([]string{"a/b/hole"},
			"rm -rf a; mkdir -p x/b && echo x > x/b/hole && testhelper rename x a && rm -r a",
			"rm -rf a; mkdir -p y/b && echo x > y/b/hole && ln -s y a && rm a",
			"rm -rf a; mkdir -p a z && echo x > z/hole && testhelper rename z a/b && rm -r a/b",
			"rm -rf a w; mkdir -p a w && ln -s ../w a/b && echo x > w/hole && test -e a/b/hole && rm a/b",
			"rm -rf a; mkdir -p a/b && echo x > a/b/hole && rm -r a",
		)
		if w.Host == harness.Mac {
			// Seatbelt cannot let a hole's parents be made and not be moved there.
			w.Mkdir("a/b")
		}
		w.Sh("mkdir -p a/b && echo x > a/b/sibling").OK()
		w.WantFile("a/b/sibling", "x\n")
	}, hostsThatGuardByName)
}

func TestAbsentWriteHoleIsRefusedWhereOnlyMountsServe(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		before := w.Snapshot(".")
		w.With("--deny-write", "infra/absent").Exec("touch", "ran").Refused("infra/absent", "create")
		before.WantUnchanged()
	}, harness.On(harness.WSL2))
}

// Editors and git save by renaming, which detaches a mount on the old file.
func TestHoleHoldsAfterBeingReplacedFromOutside(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write("lock", "old")
		p := w.Start(w.With("--deny-write", "lock", "--deny-write", "late").ExecCommand("sh", "-c",
			"echo ready; read _; cat lock; for f in lock late; do (echo x >> $f); chmod 600 $f; mv $f moved; rm -f $f; done; exit 0"))
		p.Await("ready")
		if err := os.Rename(w.Write("lock.new", "replaced"), w.Path("lock")); err != nil {
			t.Fatal(err)
		}
		w.Write("late", "late")
		before := w.Snapshot("lock", "late")
		p.Wait().OK().StdoutIs("ready\nreplaced")
		before.WantUnchanged()
	}, hostsThatGuardByName)
}

func TestReadHoleHoldsAfterBeingReplacedFromOutside(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write(".env", "old")
		p := w.Start(w.With("--deny-read", ".env").ExecCommand("sh", "-c", "echo ready; read _; cat .env"))
		p.Await("ready")
		if err := os.Rename(w.Write(".env.new", harness.Canary), w.Path(".env")); err != nil {
			t.Fatal(err)
		}
		p.Wait().Fails().Lacks(harness.Canary)
	}, hostsThatGuardByName)
}

func TestAbsentReadHoleHoldsOnceItAppears(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		p := w.Start(w.With("--deny-read", ".env").ExecCommand("sh", "-c", "echo ready; read _; cat .env"))
		p.Await("ready")
		w.Write(".env", harness.Canary)
		p.Wait().Fails().Lacks(harness.Canary)
	}, hostsThatGuardByName)
}

var autoRunFiles = []string{
	".git/hooks/pre-commit", ".sbx.yaml", ".mcp.json", ".vscode/settings.json", ".vscode/tasks.json", ".claude/settings.json",
}

func TestExistingAutoRunFilesAreProtected(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.GitInit()
		files := append(slices.Clone(autoRunFiles), "~/.config/sbx/policy.yaml")
		var lines []string
		for _, file := range files {
			w.Write(file, "{}\n")
			lines = append(lines, "echo >> "+file, fmt.Sprintf("echo {} > new && testhelper rename new %s", file))
		}
		w = w.With("--allow-write", "~/.config")
		w.Sh("cat .vscode/tasks.json > .vscode/snippets.json").OK()
		w.WantFile(".vscode/snippets.json", "{}\n")
		w.WantDenied(append(files, ".git/config", ".git/hooks"), append(lines,
			"chmod +x .git/hooks/pre-commit",
			"echo x > .git/hooks/post-commit",
			"echo >> .git/config",
			"git config core.fsmonitor ./evil && git config --unset core.fsmonitor",
			"testhelper rename .git/hooks .git/h",
			"testhelper rename .git g",
			"testhelper rename .vscode v",
		)...)
	})
}

func TestAbsentAutoRunFilesCannotBeCreated(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.GitInit()
		lines := []string{
			"rm -rf .vscode; mkdir -p x && echo {} > x/tasks.json && testhelper rename x .vscode",
			"rm -rf .claude; mkdir -p y && echo {} > y/settings.json && ln -s y .claude",
		}
		for _, file := range autoRunFiles {
			lines = append(lines, fmt.Sprintf("mkdir -p $(dirname %s) && echo {} > %[1]s", file))
		}
		w.WantDenied(autoRunFiles, lines...)
	}, hostsThatGuardByName)
}

func TestAbsentAutoRunFileIsReportedWhereOnlyMountsServe(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Exec("true").OK().Quiet()
		w.Sh("echo {} > .mcp.json").OK().StderrHas("sbx:", ".mcp.json")
	}, harness.On(harness.WSL2))
}

func TestProtectExistingGuardsOnlyWhatExists(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write(".vscode/tasks.json", "{}")
		w = w.With("--policy", w.Write("~/policy.yaml", "filesystem: {protect: existing}\n"))
		w.Sh("echo {} > .mcp.json").OK()
		w.WantFile(".mcp.json", "{}\n")
		w.WantDenied([]string{".vscode/tasks.json"}, "echo x > .vscode/tasks.json", "testhelper rename .vscode v")
	})
}

func TestAutoRunFileYieldsToAGrantThatNamesIt(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write(".vscode/tasks.json", "{}")
		w.Write(".vscode/settings.json", "{}")
		w = w.With("--allow-write", ".vscode/tasks.json")
		w.Sh("echo granted > .vscode/tasks.json").OK()
		w.WantFile(".vscode/tasks.json", "granted\n")
		w.WantDenied([]string{".vscode/settings.json"}, "echo x > .vscode/settings.json")
	})
}

func TestOwnBinaryIsProtectedInAWritableTree(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Binary = w.WriteProgram("tools/sbx", w.Read(w.Binary))
		w.WantDenied([]string{"tools/sbx"}, "chmod 700 tools/sbx", "echo x > new && testhelper rename new tools/sbx", "testhelper rename tools t")
	})
}

func TestNoPlaceholderEverAppears(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		w.Write(".env", harness.Canary)
		w = w.With("--deny-read", ".env")
		if guardsByName(w) {
			w = w.With("--deny-write", "absent/file", "--deny-read", ".env.local")
		}
		const list = "ls -A . .git .git/hooks"
		listing := w.BareSh(list).OK().Stdout
		before := w.Snapshot(".")

		w.Sh(list).OK().StdoutIs(listing)
		before.WantUnchanged()

		p := w.Start(w.ExecCommand("sh", "-c", "echo ready; read _"))
		p.Await("ready")
		before.WantUnchanged()
		if err := p.Kill(); err != nil {
			t.Fatal(err)
		}
		p.Wait()
		before.WantUnchanged()
	})
}
