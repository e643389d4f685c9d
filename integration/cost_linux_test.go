package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// cappedSbx runs sbx with a cap on its memory, in MiB, and on its work: the kernel
// ends it after ten seconds of processor time, however busy the machine is. That
// is ten times what any of these inputs takes at linear cost.
func cappedSbx(w *harness.World, memory int, args ...string) harness.Result {
	line := fmt.Sprintf(`ulimit -d %d && ulimit -t 10 && exec "$@"`, memory<<10)
	return w.Run(w.Command(append([]string{"sh", "-c", line, "sh", w.Binary}, args...)...))
}

// numberedText repeats format for each number below count.
func numberedText(format string, count int) string {
	var all strings.Builder
	for i := range count {
		fmt.Fprintf(&all, format, i)
	}
	return all.String()
}

const costlyExpression = `(\pL{1,30}){1,30}%d`

func TestCostlyPoliciesAreRefused(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		asks := "commands:\n  ask:\n"
		for want, policy := range map[string]string{
			"limit of 50000 characters":   asks + numberedText("  - /"+costlyExpression+"/\n", 3000),
			"such as {1,30}":              asks + strings.Repeat(`  - /(?i)[b-\x{1e942}]/`+"\n", 4000),
			"limit is 16 KiB":             asks + "  - /" + strings.Repeat(`\pL`, 30_000) + "/\n",
			"aliases repeat over":         "commands:\n  ask: &a\n" + strings.Repeat("  - x\n", 2400) + "  block: [" + strings.Repeat("*a,", 99) + "]\n",
			"list items and opening":      "use:\n" + strings.Repeat(strings.Repeat("- ", 1000)+"a\n", 2000),
			"limit of 5000 variables":     "env:\n  deny:\n" + numberedText("  - A*B*%d\n", 6000),
			"limit of 256 bytes":          "env:\n  deny: A" + strings.Repeat("*", 100_000) + "\n",
			"limit of 5000 ports":         "network:\n  publish:\n" + numberedText("  - 1%d\n", 6000),
			`"sbx policy schema" lists`:   "? " + strings.Repeat("k", 1<<20) + "\n: 1\n",
			"check the indentation, brac": "use:\n" + strings.Repeat("- *zz\n", 100_000) + "# &zz\n",
		} {
			w.Write(".sbx.yaml", policy)
			if got := cappedSbx(w, 128, "exec", "--", "touch", "ran").Refused(".sbx.yaml", want); len(got.Stderr) > 1000 {
				t.Errorf("the refusal %q is %d bytes long", want, len(got.Stderr))
			}
		}
		w.WantAbsent("ran")
	})
}

func TestLargeOrdinaryPolicyRuns(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write(".sbx.yaml", "commands:\n  block:\n"+numberedText("  - /^tool%[1]d (-C \\S+ )?push\\b.*--force/\n  - tool%[1]d reset --hard\n", 3000))
		cappedSbx(w, 160, "policy", "why", "run", "make test").StdoutHas("commands.default is allow")
		cappedSbx(w, 160, "exec", "--", "tool2999", "push", "--force").Refused("blocked", ".sbx.yaml:6001")
		w.Exec("true").OK().Quiet()
	})
}

func TestNestedPoliciesShareTheLimits(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		rules := "commands:\n  ask:\n" + numberedText("  - /"+costlyExpression+"/\n", 20)
		w.Write(".sbx.yaml", rules)
		w.Exec("true").OK()
		w.Write("a/.sbx.yaml", rules)
		cappedSbx(w.In("a"), 128, "exec", "--workspace", w.Project, "--", "true").Refused("a/.sbx.yaml", "limit of 50000")

		dir := ""
		for range 100 {
			dir += "d/"
			w.Write(dir+".sbx.yaml", "version: 1\n")
		}
		cappedSbx(w.In(dir), 128, "exec", "--workspace", w.Project, "--", "true").Refused("limit of 100 policy files")
	})
}

// An untrusted file's costly rules must not turn the user's block into a question.
func TestALineTooCostlyToMatchIsBlocked(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write(".sbx.yaml", "commands:\n  ask:\n"+numberedText(`  - /(\pL{1,30}){1,30}[%d#]/`+"\n", 20))
		w.Exec("touch", "short").OK()
		cappedSbx(w, 128, "exec", "-c", "touch ran # "+strings.Repeat(". ", 50_000)).Refused("blocked", "100 million steps", "put it in a script")
		w.WantAbsent("ran")
	})
}

