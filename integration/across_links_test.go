package integration

import (
	"testing"
	"time"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// siblings makes the projects ~/src/lib and ~/src/app, and a secret beside them.
func siblings(w *harness.World) (lib, app *harness.World) {
	w.Write("~/.ssh/key", harness.Canary)
	w.Write("~/notes.txt", harness.Canary)
	w.Mkdir("~/src/lib")
	w.Mkdir("~/src/app")
	return w.In("~/src/lib"), w.In("~/src/app")
}

// letFileTimesPass separates what the user does from a run, since files get their
// times from a coarse clock.
func letFileTimesPass() { time.Sleep(30 * time.Millisecond) }

func TestGrantIsNotSteeredByALinkFromAnotherWorkspace(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		lib, app := siblings(w)
		lib.Sh("ln -s ~/.ssh dist; mkdir -p deep/er; ln -s ~/.ssh deep/er/dist; ln -s ~ home").OK()
		for _, dir := range []string{"../lib/dist", "../lib/deep/er/dist", "../lib/home/.ssh"} {
			app.Bare("cat", dir+"/key").OK().StdoutIs(harness.Canary)
			for _, flag := range []string{"--allow-read", "--allow-write"} {
				app.With(flag, dir).Exec("cat", dir+"/key").Refused("planted").Lacks(harness.Canary)
			}
		}
		app.Sbx("policy", "why", "--allow-read", "../lib/dist", "read", "~/.ssh/key").Refused("planted")
		// The refusal's advice.
		app.With("--allow-read", "~/.ssh").Sh("cat ~/.ssh/key").OK().StdoutIs(harness.Canary)
	})
}

func TestGrantIsNotSteeredByALinkInAGrantedDirectory(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		siblings(w)
		w.With("--allow-write", w.Mkdir("~/out")).Sh("ln -s ~ ~/out/logs").OK()
		for _, change := range []string{"true", "mv ~/out ~/moved; ln -s moved ~/out"} {
			w.BareSh(change + "; cat ~/out/logs/notes.txt").OK().StdoutIs(harness.Canary)
			w.With("--allow-read", "~/out/logs").Sh("cat ~/notes.txt").Refused("planted").Lacks(harness.Canary)
		}
	})
}

func TestGrantIsNotSteeredByALinkInADirectoryThatSbxMade(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		siblings(w)
		w.With("--allow-write", "~/out/").Sh("ln -s ~ ~/out/logs").OK()
		w.BareSh("cat ~/out/logs/notes.txt").OK().StdoutIs(harness.Canary)
		w.With("--allow-read", "~/out/logs").Sh("cat ~/notes.txt").Refused("planted").Lacks(harness.Canary)
	})
}

func TestOutputIsNotSteeredByALink(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		lib, app := siblings(w)
		lib.Sh("ln -s ~ out; ln -s ~/notes.txt report.json").OK()
		notes := w.Snapshot("~/notes.txt")
		app.With("--report", "../lib/out/notes.txt").Exec("true").Refused("planted")
		// A link in the last name is replaced.
		app.With("--report", "../lib/report.json").Exec("true")
		notes.WantUnchanged()
		app.BareSh("echo x >../lib/out/notes.txt").OK()
		notes.WantChanged()
	})
}

func TestPolicyAndWorkspaceAreNotSteeredByALink(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		lib, app := siblings(w)
		w.Write("~/private/plan.txt", harness.Canary)
		w.Write("~/private/open.yaml", "filesystem: {allowRead: [~/private]}\n")
		lib.Sh("ln -s ~/private build; ln -s ~/private/open.yaml ci.yaml").OK()
		const read = "cat ~/private/plan.txt"
		for _, steered := range []*harness.World{app.With("--policy", "../lib/ci.yaml"), app.With("--workspace", "../lib/build")} {
			steered.Sh(read).Refused("planted").Lacks(harness.Canary)
		}
		app.Run(app.Command("sh", "-c", `cd ../lib/build && "$0" exec -- `+read, w.Binary)).Refused("link").Lacks(harness.Canary)
		app.With("--policy", "~/private/open.yaml").Sh(read).OK().StdoutIs(harness.Canary)
		w.In("~/private").Sh(read).OK().StdoutIs(harness.Canary)
	})
}

func TestToolchainGrantIsNotSteeredByALink(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		lib, app := siblings(w)
		w.Write("~/private/bin/plan.txt", harness.Canary)
		lib.Sh("ln -s ~/private/bin bin").OK()
		const read = "cat ~/private/bin/plan.txt"
		onPath := func(dir string) *harness.World { return app.WithEnv("PATH=" + w.Path(dir) + ":" + w.Getenv("PATH")) }
		onPath("~/src/lib/bin").Sh(read).Fails().Lacks(harness.Canary)
		onPath("~/private/bin").Sh(read).OK().StdoutIs(harness.Canary)
	})
}

func TestPlantedMarkerDoesNotWidenTheWorkspace(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		_, app := siblings(w)
		w.Write("~/src/lib/plan.txt", harness.Canary)
		w.Write("~/src/app/.sbx.yaml", "version: 1\n")
		letFileTimesPass()
		app.With("--allow-write", "~/src", "--quiet").Sh("mkdir ../.git").OK().StderrHas("warning", "src/.git")
		app.Exec("cat", "../lib/plan.txt").Fails().Lacks(harness.Canary).StderrHas("src/.git")
		app.With("--workspace", "~/src").Exec("cat", "../lib/plan.txt").OK().StdoutIs(harness.Canary)
	})
}

func TestUsersOwnLinksKeepWorking(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Write("~/dotfiles/sbx/policy.yaml", "filesystem: {allowRead: [~/data]}\n")
		w.Write("~/disk/data/table", "rows\n")
		w.WriteProgram("~/.versions/1.2/bin/tool", "#!/bin/sh\necho tool\n")
		w.Mkdir("~/disk/project")
		w.Mkdir("~/.config")
		w.BareSh("ln -s ../dotfiles/sbx ~/.config/sbx; ln -s disk/data ~/data; ln -s disk/project ~/linked; ln -s 1.2 ~/.versions/current").OK()
		letFileTimesPass()
		w = w.WithEnv("PATH=" + w.Path("~/.versions/current/bin") + ":" + w.Getenv("PATH"))
		work := func() {
			w.Run(w.Command("sh", "-c", `cd ~/linked && "$0" exec --report ~/data/report.json -- sh -c 'tool; cat ~/data/table; touch made'`, w.Binary)).
				OK().StdoutIs("tool\nrows\n").Quiet()
		}
		work()
		// A run that could have changed them, and has not.
		w.With("--allow-write", "~").Sh("touch ~/stamp").OK()
		work()
		// The version manager switches afterwards.
		letFileTimesPass()
		w.BareSh("cp -r ~/.versions/1.2 ~/.versions/1.3; ln -sfn 1.3 ~/.versions/current").OK()
		letFileTimesPass()
		work()
	})
}
