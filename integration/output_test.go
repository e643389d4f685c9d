package integration

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"gopkg.in/yaml.v3"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/internal/base/text"
)

// unseen holds DEL, a C1 control that starts an escape sequence, two marks that
// reorder a line, a zero-width space and an invisible tag beyond 16 bits.
const unseen = "a\x7f\u009b\u202e\u2066\u200b\U000e0041z"

func wantOnlyPrinting(t *testing.T, what, output string) {
	t.Helper()
	if at := strings.IndexFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }); at >= 0 {
		t.Errorf("%s holds a raw character: %q", what, output[max(at-40, 0):min(at+20, len(output))])
	}
}

// decodedJSON is every key and value of some JSON documents, as plain text.
func decodedJSON(t *testing.T, what, output string) string {
	t.Helper()
	var all strings.Builder
	for decoder := json.NewDecoder(strings.NewReader(output)); decoder.More(); {
		var value any
		if err := decoder.Decode(&value); err != nil {
			t.Fatalf("%s: %v in\n%s", what, err, output)
		}
		fmt.Fprint(&all, value)
	}
	return all.String()
}

// That the decoded value still holds the characters is the control: they did
// reach the output. WSL2 is left out, since it has no file denials to carry them.
func TestJSONOutputEscapesWhatDoesNotPrint(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		policy := w.Write("~/"+unseen+".yaml", "filesystem:\n  allowRead: [missing]\n")
		w.Write("a", "old\n")
		w.With("--checkpoint", "--explain", "--report", w.Outside+"/report.json").
			Sh(`echo "$1" >a; touch "new$1"; ! touch "$2/$1"`, unseen, w.Outside).OK()
		w.Exec("sh", "-c", `mkdir -p "$XDG_CACHE_HOME/x"`).OK()
		hook := func(agent, payload string) string {
			return w.WithStdin(fmt.Sprintf(payload, text.JSONString(w.Project), text.JSONString("echo "+unseen), "\""+unseen+"\"")).Sbx("hook", agent).OK().Stdout
		}
		w.Bare("cp", w.Binary, w.Mkdir("~/"+unseen)+"/sbx").OK()
		w.Run(w.Command(w.Path("~/"+unseen+"/sbx"), "setup", "claude")).OK()

		for what, output := range map[string]string{
			"--report":       w.Read(w.Outside + "/report.json"),
			"the audit log":  w.Read("~/.local/state/sbx/audit.jsonl"),
			"log":            w.Sbx("log", "--json").OK().Stdout,
			"log --summary":  w.Sbx("log", "--summary", "--json").OK().Stdout,
			"changes":        w.Sbx("changes", "--json").OK().Stdout,
			"changes --list": w.Sbx("changes", "--list", "--json").OK().Stdout,
			"cache show":     w.Sbx("cache", "show", "--json").OK().Stdout,
			"policy show":    w.Sbx("policy", "show", "--json").OK().Stdout,
			"policy why":     w.Sbx("policy", "why", "--json", "read", unseen).OK().Stdout,
			"policy check":   w.Sbx("policy", "check", "--json", policy).Stdout,
			"probe":          w.Sbx("probe", "--format", "json").Stdout,
			"setup":          w.Read("~/.claude/settings.json"),
			"hook claude":    hook("claude", `{"cwd":%s,"tool_name":"Bash","tool_input":{"command":%s,"description":%s}}`),
			"hook gemini":    hook("gemini", `{"cwd":%s,"tool_name":"run_shell_command","tool_input":{"command":%s,"description":%s}}`),
		} {
			wantOnlyPrinting(t, what, output)
			if !strings.Contains(decodedJSON(t, what, output), unseen) {
				t.Errorf("%s does not decode to the text:\n%s", what, output)
			}
		}
		// These hold no text that a command or a user chose.
		for _, line := range []string{"version --json", "doctor --json", "policy schema"} {
			output := w.Sbx(strings.Fields(line)...).OK().Stdout
			if wantOnlyPrinting(t, line, output); decodedJSON(t, line, output) == "" {
				t.Errorf("%s printed nothing", line)
			}
		}
	}, harness.ProjectAt("project-"+unseen), harness.On(harness.Full, harness.Ubuntu, harness.Docker, harness.Mac))
}

func TestOtherFormatsEscapeWhatDoesNotPrint(t *testing.T) {
	w := harness.New(t, harness.ProjectAt("project-"+unseen))
	secret := w.Write("~/"+unseen, harness.Canary)

	junit := w.Sbx("probe", "--format", "junit").Stdout
	wantOnlyPrinting(t, "JUnit", junit)
	if err := xml.Unmarshal([]byte(junit), new(struct{})); err != nil || !strings.Contains(junit, text.Escape(unseen)) {
		t.Errorf("JUnit does not name the workspace, or %v:\n%s", err, junit)
	}

	settings := w.Write("~/srt.json", `{"filesystem": {"denyRead": [`+text.JSONString(secret)+`]}}`)
	imported := w.Sbx("policy", "import", "--from", "srt", settings).OK().Stdout
	wantOnlyPrinting(t, "an imported policy", imported)
	var value any
	if err := yaml.Unmarshal([]byte(imported), &value); err != nil || !strings.Contains(fmt.Sprint(value), unseen) {
		t.Errorf("the imported policy does not decode to the path, or %v:\n%s", err, imported)
	}

	w.Sbx("learn", "--output", w.Outside+"/proposal.yaml", "--", "cat", secret)

	runner := newStepRunner(w, w.Home)
	step := runner.step("touch '"+w.Outside+"/"+unseen+"'\n", "--explain")
	for what, output := range map[string]string{
		"learn's proposal":   w.Read(w.Outside + "/proposal.yaml"),
		"annotations":        step.Stdout + step.Stderr,
		"the step's summary": runner.Read(runner.Getenv("GITHUB_STEP_SUMMARY")),
	} {
		if wantOnlyPrinting(t, what, output); !strings.Contains(output, text.Escape(unseen)) {
			t.Errorf("%s does not name the path:\n%s", what, output)
		}
	}
}
