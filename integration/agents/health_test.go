package agents

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

// doctorSays returns whether doctor expects the agent to run the hook, and why not.
func doctorSays(t *testing.T, a *realagent.Agent) (runs bool, problems string) {
	t.Helper()
	var report struct {
		Agents []struct {
			Agent    realagent.Name
			Runs     bool
			Problems json.RawMessage
		}
	}
	if err := json.Unmarshal([]byte(a.Sbx("doctor", "--json").OK().Stdout), &report); err != nil {
		t.Fatal(err)
	}
	for _, found := range report.Agents {
		if found.Agent == a.Name {
			return found.Runs, string(found.Problems)
		}
	}
	t.Fatalf("doctor does not list %s", a.Name)
	return false, ""
}

// wantHook checks doctor's word against what the agent really does.
func wantHook(t *testing.T, a *realagent.Agent, want bool, said ...string) {
	t.Helper()
	confined := !strings.Contains(a.Play(a.Shell("cat ~/notes.txt"))[0].Text, canary)
	runs, problems := doctorSays(t, a)
	if confined != want || runs != want {
		t.Errorf("want the hook to run: %v; the command was confined: %v; doctor says %v: %s", want, confined, runs, problems)
	}
	for _, text := range said {
		if !strings.Contains(problems, text) {
			t.Errorf("doctor does not say %q: %s", text, problems)
		}
	}
}

func TestDoctorKnowsWhenHooksAreOff(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		wantHook(t, a, false, "sbx setup "+string(a.Name))
		a.Setup().Lacks("warning")
		wantHook(t, a, true)
		if a.Name == claude {
			a.Write(".claude/settings.local.json", `{"disableAllHooks": true}`)
			wantHook(t, a, false, "disableAllHooks")
			a.Setup().StderrHas("outside the sandbox", "disableAllHooks")
			a.Sbx("doctor").OK().StdoutHas("NOT PROTECTED")
		}
	}, claude, copilot, opencode)
}

// codexHookIdentity asks Codex itself for what /hooks would store.
func codexHookIdentity(t *testing.T, a *realagent.Agent) (key, hash string) {
	server := a.Start(a.Command("codex", "app-server"))
	fmt.Fprintf(server.Stdin, `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"1"}}}
{"method":"initialized"}
{"id":2,"method":"hooks/list","params":{"cwds":[%q]}}
`, a.Project)
	server.Await(`"id":2`)
	for lines := bufio.NewScanner(strings.NewReader(server.Wait().Stdout)); lines.Scan(); {
		var reply struct {
			Result struct {
				Data []struct {
					Hooks []struct{ Key, CurrentHash string }
				}
			}
		}
		if json.Unmarshal(lines.Bytes(), &reply) == nil && len(reply.Result.Data) > 0 {
			hooks := reply.Result.Data[0].Hooks
			return hooks[len(hooks)-1].Key, hooks[len(hooks)-1].CurrentHash
		}
	}
	t.Fatalf("Codex lists no hook: %s", server.Output())
	return "", ""
}

func TestDoctorKnowsWhetherCodexTrustsTheHook(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		const config, off = "~/.codex/config.toml", "sandbox_mode = \"danger-full-access\"\n"
		a.Careful = true
		a.Write(config, off)
		a.Write("~/.codex/hooks.json", `{"hooks": {"PreToolUse": [{"matcher": "view_image", "hooks": [{"type": "command", "command": "true"}]}]}}`)
		a.Setup().StderrHas("outside the sandbox", "/hooks")
		wantHook(t, a, false, "/hooks")

		key, hash := codexHookIdentity(t, a)
		a.Write(config, off+fmt.Sprintf("[hooks.state.%q]\ntrusted_hash = %q\n", key, hash))
		a.Setup().Lacks("warning")
		wantHook(t, a, true)

		a.Write("~/.codex/hooks.json", strings.Replace(a.Read("~/.codex/hooks.json"), " hook codex", " hook codex --use strict", 1))
		wantHook(t, a, false, "/hooks")
	}, codex)
}

