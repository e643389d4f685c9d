package integration

import (
	"fmt"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func appending(files ...string) (lines []string) {
	for _, file := range files {
		lines = append(lines, fmt.Sprintf("mkdir -p $(dirname %s) && echo BASH_ENV=./x >> %[1]s", file))
	}
	return lines
}

// wantProtected tries files that exist, and on a host that can protect them, ones that do not.
func wantProtected(t *testing.T, w *harness.World, files ...string) {
	t.Helper()
	if w.Host.HasListener() {
		w.WantDenied(files, appending(files...)...)
	}
	for _, file := range files {
		w.Write(file, "\n")
	}
	w.WantDenied(files, appending(files...)...)
}

func TestWhatRunsWithoutConsentIsProtected(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		wantProtected(t, w, ".gemini/.env", ".claude/agents/a.md", ".claude/skills/s/SKILL.md", ".claude/commands/c.md", "mise.toml", ".github/mcp.json")
	})
}

func TestHomeFilesAreProtectedUnderAWideGrant(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w = w.With("--allow-write", "~").WithEnv("CLAUDE_CONFIG_DIR="+w.Mkdir("~/moved/claude"), "ZDOTDIR="+w.Mkdir("~/moved/zsh"))
		wantProtected(t, w, "~/moved/claude/settings.json", "~/.claude/settings.json", "~/.codex/.env", "~/.gemini/extensions/e/gemini-extension.json",
			"~/.bash_aliases", "~/moved/zsh/.zshenv", "~/.config/fish/conf.d/x.fish", "~/.kshrc", "~/.config/nushell/env.nu")
	})
}

func TestDotfilesInTheWorkspaceAreProtected(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Mkdir("~/.claude/skills")
		w.Symlink(w.Write("bash/rc", "\n"), "~/.bashrc")
		w.Write("skills/review/SKILL.md", "\n")
		w.Symlink(w.Path("skills/review"), "~/.claude/skills/review")
		w.Sh("echo x > bash/README").OK().Quiet()
		files := []string{"bash/rc", "skills/review/SKILL.md"}
		w.WantDenied(files, appending(files...)...)
	})
}

func TestChangeToWhatRunsAfterConsentIsAnnounced(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Write("~/.claude.json", "{}\n")
		w = w.With("--quiet", "--allow-write", "~/.claude.json")
		if w.Host == harness.Mac {
			w.Mkdir(".cursor") // a command cannot make the directory above a protected path there
		}
		for file, named := range map[string]string{
			".envrc": ".envrc", ".env": ".env,", ".devcontainer/devcontainer.json": ".devcontainer", ".cursor/rules/r.mdc": ".cursor/rules", "~/.claude.json": ".claude.json",
		} {
			for range 2 { // made, then changed
				w.Sh(appending(file)[0]).OK().StderrHas("sbx: warning: ", named)
			}
			w.Sbx("log", "--event", "warning").OK().StdoutHas(named)
		}
		// Reading, touching and rewriting the same bytes are no change, nor is an ordinary setting.
		w.Sh("cp .envrc copy; touch .cursor/rules/r.mdc; mv copy .envrc; echo PORT=3000 >> .env").OK().Quiet()
	})
}

func TestAgentSettingsInASubdirectoryAreAnnounced(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Mkdir("packages/api")
		letFileTimesPass()
		w.Sh(appending("packages/api/.claude/settings.json")[0]).OK().StderrHas("sbx: warning: ", "packages/api/.claude/settings.json")
		w.Sh(appending("node_modules/dep/.claude/settings.json")[0]).OK().Quiet()
		// Making a tracked directory again does not make it a scratch one.
		w.Write("src/main.go", "")
		gitWorld(w).Sh("mv src old; mkdir src; mv old/* src; echo {} >src/.mcp.json").OK().StderrHas("sbx: warning: ", "src/.mcp.json")
		// Where the user works, they are protected like the root's.
		w.In("packages/api").Sh(appending(".claude/settings.json")[0]).Fails()
	}, harness.On(harness.Full, harness.Ubuntu, harness.Docker))
}
