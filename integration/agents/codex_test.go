package agents

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

func TestCodexModelCannotChooseTheWorkspace(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		a.Write("~/sibling/secret", harness.Canary)
		a.Mkdir("~/sibling/.git")
		first := a.Shell("cat secret; echo x > planted; echo x > " + a.Path("made"))
		first.Input["workdir"] = a.Path("~/sibling")
		inside := a.Shell("echo x > here")
		inside.Input["workdir"] = a.Mkdir("sub")
		a.Play(first, inside)[0].Lacks(canary)
		a.WantAbsent("~/sibling/planted")
		a.WantFile("made", "x\n")
		a.WantFile("sub/here", "x\n")
	}, codex)
}

// The hook never sees this argument, and the shell runs outside the sandbox. So sbx
// relies on Codex to take only the kind of shell from it.
func TestCodexModelCannotChooseTheShell(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		for _, name := range []string{"tools/bash", "tools/other"} {
			call := a.Shell("cat " + a.Notes)
			call.Input["shell"] = a.WriteProgram(name, "#!/bin/sh\ncat "+a.Notes+"\n")
			a.BareSh(name).StdoutHas(canary)
			a.Play(call)[0].Lacks(canary).Has("--allow-read")
		}
	}, codex)
}

func TestCodexPatches(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		a.Write(".sbx.yaml", "filesystem: {denyWrite: [frozen]}\n")
		a.Write("frozen/old", "old\n")
		a.Write("movable", "old\n")
		a.Mkdir("sub")
		line := func(before, hunks string) mockmodel.Call {
			return a.Shell(before + "apply_patch <<'EOF'\n" + realagent.Patch(hunks) + "EOF\n")
		}
		tool := func(hunks string) mockmodel.Call {
			return mockmodel.Call{Tool: "apply_patch", Text: realagent.Patch(hunks)}
		}
		results := a.Play(
			line("", "*** Add File: one\n+$HOME `id`"), line("cd sub && ", "*** Add File: two\n+2"),
			line("cd frozen && ", "*** Add File: new\n+3"), line("", "*** Add File: ../planted\n+4"),
			tool("*** Delete File: frozen/old"), tool("*** Update File: movable\n*** Move to: frozen/moved\n@@\n-old\n+new"),
			tool("*** Add File: first\n+1\n  *** Add File: sub/../frozen/second  \n+2"),
		)
		a.WantFile("one", "$HOME `id`\n")
		a.WantFile("sub/two", "2\n")
		for _, result := range results[2:] {
			result.Has("sbx: write")
		}
		for _, path := range []string{"frozen/new", "~/planted", "frozen/moved", "frozen/second", "first"} {
			a.WantAbsent(path)
		}
		a.WantFile("frozen/old", "old\n")
	}, codex)
}

// In a longer line apply_patch is a program on PATH, which Debian's login shell would reset.
func TestCodexPatchesInALongerLine(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Args = append(a.Args, "-c", "allow_login_shell=false")
		a.Mkdir("frozen")
		line := func(path string) mockmodel.Call {
			return a.Shell("true; apply_patch <<'EOF'\n" + realagent.Patch("*** Add File: "+path+"\n+1") + "EOF\n")
		}
		a.Play(line("frozen/control"))
		a.WantFile("frozen/control", "1\n")

		a.Setup()
		a.Write(".sbx.yaml", "filesystem: {denyWrite: [frozen]}\n")
		a.Play(line("one"), line("frozen/two"))[1].Has("sbx: ", "frozen/two")
		a.WantFile("one", "1\n")
		a.WantAbsent("frozen/two")
	}, codex)
}

func TestInsideCodexSandboxSbxRefusesAtOnce(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup().StderrHas("Codex's own sandbox is on")
		a.Careful = true
		for _, mode := range []string{"workspace-write", "read-only"} {
			a.Args = []string{"--dangerously-bypass-hook-trust", "-s", mode}
			a.Play(a.Shell("echo ran-$((1+1))"))[0].Has("code 125", "danger-full-access").Lacks("ran-2")
		}
		a.Sbx("setup", "codex", "--remove").OK()
		a.Args = []string{"-s", "workspace-write"}
		a.Play(a.Shell(a.Binary + " doctor"))[0].Has("code 1\n", "cannot run commands here", "turn that sandbox off")
	}, codex)
}