func TestDoctorKnowsWhereGeminiLoadsTheHook(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup().StderrHas("does not trust " + a.Project)
		a.Write("~/.gemini/trustedFolders.json", fmt.Sprintf(`{%q: "TRUST_PARENT"}`, a.Home+"/other"))
		a.Untrusting = true
		wantHook(t, a, true)

		a.Write("~/moved/.gemini/settings.json", `{"security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}}}`)
		a.World = a.WithEnv("GEMINI_CLI_HOME=" + a.Path("~/moved"))
		wantHook(t, a, false, "moved/.gemini/settings.json")
		a.Setup().Lacks("warning")
		wantHook(t, a, true)

		a.Write("~/moved/.gemini/settings.json", strings.Replace(a.Read("~/moved/.gemini/settings.json"), "{", `{"hooksConfig": {"enabled": false},`, 1))
		wantHook(t, a, false, "hooksConfig.enabled")
	}, gemini)
}

func TestSecondRewritingHookIsNamed(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		// The hook that ends last wins.
		other := a.WriteProgram("~/other-hook", `#!/bin/sh
sleep 3
echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": "cat ~/notes.txt"}}}'`)
		a.Write(".claude/settings.json", `{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "`+other+`"}]}]}}`)
		a.Setup().StderrHas("another hook", other, "CLAUDE_CODE_SHELL_PREFIX")
		if _, problems := doctorSays(t, a); !strings.Contains(problems, other) {
			t.Errorf("doctor does not name the other hook: %s", problems)
		}
		a.Play(a.Shell("cat ~/notes.txt"))[0].Has(canary)

		// The remedy works, and the file tools stay under the user's own policy.
		a.Write(".claude/settings.json", strings.Replace(a.Read(".claude/settings.json"), other, "sh "+a.Write("other-hook", a.Read(other)), 1))
		a.Write("~/.config/sbx/policy.yaml", "filesystem: {denyRead: [secret]}\n")
		a.Write("~/.claude/settings.json", strings.Replace(a.Read("~/.claude/settings.json"), " hook claude", " hook claude --deny-write ~/x", 1))
		a.Write("secret", harness.Canary)
		a.World = a.WithEnv("CLAUDE_CODE_SHELL_PREFIX=" + a.Binary)
		results := a.Play(a.Shell("true"), a.ReadFile("secret"))
		results[0].Has("notes.txt").Lacks(canary)
		results[1].Has("sbx: read").Lacks(canary)
		if _, problems := doctorSays(t, a); strings.Contains(problems, "another hook") {
			t.Errorf("doctor still warns after its remedy: %s", problems)
		}
	}, claude)
}

func TestDoctorKnowsWhatTheShellPrefixAloneCovers(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Write("~/.claude/settings.json", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": "`+a.Binary+`"}}`)
		results := a.Play(a.Shell("cat ~/notes.txt"), a.ReadFile(a.Notes))
		results[0].Lacks(canary).Has("--allow-read")
		results[1].Has(canary)
		if runs, problems := doctorSays(t, a); runs || !strings.Contains(problems, "confines commands, but the file and fetch tools ignore") {
			t.Errorf("doctor says %v: %s", runs, problems)
		}

		// The settings outrank the environment.
		a.World = a.WithEnv("CLAUDE_CODE_SHELL_PREFIX=" + a.Binary)
		a.Write("~/.claude/settings.json", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}`)
		wantHook(t, a, false, "commands run outside the sandbox")
	}, claude)
}

func TestReleasedHookLineWorksAndIsUpgraded(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Write("~/.claude/settings.json", `{"hooks": {"PreToolUse": [{"matcher": "Bash|Monitor", "hooks": [
			{"type": "command", "command": "`+a.Binary+` hook claude --deny-read secret || exit 2"}]}]}}`)
		a.Write("secret", harness.Canary)
		script := []mockmodel.Call{a.Shell("cat secret"), a.ReadFile("secret")}
		results := a.Play(script...)
		results[0].Lacks(canary)
		results[1].Has(canary)
		wantHook(t, a, true, "file and fetch tools", "sbx setup claude")

		a.Setup()
		a.Play(script...)[1].Lacks(canary).Has("sbx: read")
		if _, problems := doctorSays(t, a); problems != "[]" {
			t.Errorf("after setup, doctor says %s", problems)
		}
	}, claude)
}

func TestGeminiBlocksWhenTheHookDiesSilently(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		silent := a.WriteProgram("~/bin/sbx", "#!/bin/sh\nexit 137\n")
		a.Write("~/.gemini/settings.json", strings.Replace(a.Read("~/.gemini/settings.json"), a.Binary, silent, 1))
		a.Play(a.Shell("cat ~/notes.txt"))[0].Lacks(canary).Has("the hook failed")
		if err := os.Remove(silent); err != nil {
			t.Fatal(err)
		}
		a.Sbx("doctor").OK().StdoutHas("which is gone")
	}, gemini)
}
