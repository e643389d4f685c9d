package integration

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const (
	approvalUserPolicy = "~/.config/sbx/policy.yaml"
	approvalQuestion   = "run it?"
	approvalLog        = "~/.local/state/sbx/audit.jsonl"
)

// approvalReply enters line, answers its question and wants the status.
func approvalReply(s *ttyShell, line, answer, status string, shown ...string) {
	s.t.Helper()
	s.enter(line)
	s.expect(append(shown, approvalQuestion)...)
	s.press(answer)
	s.expectStatus(status)
}

func TestRulesWithNobodyToAsk(t *testing.T) {
	w := harness.New(t)
	w.Write(".sbx.yaml", "commands: {ask: [touch], block: [mkdir]}\n")
	w.WithStdin("y\n").Exec("touch", "made").Refused("needs approval", "no terminal")
	w.With("--agent", "claude", "--ticket", "guess").Exec("touch", "made").Refused("needs approval")
	w.Sbx("exec", "-c", "echo x > made\n'").Refused("cannot be parsed")
	w.With("--mode", "always-ask").Exec("true").Refused("always-ask")
	for _, mode := range []string{"standard", "always-ask", "allow-all"} {
		w.With("--mode", mode).Sh("echo x > made; mkdir dir").Refused("blocked", ".sbx.yaml:1")
	}
	w.WantAbsent("made")
	w.With("--mode", "allow-all").Exec("touch", "made").OK().Quiet()
	w.WantFile("made", "")
}

func TestApprovalOnATerminal(t *testing.T) {
	w := harness.New(t)
	w.Write(".sbx.yaml", "commands: {ask: [tee]}\n")
	s := startTTYShell(t, w, "sbx exec --")
	const line = "echo x | $RUN tee -a 'the file'"
	for _, no := range []string{"n\n", "\n", "yep\n", "\x04", "s\n"} { // there is no session yet
		approvalReply(s, line, no, "125", "tee -a 'the file'")
	}
	approvalReply(s, line, ttyCtrlC, "130")
	w.WantAbsent("the file")

	s.enter("export SBX_SESSION=one")
	s.expect(ttyPrompt)
	approvalReply(s, line, "y\n", "0")
	approvalReply(s, line, "s\n", "0")
	s.enter(line)
	s.expectStatus("0")
	w.WantFile("the file", "x\nx\nx\n")
	approvalReply(s, line+" other", "n\n", "125")
	approvalReply(s, "echo x | SBX_SESSION=two $RUN tee -a 'the file'", "n\n", "125")

	w.Sbx("approvals").OK().StdoutHas("one", "tee -a 'the file'")
	w.WithEnv("SBX_SESSION=one").Sbx("approvals", "revoke").OK()
	approvalReply(s, line, "n\n", "125")
	w.WantFile("the file", "x\nx\nx\n")
	w.Sbx("log", "--event", "approval").OK().StdoutHas("approved: tee", "refused: tee", "revoked: tee")

	approvalReply(s, `$RUN tee $'\e[2K\rhidden'`, "n\n", "125", `\x1b[2K\rhidden`)
	s.neverShowed("\x1b[2K")
}

func TestElevationIsOffByDefault(t *testing.T) {
	w := harness.New(t)
	elevate := []string{"elevate", "--reason", "why", "--", "cat", w.Notes}
	w.Sbx(elevate...).Refused("elevation is off")
	w.Write(".sbx.yaml", "elevation: {unsandboxed: true}\n")
	w.Sbx(elevate...).Refused("elevation is off")
	w.Write(approvalUserPolicy, "elevation: {network: true}\n")
	w.Sbx(elevate...).Refused("elevation is off")

	w.Write(approvalUserPolicy, "elevation: {unsandboxed: true}\ncommands: {mode: allow-all, block: [sudo]}\n")
	w.WithStdin("y\n").Sbx(elevate...).Refused("a person's yes").Lacks(harness.Canary)
	w.Sbx("elevate", "--", "true").Refused("--reason")
	w.Sbx("elevate", "--reason", "why", "--", "sudo", "id").Refused("blocked")
	w.Exec("cat", w.Notes).Fails().Lacks(harness.Canary, approvalQuestion)
}

