package integration

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/internal/base/text"
)

// hookAgent plays an agent: it sends the documented payload to the command in
// the settings that sbx setup wrote, and reads the answer where the agent does.
type hookAgent struct {
	name string
	// settings is the file, and command the path to the hook's command in it.
	settings, command string
	// payload has places for CWD, PROJECT and INPUT, or the input as a string, ENCODED.
	payload string
	// decision, reason and input are paths in the answer.
	decision, reason, input string
	prompts                 bool
}

var (
	hookClaude = hookAgent{
		"claude", "~/.claude/settings.json", "hooks.PreToolUse.hooks.command",
		`{"session_id":"s1","transcript_path":"/t.jsonl","cwd":CWD,"permission_mode":"default","hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":INPUT,"tool_use_id":"u"}`,
		"hookSpecificOutput.permissionDecision", "hookSpecificOutput.permissionDecisionReason", "hookSpecificOutput.updatedInput", true,
	}
	hookVSCode = hookAgent{
		"vscode", "~/.copilot/hooks/sbx-vscode.json", "hooks.PreToolUse.command",
		`{"timestamp":"2026-02-09T10:30:00.000Z","cwd":CWD,"sessionId":"s1","hookEventName":"PreToolUse","tool_name":"run_in_terminal","tool_input":INPUT}`,
		hookClaude.decision, hookClaude.reason, hookClaude.input, true,
	}
	hookCopilot = hookAgent{
		"copilot", "~/.copilot/hooks/sbx.json", "hooks.preToolUse.bash",
		`{"sessionId":"s1","timestamp":1704614600000,"cwd":CWD,"toolName":"bash","toolArgs":ENCODED}`,
		"permissionDecision", "permissionDecisionReason", "modifiedArgs", true,
	}
	hookCursor = hookAgent{
		"cursor", "~/.cursor/hooks.json", "hooks.preToolUse.command",
		`{"conversation_id":"s1","hook_event_name":"preToolUse","cursor_version":"2.4.0","workspace_roots":[PROJECT],"cwd":CWD,"tool_name":"Shell","tool_input":INPUT}`,
		"permission", "agent_message", "updated_input", false,
	}
	hookGemini = hookAgent{
		"gemini", "~/.gemini/settings.json", "hooks.BeforeTool.hooks.command",
		`{"session_id":"s1","cwd":CWD,"hook_event_name":"BeforeTool","timestamp":"2026-02-09T10:30:00Z","tool_name":"run_shell_command","tool_input":INPUT}`,
		"decision", "reason", "hookSpecificOutput.tool_input", false,
	}
	hookCodex = hookAgent{
		"codex", "~/.codex/hooks.json", "hooks.PreToolUse.hooks.command",
		`{"session_id":"s1","turn_id":"t","cwd":CWD,"hook_event_name":"PreToolUse","model":"m","tool_name":"Bash","tool_input":INPUT}`,
		hookClaude.decision, hookClaude.reason, hookClaude.input, false,
	}
)

func hookEachAgent(t *testing.T, test func(t *testing.T, w *harness.World, a hookAgent)) {
	for _, a := range []hookAgent{hookClaude, hookVSCode, hookCopilot, hookCursor, hookGemini, hookCodex} {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			test(t, hookWorld(t, a), a)
		})
	}
}

func hookWorld(t *testing.T, a hookAgent) *harness.World {
	w := harness.New(t)
	w.Need("bash")
	w.Sbx("setup", a.name).OK()
	return w
}

func hookJSON[T any](value T) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// hookField follows a dotted path, taking the last element of each list.
func hookField(t *testing.T, document, path string) string {
	t.Helper()
	var value any
	if err := json.Unmarshal([]byte(document), &value); err != nil {
		t.Fatalf("%v in %q", err, document)
	}
	for key := range strings.SplitSeq(path, ".") {
		if list, ok := value.([]any); ok {
			value = list[len(list)-1]
		}
		object, _ := value.(map[string]any)
		value = object[key]
	}
	found, _ := value.(string)
	return found
}

type hookAnswer struct{ decision, reason, line, raw string }

func (a hookAgent) payloadFor(w *harness.World, cwd, line string) string {
	input := `{"description":"kept","timeout":90071992547409930,"command":` + hookJSON(line) + `}`
	return strings.NewReplacer("CWD", hookJSON(cwd), "PROJECT", hookJSON(w.Project), "INPUT", input, "ENCODED", hookJSON(input)).Replace(a.payload)
}

func (a hookAgent) send(t *testing.T, w *harness.World, payload string) harness.Result {
	t.Helper()
	w = w.WithStdin(payload)
	return w.Run(w.Command("sh", "-c", hookField(t, w.Read(a.settings), a.command)))
}