func TestCostlyAgentRulesAreRefused(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		payload := fmt.Sprintf(`{"hook_event_name":"BeforeTool","tool_name":"run_shell_command","tool_input":{"command":"ls"},"cwd":%q}`, w.Project)
		hook := func() harness.Result { return cappedSbx(w.WithStdin(payload), 160, "hook", "gemini") }
		hook().OK()
		w.Write(".gemini/policies/a.toml", numberedText("[[rule]]\ndecision = 'deny'\ncommandRegex = '"+costlyExpression+"'\n", 3000))
		hook().Exits(2).StderrHas("a.toml", "limit of 50000")
		w.Write(".gemini/settings.json", `{"a": [`+strings.Repeat("0,", 2_000_000)+"]}")
		hook().Exits(2).StderrHas("settings.json", "limit of 250000 values")
	})
}

func TestImportingLargeSettings(t *testing.T) {
	w := harness.New(t)
	for last, settings := range map[string]string{
		"h84999.test": `{"network": {"allowedDomains": [` + numberedText(`"h%x.io",`, 85_000) + `"h84999.test"]}}`,
		"- a54999":    `{"command": {"deny": [` + numberedText(`"d%d",`, 55_000) + `], "allow": [` + numberedText(`"a%d",`, 55_000) + `]}}`,
		"- n31999":    `{"chat.tools.terminal.autoApprove": {` + numberedText(`"y%[1]d":true,"n%[1]d":false,`, 32_000) + `}}`,
		"- a/b":       `{"filesystem": {"denyWrite": [` + strings.Repeat(`"a",`, 120_000) + `], "allowRead": [` + strings.Repeat(`"a/b",`, 80_000) + `]}}`,
	} {
		w.Write("settings.json", settings)
		policy := cappedSbx(w, 400, "policy", "import", "settings.json").OK().Stdout
		if !strings.Contains(policy, last) {
			t.Errorf("the policy lacks %q", last)
		}
	}
	for want, settings := range map[string]string{
		"limit of 50000":     `{"chat.tools.terminal.autoApprove": {` + numberedText(`"/(\\pL{1,30}){1,30}%d/": false,`, 3000) + `}}`,
		"limit of 500 globs": `{"filesystem": {"denyRead": [` + numberedText(`"*/*%d",`, 3000) + `]}}`,
	} {
		w.Write("settings.json", settings)
		cappedSbx(w, 128, "policy", "import", "settings.json").Refused(want).StdoutIs("")
	}
}

const floodedLog = "~/.local/state/sbx/audit.jsonl"

func floodRecord(event, command string) string {
	return fmt.Sprintf(`{"version":1,"time":"2026-01-01T00:00:00Z","event":%q,"kind":"read","target":"/x","command":%q}`+"\n", event, command)
}

func TestLogIsNotHeldInMemory(t *testing.T) {
	w := harness.New(t)
	const records = 32_000 // of 4 KB, which makes 128 MB
	w.Write(floodedLog, strings.Repeat(floodRecord("denial", strings.Repeat("x", 4000)), records)+floodRecord("run", "the last"))
	cappedSbx(w, 112, "log", "--summary").OK().StdoutHas(fmt.Sprintf("runs: 1, denials: %d", records))
	cappedSbx(w, 112, "log", "--last", "1").OK().StdoutHas("the last").Lacks("xxx")
	w.Run(w.Command("sh", "-c", `ulimit -d 114688 && "$0" log | wc -l`, w.Binary)).OK().Quiet().StdoutIs(fmt.Sprintln(records + 1))
}

// The test writes each file's worth of flood itself, in place of hundreds of runs.
// Real runs then rotate the log.
func TestFloodsPushNoOtherRecordOutOfTheLog(t *testing.T) {
	for _, flood := range []string{"denial", "warning"} {
		w := harness.New(t)
		var first string
		for _, event := range []string{"grant", "approval", "elevation", "run", "denial", "observed", "warning"} {
			first += floodRecord(event, "the first")
		}
		w.Write(floodedLog, first)
		const rounds = 4
		for round := range rounds {
			line := floodRecord(flood, fmt.Sprint(round, strings.Repeat("x", 1000)))
			w.Write(floodedLog, w.Read(floodedLog)+strings.Repeat(line, 8<<20/len(line)+1))
			w.Exec("echo", "round").OK().Quiet()
		}
		var summary struct{ Events map[string]int }
		if err := json.Unmarshal([]byte(w.Sbx("log", "--summary", "--json", "--grep", "the first").OK().Quiet().Stdout), &summary); err != nil {
			t.Fatal(err)
		}
		for event, count := range summary.Events {
			if (count == 1) == (event == flood) {
				t.Errorf("after a flood of %ss, %d of the first %ss are left", flood, count, event)
			}
		}
		w.Sbx("log", "--summary", "--grep", "echo round").OK().StdoutHas(fmt.Sprintf("runs: %d,", rounds))
	}
}