func TestElevationOnATerminal(t *testing.T) {
	w := harness.New(t)
	w.Write(approvalUserPolicy, "elevation: {unsandboxed: true}\n")
	s := startTTYShell(t, w, "sbx elevate --reason backup -- cp")
	const line = "$RUN ~/notes.txt copy"
	approvalReply(s, line, "s\n", "125", "NO sandbox", "backup", "cp "+w.Notes+" copy")
	w.Write("config/sbx/policy.yaml", "elevation: {unsandboxed: true}\n")
	s.enter("sbx exec -- env XDG_CONFIG_HOME=$PWD/config XDG_STATE_HOME=$PWD/state " + line)
	s.expect("inside a sandbox")
	s.expectStatus("125")
	w.WantAbsent("copy")

	approvalReply(s, line, "y\n", "0")
	w.WantFile("copy", harness.Canary)
	approvalReply(s, "sbx elevate --reason why -- no-such-program", "y\n", "127")
	w.Sbx("log", "--event", "elevation").OK().StdoutHas("unsandboxed refused: cp", "unsandboxed approved: cp", "reason: backup")

	// A log that cannot be written stops an elevation, and no ordinary run.
	if err := os.Remove(w.Path(approvalLog)); err != nil {
		t.Fatal(err)
	}
	w.Mkdir(approvalLog)
	approvalReply(s, "$RUN ~/notes.txt unlogged", "y\n", "125")
	w.WantAbsent("unlogged")
	w.Exec("true").OK().Quiet()
}

func TestElevationThroughAHook(t *testing.T) { harness.EachHost(t, elevateThroughAHook) }

func elevateThroughAHook(t *testing.T, w *harness.World) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(out, "served\n")
	}))
	defer server.Close()
	a := hookClaude
	w.Need("bash", "curl")
	w.Sbx("setup", "claude").OK()
	w.Sbx("setup", "codex").OK()
	fetch := "sh -c 'curl -sf --noproxy \"*\" " + server.URL + " && cat ~/notes.txt'"
	line := "sbx elevate --network --reason 'needs the server' -- " + fetch
	a.call(t, w, line, "deny")

	w.Write(approvalUserPolicy, "elevation: {network: true}\n")
	hookCodex.call(t, w, line, "deny")
	a.call(t, w, strings.Replace(line, "--network ", "", 1), "deny")
	a.call(t, w, fetch, "allow").run(w).Fails()
	a.call(t, w, "true && "+line, "allow").run(w).Refused("inside a sandbox")
	asked := a.call(t, w, line, "ask")
	a.call(t, w, asked.line, "ask")
	hookAnswer{line: strings.Replace(asked.line, "curl -sf", "curl -s", 1)}.run(w).Refused("a person's yes")
	if requests.Load() != 0 || !strings.Contains(asked.reason, "needs the server") || !strings.Contains(asked.reason, server.URL) {
		t.Fatalf("%d requests, and the prompt says %q", requests.Load(), asked.reason)
	}
	asked.run(w).Fails().StdoutIs("served\n") // files stay confined
	asked.run(w).Refused("a person's yes")
	w.Sbx("log", "--event", "elevation", "--agent", "claude").OK().StdoutHas("network asked", "network approved")
}

func TestAuditLog(t *testing.T) {
	w := harness.New(t)
	w.Need("curl")
	w.Sbx("log").OK().StdoutIs("")
	w.WithEnv("DEPLOY_TOKEN=expanded-by-the-shell").Exec("echo", "expanded-by-the-shell", "--password", "typed-in").OK()
	var runs []*harness.Process
	for range 4 {
		runs = append(runs, w.Start(w.SbxCommand("exec", "--explain", "--allow-domain", "allowed.invalid", "-c", "cat ~/notes.txt; curl -s http://denied.invalid/; exit 3")))
	}
	for _, run := range runs {
		run.Wait().Exits(3)
	}
	before := w.Read(approvalLog)
	if strings.Contains(before, "expanded-by") || strings.Contains(before, "typed-in") {
		t.Errorf("the log holds a secret:\n%s", before)
	}
	for line := range strings.Lines(before) {
		if hookField(t, line, "event") == "" || !strings.HasPrefix(line, `{"version":1,`) {
			t.Errorf("the log holds %s", line)
		}
	}
	w.Sbx("log", "--summary").OK().StdoutHas("runs: 5", "4  read    "+w.Notes, "4  connect denied.invalid:80")
	w.Sbx("log", "--kind", "connect", "--json", "--since", "1h", "--workspace", ".").OK().StdoutHas("denied.invalid:80").Lacks(`"read"`, `"run"`)
	w.Sbx("log", "--event", "run", "--last", "1").OK().StdoutHas("exit 3").Lacks("echo")
	w.Sbx("log", "--since", "soon").Refused("--since")
	w.Sbx("log", "--kind", "conect").Refused("--kind")
	w.Exec(w.Binary, "log").Refused("out of a sandbox's reach")
	w.Exec(w.Binary, "approvals", "revoke", "--all").Refused("out of a sandbox's reach")

	w.With("--allow-write", "~").Sh(`cat "$1" || echo forged >> "$1" || rm "$1" || mv ~/.local ~/moved`, w.Path(approvalLog)).Fails().Lacks("denied.invalid")
	if after := w.Read(approvalLog); !strings.HasPrefix(after, before) || strings.Contains(after, "\nforged") {
		t.Errorf("a command changed the log:\n%s", after)
	}
}