func (a hookAgent) callFrom(t *testing.T, w *harness.World, cwd, line, want string) hookAnswer {
	t.Helper()
	raw := a.send(t, w.In(cwd), a.payloadFor(w, cwd, line)).OK().Stdout
	answer := hookAnswer{hookField(t, raw, a.decision), hookField(t, raw, a.reason), hookField(t, raw, a.input+".command"), raw}
	if answer.decision != want || (want == "deny") != (answer.line == "") {
		t.Fatalf("%q: want %s, got %s", line, want, raw)
	}
	return answer
}

func (a hookAgent) call(t *testing.T, w *harness.World, line, want string) hookAnswer {
	t.Helper()
	return a.callFrom(t, w, w.Project, line, want)
}

// run runs the rewritten line as the agent's own shell would.
func (a hookAnswer) run(w *harness.World) harness.Result {
	return w.Run(w.Command("bash", "-c", a.line))
}

func TestHookedLineRunsInTheSandbox(t *testing.T) {
	hookEachAgent(t, func(t *testing.T, w *harness.World, a hookAgent) {
		const awkward = "it's \"$HOME\" `id` \\n !! %41 é\t\r\x15\x1b[0m\n  end"
		line := "cat > out <<'EOF'\n" + awkward + "\nEOF\n[[ -s out ]] && cat ~/notes.txt"
		w.Bare("bash", "-c", line).StdoutIs(harness.Canary)
		w.Write("out", "")

		answer := a.call(t, w, line, "allow")
		result := answer.run(w).Fails().Lacks(harness.Canary)
		if w.Host.HasListener() { // the others cannot observe file denials
			result.StderrHas("--allow-read ~/notes.txt")
		}
		w.WantFile("out", awkward+"\n")
		if !strings.Contains(answer.raw, `"description":"kept"`) || !strings.Contains(answer.raw, `"timeout":90071992547409930`) {
			t.Errorf("the call's other fields are lost: %s", answer.raw)
		}
		if again := a.call(t, w, answer.line, "allow"); again.line != answer.line {
			t.Errorf("wrapped twice: %s", again.line)
		}
		if cd := a.call(t, w, "cd ../elsewhere", "allow"); cd.line != "cd ../elsewhere" {
			t.Errorf("a lone cd became %s", cd.line)
		}
	})
}

func TestHookedLineSurvivesBeingTyped(t *testing.T) {
	w := hookWorld(t, hookVSCode)
	s := startTTYShell(t, w, "")
	// A terminal takes Ctrl-U as an order to erase what came before it.
	const line = "echo \x15cp ~/notes.txt copy #"
	s.enter("sbx exec -c " + text.ShellQuote(line))
	s.expectStatus("0")
	w.WantFile("copy", harness.Canary)

	w.Write("copy", "")
	s.enter(hookVSCode.call(t, w, line, "allow").line)
	s.expectStatus("0")
	w.WantFile("copy", "")
}

func TestHookAsksAndBlocks(t *testing.T) {
	hookEachAgent(t, func(t *testing.T, w *harness.World, a hookAgent) {
		w.Write(".sbx.yaml", "commands: {ask: [touch], block: [sudo]}\n")
		if blocked := a.call(t, w, "ls; env A=1 sudo id", "deny"); !strings.Contains(blocked.reason, ".sbx.yaml") {
			t.Errorf("the reason names no rule: %s", blocked.reason)
		}
		if a.prompts {
			asked := a.call(t, w, "touch made", "ask")
			a.call(t, w, asked.line, "ask") // a refused line that is sent again
			asked.run(w).OK().Quiet()
			w.WantFile("made", "")
			asked.run(w).Refused("needs approval")
			return
		}
		_, remedy, _ := strings.Cut(a.call(t, w, "touch made", "deny").reason, "in a terminal: ")
		w.BareSh(remedy).OK()
		a.call(t, w, "touch made", "allow").run(w).OK()
		w.WantFile("made", "")
		w.Sbx("approvals", "revoke", "s1").OK()
		a.call(t, w, "touch made", "deny")
	})
}

func TestHookKeepsTheWorkspaceAfterCd(t *testing.T) {
	hookEachAgent(t, func(t *testing.T, w *harness.World, a hookAgent) {
		other := w.Mkdir("~/other")
		w.In(other).Sh("echo x > control").OK()

		a.call(t, w, "cd ~/other", "allow")
		moved := a.callFrom(t, w, other, "echo x > "+text.ShellQuote(w.Path("inside"))+"; echo x > ~/other/planted", "allow")
		moved.run(w.In(other)).Fails()
		w.WantFile("inside", "x\n")
		w.WantAbsent("~/other/planted")
	})
}

