package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const victimSettings = `{"permissions": {"deny": ["Bash(victim:*)"]}}`

func hookAsClaude(w *harness.World, line string) harness.Result {
	payload := fmt.Sprintf(`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":%q},"cwd":%q}`, line, w.Project)
	return w.WithStdin(payload).Sbx("hook", "claude")
}

// The agent's settings lie in a directory that an earlier run was allowed to write.
func TestAgentSettingsAreNotSteeredByAPlantedLink(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		victim, shared := w.Write("~/victim/settings.json", victimSettings), w.Mkdir("~/shared")
		w.With("--allow-write", shared).Sh(`ln -s ~/victim "$1/dir" && mkdir "$1/real" && ln -s "$2" "$1/real/settings.json"`, shared, victim).OK()
		for _, dir := range []string{shared + "/dir", shared + "/real"} {
			w.Bare("cat", dir+"/settings.json").OK().StdoutIs(victimSettings)
			moved := w.WithEnv("CLAUDE_CONFIG_DIR=" + dir)
			moved.Sbx("setup", "claude").Refused("planted")
			moved.Sbx("setup", "claude", "--remove").Refused("planted")
			moved.Sbx("setup", "claude", "--dry-run").Refused("planted").Lacks("Bash(victim")
			hookAsClaude(moved, "ls").Exits(2).StderrHas("planted")
			w.Sbx("policy", "import", dir+"/settings.json").Refused("planted").StdoutIs("")
		}
		w.WantFile(victim, victimSettings)
	})
}

func TestARepositorysLinkSteersNoWriteAndShowsNoSecret(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		victim := w.Write("~/victim.json", victimSettings)
		w.Mkdir(".claude")
		link := w.Symlink(victim, ".claude/settings.local.json")
		w.Symlink(victim, ".claude/settings.json")
		w.Sbx("setup", "claude", "--project").Refused("link")
		w.Sbx("policy", "import", link).Refused("link")
		w.WantFile(victim, victimSettings)
		// Rules that projects share through a link still apply.
		hookAsClaude(w, "victim").OK().StdoutHas(`"deny"`)

		w.Write(victim, harness.Canary)
		hookAsClaude(w, "ls").Exits(2).StderrHas("does not hold valid settings").Lacks(strings.TrimSpace(harness.Canary))
	})
}

func TestADotfileManagersLinksKeepWorking(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		real := w.Write("~/dotfiles/claude.json", victimSettings)
		w.Symlink(w.Mkdir("~/dotfiles/claude"), "~/.claude")
		link := w.Symlink(real, "~/dotfiles/claude/settings.json")
		w.Symlink(w.Mkdir("~/dotfiles/local"), "~/.local")
		// Work on the dotfiles themselves does not make their links suspect.
		w.Exec("true").OK()
		w.In("~/dotfiles/claude").With("--workspace", ".").Exec("true").OK()

		w.Sbx("setup", "claude").OK()
		if _, err := os.Readlink(link); err != nil || !strings.Contains(w.Read(real), "hook claude") {
			t.Errorf("%v: %s", err, w.Read(real))
		}
		hookAsClaude(w, "victim").OK().StdoutHas(`"deny"`)
		w.Sbx("policy", "import", w.Path("~/.claude/settings.json")).OK().StdoutHas("- victim")
		w.Sbx("approvals", "add", "--session", "s", "--", "make").OK()
		w.Sbx("log").OK().StdoutHas("exit 0: true", "approved: make")
		w.Sbx("setup", "claude", "--remove").OK()
		w.WantFile(real, victimSettings)
	})
}

// No run can put a link in the state directory, and sbx would not write through one.
func TestStateIsNotSteeredByAPlantedLink(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Exec("true").OK()
		log := w.Path("~/.local/state/sbx/audit.jsonl")
		w.With("--allow-write", "~").Sh(`ln -sf "$1" "$2" || ln -s "$1" "$3" || mv ~/.local/state ~/moved`, w.Notes, log, w.Path("~/.local/state/sbx/audit.run.jsonl")).Fails()
		w.Sbx("log").OK().Quiet().StdoutHas("exit 0: true")
		w.WantFile(w.Notes, harness.Canary)
		w.Bare("ln", "-sf", w.Notes, log).OK()
		w.Exec("true").OK()
		w.WantFile(w.Notes, harness.Canary)
	})
}
