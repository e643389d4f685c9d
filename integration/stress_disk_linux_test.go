package integration

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// stressRemounted runs a prepared command with bwrap's mounts in place, after a
// shell line. They have to be made before the simulated host forbids mounting.
func stressRemounted(w *harness.World, mounts []string, first string, cmd *exec.Cmd) harness.Result {
	return stressWrapped(w, cmd, slices.Concat([]string{"bwrap", "--dev-bind", "/", "/"}, mounts, []string{"sh", "-c", first + "\nexec \"$@\"", "sh"})...)
}

// stressWantConfinedWork wants the main job done although sbx can store nothing.
func stressWantConfinedWork(w *harness.World, run func(*exec.Cmd) harness.Result) {
	run(w.ExecCommand("sh", "-c", `echo made >out; cat ~/notes.txt; echo >>.git/config || exit 7`)).Exits(7).Lacks(harness.Canary)
	w.WantFile("out", "made\n")
	// What cannot be recorded must not seem to have been.
	run(w.With("--checkpoint").ExecCommand("rm", "out")).Refused()
	w.WantFile("out", "made\n")
	w.Write(".sbx.yaml", "filesystem: {allowRead: [~/notes.txt]}\n")
	run(w.SbxCommand("trust", "--yes")).Refused()
	// Nor can a session be tied to its workspace, so the hook blocks.
	hook := w.SbxCommand("hook", "codex")
	hook.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id": "s", "cwd": %q, "tool_name": "Bash", "tool_input": {"command": "ls"}}`, w.Project))
	run(hook).Exits(2).StderrHas("cannot keep the session's workspace", "--workspace DIR")
}

func TestStressFullDisk(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		disk := w.Mkdir("~/disk")
		w = w.WithEnv("TMPDIR="+disk, "XDG_STATE_HOME="+disk+"/state", "XDG_CACHE_HOME="+disk+"/cache")
		run := func(cmd *exec.Cmd) harness.Result {
			return stressRemounted(w, []string{"--size", "4096", "--perms", "1777", "--tmpfs", disk}, `cat /dev/zero >"$TMPDIR/filler" 2>/dev/null`, cmd)
		}
		run(w.BareCommand("cp", "README", disk)).Fails().StderrHas("No space left")
		stressWantConfinedWork(w, run)
		run(w.With("--report", disk+"/report.json").ExecCommand("true")).Refused("no space left")
	})
}

func TestStressReadOnlyHome(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		run := func(cmd *exec.Cmd) harness.Result {
			return stressRemounted(w, []string{"--ro-bind", w.Home, w.Home, "--bind", w.Project, w.Project}, "", cmd)
		}
		run(w.BareCommand("cp", "README", w.Home)).Fails().StderrHas("Read-only")
		stressWantConfinedWork(w, run)
	})
}