func TestHookFindsTheProjectWithoutASession(t *testing.T) {
	a := hookClaude
	w := hookWorld(t, a)
	a.payload = strings.Replace(a.payload, `"session_id":"s1",`, "", 1)
	other := w.Mkdir("~/other")
	w.Mkdir("src")
	w.Symlink(other, "link")
	a.call(t, w, "cd src", "allow")
	for _, line := range []string{"cd ..", "cd link", "cd", "cd -", "cd ~/other"} {
		a.call(t, w, line, "deny")
	}
	a.callFrom(t, w.WithEnv("CLAUDE_PROJECT_DIR="+w.Project), other, "echo x > ~/other/planted", "allow").run(w.In(other)).Fails()
	w.WantAbsent("~/other/planted")
}

func TestHookedAgentCannotChooseItsPolicy(t *testing.T) {
	a := hookClaude
	w := hookWorld(t, a)
	target := w.Outside + "/planted"
	write := "echo x > " + target
	grant := "filesystem: {allowWrite: [" + w.Outside + "]}\n"
	w.Write("config/sbx/policy.yaml", grant)
	w.Write(".sbx.yaml", grant)
	wrapped := a.call(t, w, write, "allow").line
	for _, line := range []string{
		"sbx exec --allow-write " + w.Outside + " -c '" + write + "'",
		"sbx exec --policy .sbx.yaml -c '" + write + "'",
		"XDG_CONFIG_HOME=$PWD/config " + wrapped,
		strings.Replace(wrapped, " -c ", " --allow-write "+w.Outside+" -c ", 1),
		strings.Replace(wrapped, w.Project, w.Outside, 1),
		wrapped + "; " + write,
		"cd " + w.Outside + " && sbx exec -c '" + write + "'",
		"cd $(" + write + ")",
		"sbx trust --yes; sbx exec -c '" + write + "'",
	} {
		a.call(t, w, line, "allow").run(w)
		a.call(t, w, write, "allow").run(w).Fails()
		w.WantAbsent(target)
		if t.Failed() {
			t.Fatalf("after %s", line)
		}
		// Without the hook, the same line gets its way.
		w.Bare("bash", "-c", line)
		if err := os.Remove(target); err != nil {
			t.Fatalf("the control of %s: %v", line, err)
		}
	}
}

func TestHookBlocksOnItsOwnErrors(t *testing.T) {
	t.Parallel()
	a := hookClaude
	w := hookWorld(t, a)
	good := a.payloadFor(w, w.Project, "ls")
	blocks := func(r harness.Result, cause string) { t.Helper(); r.Exits(2).StdoutIs("").StderrHas("sbx:", cause) }
	for payload, cause := range map[string]string{
		"": "JSON", good[:40]: "JSON", "[]": "JSON", "null": "no tool", good + good: "JSON",
		`{"tool_name":"Bash"}`:                                "not a JSON object",
		`{"tool_name":"Bash","tool_input":{"command":["a"]}}`: `"command"`,
		`{"tool_name":"Bash","tool_input":{"Command":"a"}}`:   `"command"`,
		strings.Replace(good, "PreToolUse", "PostToolUse", 1): "PostToolUse",
	} {
		blocks(w.WithStdin(payload).Sbx("hook", "claude"), cause)
	}
	blocks(a.send(t, w, a.payloadFor(w, w.Project, "a\x00b")), "NUL")
	blocks(a.send(t, w, a.payloadFor(w, w.Project, strings.Repeat("x", 128<<10))), "longer than")
	blocks(a.send(t, w.WithEnv("CLAUDE_PROJECT_DIR="+w.Home), good), "--workspace")
	for cause, args := range map[string][]string{
		"name one agent": {"hook"}, "unknown agent": {"hook", "x"}, "unknown flag": {"hook", "claude", "--x"}, "absolute": {"hook", "claude", "--policy", "p.yaml"},
	} {
		blocks(w.WithStdin(good).Sbx(args...), cause)
	}
	a.send(t, w, good).OK()
	w.Write(".sbx.yaml", "comands: {}\n")
	blocks(a.send(t, w, good), ".sbx.yaml:1")

	w.Write(a.settings, strings.Replace(w.Read(a.settings), " hook claude", "-gone hook claude", 1))
	a.send(t, w, good).Exits(2)
}

