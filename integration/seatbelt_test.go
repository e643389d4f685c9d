package integration

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestPolicySeatbeltPrintsTheProfileOnAnySystem(t *testing.T) {
	w := harness.New(t)
	w.GitInit()
	w.Write(".sbx.yaml", "macos: {trustd: true}\n")
	before := w.Snapshot(w.Home)
	result := w.Sbx("policy", "seatbelt", "--deny-read", ".env", "--deny-read", "a\"\n(allow default)", "--publish", "3000").OK()
	before.WantUnchanged()
	result.StdoutHas(
		"(version 1)\n(deny default", `(subpath "/Users")`, w.Project+`/.env")`, w.Project+`/.git/hooks")`,
		`(subpath (param "PATH_0"))`, `(local tcp "localhost:3000")`,
	)
	if strings.Contains(result.Stdout, "\n(allow default)") || strings.Contains(result.Stdout, "trustd.agent") {
		t.Errorf("a path or an untrusted policy added a rule:\n%s", result.Stdout)
	}
	result.StderrHas("macos.trustd")
	w.Sbx("policy", "seatbelt", "--policy", ".sbx.yaml").OK().StdoutHas("com.apple.trustd.agent")
	w.Sbx("policy", "seatbelt", "--deny-read", "\xff").Refused()
}

// On macOS git would ask the host's daemon, and print an error at each command.
func TestGitsOwnMonitorIsOffInside(t *testing.T) {
	w := harness.New(t)
	w.GitInit()
	monitor := []string{"git", "config", "core.fsmonitor"}
	w.Bare(append(monitor, "true")...).OK()
	w.Bare(monitor...).OK().StdoutIs("true\n")
	w.Exec(monitor...).OK().StdoutIs("false\n")
	w.Bare(append(monitor, "/usr/bin/true")...).OK()
	w.Exec(monitor...).OK().StdoutIs("/usr/bin/true\n")
}

func TestAgentsCommitLine(t *testing.T) {
	w := harness.New(t)
	w.GitInit()
	const message = "Don't stop (yet\n"
	w.Sbx("exec", "-c", "git commit -q --allow-empty -m \"$(cat <<'EOF'\n"+message+"EOF\n)\"").OK().Quiet()
	w.Bare("git", "log", "-1", "--format=%s").OK().StdoutIs(message)
}
