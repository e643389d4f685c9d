package setup

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailscale/hujson"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/profile"
)

// scratch returns options for a home of its own, and the file that they change.
func scratch(t *testing.T, a agent.Agent, content string) (Options, string) {
	for _, name := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
	}
	home := t.TempDir()
	path := registrationOf(a, home).user
	if content != "" {
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o640))
	}
	return Options{Agent: a, Self: "/opt/it's here/sbx", Dirs: profile.Dirs{Home: home, Config: home + "/.config/sbx"}}, path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func apply(t *testing.T, o Options, path string) (content string, changes int) {
	t.Helper()
	plan, err := Prepare(o)
	must(t, err)
	for _, change := range plan.Changes {
		must(t, change.Apply())
	}
	after, _ := os.ReadFile(path)
	return string(after), len(plan.Changes)
}

func TestEveryAgentInstallsOnceAndLeavesNothing(t *testing.T) {
	for _, name := range agent.Names() {
		o, path := scratch(t, agent.Agent(name), "")
		if content, _ := apply(t, o, path); !strings.Contains(content, "here/sbx") || name != "opencode" && !json.Valid([]byte(content)) {
			t.Errorf("%s: wrote %s", name, content)
		}
		if _, changes := apply(t, o, path); changes != 0 {
			t.Errorf("%s: a second run changes the file", name)
		}
		o.Remove = true
		if content, _ := apply(t, o, path); content != "" {
			t.Errorf("%s: left %s", name, content)
		}
	}
}

const commented = `// mine
{
	"model": "x", /* why */
	"big": 12345678901234567890.10,
	"hooks": {
		"PreToolUse": [
			{"matcher": "Edit", "hooks": [{"type": "command", "command": "lint && go"}]} // keep
		],
	},
}
`

func TestRemovingRestoresEveryByte(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(commented, ""), "\x00") + "\x00"
	for _, original := range []string{
		commented, strings.ReplaceAll(commented, "\n", "\r\n"), "\ufeff" + commented, utf16,
		"{\n    \"a\": 1 // last\n}", "{\n  \"a\": 1,\n  // end\n}\n// tail", "{\n  // only a comment\n}\n",
		`{"a":1}`, `{"hooks": {"PreToolUse": [ {"matcher": "Edit"} ]}}`,
	} {
		o, path := scratch(t, agent.Claude, original)
		apply(t, o, path)
		installed, _, err := agent.ReadSettings(safefile.NewResolver(""), path)
		must(t, err)
		if _, err := hujson.Parse(append(installed, '\n')); err != nil || strings.Count(string(installed), " hook claude") != 1 {
			t.Errorf("%v in\n%s", err, installed)
		}
		o.Remove = true
		if got, _ := apply(t, o, path); got != original {
			t.Errorf("got  %q\nwant %q", got, original)
		}
		if info, _ := os.Stat(path); info.Mode().Perm() != 0o640 {
			t.Errorf("the mode is now %v", info.Mode())
		}
	}
}

func TestPlainJSONStaysPlain(t *testing.T) {
	for _, original := range []string{`{"a":1}`, `{"a":1,"hooks":null}`, `{"a":1,"hooks":{"PreToolUse":[{"b":2} ] } }`, " \n"} {
		o, path := scratch(t, agent.Claude, original)
		installed, _ := apply(t, o, path)
		o.Remove = true
		removed, _ := apply(t, o, path)
		if !json.Valid([]byte(installed)) || !strings.Contains(installed, "hook claude") || original != " \n" && !json.Valid([]byte(removed)) {
			t.Errorf("%s became %s and then %s", original, installed, removed)
		}
	}
}

func TestMovedBinaryKeepsTheUsersFlagsAndNeighbours(t *testing.T) {
	o, path := scratch(t, agent.Claude, `{"hooks":{"PreToolUse":[{"hooks":[{"command":"/old/sbx hook claude --use strict"},{"command":"other hook claude"}]}]}}`)
	o.Self = "/new/sbx"
	if got, _ := apply(t, o, path); got != `{"hooks":{"PreToolUse":[{"hooks":[{"command":"/new/sbx hook claude --use strict || exit 2"},{"command":"other hook claude"}]}]}}` {
		t.Errorf("got %s", got)
	}
	o.Remove = true
	if got, _ := apply(t, o, path); got != `{"hooks":{"PreToolUse":[{"hooks":[{"command":"other hook claude"}]}]}}` {
		t.Errorf("got %s", got)
	}
}

func TestAHookThatFailsOpenIsMended(t *testing.T) {
	for old, flags := range map[string]string{" || exit 1": "", " || true || exit 2": "", " --use strict ||true": " --use strict"} {
		o, path := scratch(t, agent.Codex, `{"hooks":{"PreToolUse":[{"command":"sbx hook codex`+old+`"}]}}`)
		o.Self = "/new/sbx"
		if got, _ := apply(t, o, path); got != `{"hooks":{"PreToolUse":[{"command":"/new/sbx hook codex`+flags+` || exit 2"}]}}` {
			t.Errorf("%q: got %s", old, got)
		}
	}
}

func TestDisabledHooksAreReported(t *testing.T) {
	for content, want := range map[string]bool{`{"disableAllHooks": true}`: true, `{"disableAllHooks": false}`: false} {
		o, _ := scratch(t, agent.Claude, content)
		plan, err := Prepare(o)
		must(t, err)
		if strings.Contains(strings.Join(plan.Notes, ""), "disableAllHooks") != want {
			t.Errorf("%s: notes %q", content, plan.Notes)
		}
	}
}

func TestLinkedSettingsStayLinked(t *testing.T) {
	o, path := scratch(t, agent.Claude, "{}")
	target := filepath.Join(o.Dirs.Home, "dotfile")
	must(t, os.Rename(path, target))
	must(t, os.Symlink(target, path))
	if got, _ := apply(t, o, target); !strings.Contains(got, "hook claude") {
		t.Errorf("got %s", got)
	}
	o.Remove = true
	if got, _ := apply(t, o, path); got != "{}" {
		t.Errorf("got %q", got)
	}
}

func TestDoubtfulFilesAreRefused(t *testing.T) {
	for _, content := range []string{`{"a": `, `[]`, `{"hooks": []}`, `{"hooks": {"PreToolUse": "x"}}`, "{} {}", strings.Repeat(" ", 5<<20)} {
		o, path := scratch(t, agent.Codex, content)
		if _, err := Prepare(o); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%.20q: got %v", content, err)
		}
	}
	o, _ := scratch(t, agent.OpenCode, "// my own plugin")
	if _, err := Prepare(o); err == nil {
		t.Error("somebody's plugin would be overwritten")
	}
}