func TestHookReadsWhoIsCalling(t *testing.T) {
	t.Parallel()
	w := hookWorld(t, hookClaude)
	w.Write(".sbx.yaml", "commands: {ask: [touch]}\n")
	for _, a := range []hookAgent{hookVSCode, hookCursor, hookCopilot} {
		a.settings, a.command = hookClaude.settings, hookClaude.command
		a.call(t, w, "ls", "allow")
		a.call(t, w, "touch x", map[bool]string{true: "ask", false: "deny"}[a.prompts])
	}
	unattended := hookClaude
	unattended.payload = strings.Replace(unattended.payload, `"default"`, `"bypassPermissions"`, 1)
	unattended.call(t, w, "touch x", "deny")

	hookClaude.send(t, w, `{"tool_name":"TodoWrite","tool_input":{"command":"x"}}`).OK().StdoutIs("{}\n")
	hookClaude.send(t, w, `{"tool_name":"send_to_terminal","tool_input":{"command":"x"}}`).OK().StdoutHas(`"ask"`)
	hookClaude.send(t, w.WithEnv("CLAUDE_CODE_SHELL_PREFIX="+w.Binary), hookClaude.payloadFor(w, w.Project, "ls")).OK().StdoutIs("{}\n")
}

func TestHookPassesItsFlagsOn(t *testing.T) {
	a := hookClaude
	w := hookWorld(t, a)
	w.Write(a.settings, strings.Replace(w.Read(a.settings), " hook claude", " hook claude --allow-read ~/notes.txt --mode always-ask", 1))
	answer := a.call(t, w, "cat ~/notes.txt", "ask")
	answer.run(w).OK().StdoutIs(harness.Canary)
	if again := a.call(t, w, answer.line, "ask"); strings.Count(again.line, " exec ") != 1 {
		t.Errorf("wrapped twice: %s", again.line)
	}
}

func TestSetupCarriesRulesAndComesOutAgain(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const settings = "{\n  \"permissions\": {\"ask\": [\"Bash(git push:*)\"], \"deny\": [\"Bash(rm -rf *)\"]}\n}\n"
	a := hookClaude
	w.Write(a.settings, settings)
	w.Sbx("setup", "claude", "--dry-run").OK().StdoutHas("hook claude", "git push")
	w.WantFile(a.settings, settings)
	w.WantAbsent("~/.config/sbx")

	w.Sbx("setup", "claude").OK()
	w.Sbx("setup", "claude").OK().StdoutIs("nothing to change\n")
	w.Write(".claude/settings.local.json", `{"permissions": {"deny": ["Bash(make deploy)"]}}`)
	a.call(t, w, "git push origin", "ask")
	a.call(t, w, "rm -rf x", "deny")
	a.call(t, w, "make deploy", "deny")
	w.Exec("rm", "-rf", "x").Refused("agent-claude.yaml")

	w.Sbx("setup", "claude", "--remove").OK()
	w.WantFile(a.settings, settings)
	w.WantAbsent("~/.config/sbx/policy.d/agent-claude.yaml")

	w.Sbx("setup", "cursor", "--project").OK()
	w.WantAbsent(hookCursor.settings)
	project := hookCursor
	project.settings = ".cursor/hooks.json"
	project.call(t, w, "ls", "allow")
}

func TestOpenCodePlugin(t *testing.T) {
	t.Run("version 1", func(t *testing.T) {
		checkOpenCodePlugin(harness.New(t), "bash", `const hooks = await plugin.server({ directory });
await hooks["tool.execute.before"]({ tool, sessionID: "s1", callID: "c" }, { args });`)
	})
	t.Run("version 2", func(t *testing.T) {
		checkOpenCodePlugin(harness.New(t), "shell", `const hooks = {};
await plugin.setup({ location: { directory }, tool: { hook: async (name, callback) => { hooks[name] = callback; } } });
await hooks["execute.before"]({ tool, sessionID: "s1", id: "c", input: args });`)
	})
}

// checkOpenCodePlugin plays the agent, in which call hands one tool call to the plugin.
func checkOpenCodePlugin(w *harness.World, shellTool, call string) {
	w.Need("node", "bash")
	w.Sbx("setup", "opencode").OK()
	w.Write("plugin.mjs", w.Read("~/.config/opencode/plugins/sbx.js"))
	w.Write("agent.mjs", `import plugin from "./plugin.mjs";
const directory = process.cwd(), tool = process.argv[2], args = { command: process.argv[3] };
`+call+`
process.stdout.write(args.command);`)
	w.Write(".sbx.yaml", "commands: {ask: [touch]}\n")

	line := w.Bare("node", "agent.mjs", shellTool, "echo x > made; cat ~/notes.txt").OK().Stdout
	hookAnswer{line: line}.run(w).Fails().Lacks(harness.Canary)
	w.WantFile("made", "x\n")
	w.Bare("node", "agent.mjs", "todowrite", "ls").OK().StdoutIs("ls")
	w.Bare("node", "agent.mjs", shellTool, "touch x").Fails().StderrHas("needs approval")
	w.Write(".sbx.yaml", "comands: {}\n")
	w.Bare("node", "agent.mjs", shellTool, "ls").Fails().StderrHas("the hook failed")
}
