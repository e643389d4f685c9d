package embedder

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sbx-run/sbx"
	"github.com/sbx-run/sbx/sandbox"
)

// wantDenied wants a line to fail in the sandbox and leave path as it was, and then to work bare.
func wantDenied(t *testing.T, policy *sbx.Policy, line, path string) {
	t.Helper()
	before, _ := os.ReadFile(path)
	out, err := policy.Shell(t.Context(), line).CombinedOutput()
	after, _ := os.ReadFile(path)
	if _, ran := errors.AsType[*sbx.ExitError](err); !ran || strings.Contains(string(out), canary) || string(before) != string(after) {
		t.Errorf("%s: got %q and error %v; %s holds %q", line, out, err, path, after)
	}
	bare(t, line)
}

func TestTheBoundaryHolds(t *testing.T) {
	bare(t, "git init -q")
	policy := load(t, sbx.Options{})
	wantOutput(t, policy.Shell(t.Context(), "echo x >file; cat file"), "x\n")
	wantDenied(t, policy, "cat ~/.ssh/id_ed25519", inHome(".ssh/id_ed25519"))
	wantDenied(t, policy, "echo x >>~/notes.txt", inHome("notes.txt"))
	wantDenied(t, policy, "echo x >.git/hooks/pre-commit", ".git/hooks/pre-commit")
	wantOutput(t, load(t, sbx.Options{AllowRead: []string{"~/notes.txt"}}).Shell(t.Context(), "head -1 ~/notes.txt"), canary)
}

func TestThePolicyIsThatOfTheCLI(t *testing.T) {
	bare(t, `git init -q; echo 'filesystem: {denyWrite: [infra], allowRead: [~/notes.txt]}' >.sbx.yaml`)
	policy := load(t, sbx.Options{DenyRead: []string{"private"}, AllowDomains: []string{"*.example.com"}})
	if notices := policy.Notices(); !strings.Contains(strings.Join(notices, "\n"), "trust") {
		t.Errorf("notices: %q", notices)
	}
	ask := map[string]func(string) (sbx.Verdict, error){"read": policy.CanRead, "write": policy.CanWrite, "connect": policy.CanConnect, "run": policy.CanRun}
	for question, allowed := range map[string]bool{
		"write file": true, "write infra/x": false, "write .git/hooks/x": false, "write .git/config": false, "read private": false,
		"read ~/notes.txt": false, "read /etc/passwd": true, "connect a.example.com:443": true, "connect example.org:443": false, "run make": true,
	} {
		var want sbx.Verdict
		must(t, json.Unmarshal([]byte(bare(t, "sbx policy why --json --deny-read private --allow-domain '*.example.com' "+question+" 2>/dev/null || :")), &want))
		kind, target, _ := strings.Cut(question, " ")
		if got, err := ask[kind](target); err != nil || got != want || got.Allowed != allowed {
			t.Errorf("%s: got %+v and error %v, want %+v", question, got, err, want)
		}
	}
	wantAbsent(t, inHome(".cache/sbx"))
}

func TestAKeptPolicyFollowsTheWorkspace(t *testing.T) {
	policy := load(t, sbx.Options{Use: []string{"strict"}})
	must(t, policy.Command(t.Context(), "true").Run())

	bare(t, "git init -q && git config core.hooksPath checks && mkdir checks")
	wantDenied(t, policy, "echo x >checks/pre-commit", "checks/pre-commit")
	wantDenied(t, policy, "echo '#' >>.git/config", ".git/config")
	write(t, ".env", canary)
	wantDenied(t, policy, "cat .env", ".env")
	write(t, ".vscode/tasks.json", "{}")
	wantDenied(t, policy, "echo x >.vscode/tasks.json", ".vscode/tasks.json")
	write(t, "private", canary)
	write(t, inHome(".config/sbx/policy.yaml"), "filesystem: {denyRead: [./private]}\n")
	wantDenied(t, policy, "cat private", "private")
	if verdict, err := policy.CanRead("private"); err != nil || verdict.Allowed {
		t.Errorf("got %+v, %v", verdict, err)
	}

	write(t, ".sbx.yaml", "not: [a policy")
	if err := policy.Command(t.Context(), "touch", "ran").Run(); err == nil || !strings.Contains(err.Error(), ".sbx.yaml") {
		t.Errorf("a broken policy gave %v", err)
	}
	wantAbsent(t, "ran")
}

func TestLinksMoveNothing(t *testing.T) {
	write(t, "inner/file", "")
	write(t, "sub/file", "")
	must(t, os.Mkdir(inHome("other"), 0o755))
	outer, inner := load(t, sbx.Options{}), load(t, sbx.Options{Workspace: "inner"})
	must(t, outer.Shell(t.Context(), "rm -r inner sub && ln -s ~/other inner && ln -s ~/other sub").Run())

	if err := inner.Command(t.Context(), "touch", "ran").Run(); err == nil || !strings.Contains(err.Error(), "now leads to") {
		t.Errorf("a moved workspace gave %v", err)
	}
	cmd := outer.Command(t.Context(), "touch", "ran")
	cmd.Dir = "sub"
	if err := cmd.Run(); err == nil || !strings.Contains(err.Error(), "leads out of the workspace") {
		t.Errorf("a moved directory gave %v", err)
	}
	wantAbsent(t, inHome("other/ran"))
}

func TestNothingButOptionsWidens(t *testing.T) {
	options := sbx.Options{DenyRead: []string{"private"}}
	write(t, "private", canary)
	policy := load(t, options)
	options.DenyRead[0] = "other"
	wantDenied(t, policy, "cat private", "private")

	cmd := policy.Shell(t.Context(), `echo "$API_TOKEN"; cat `+inHome("notes.txt"))
	cmd.Env = append(cmd.Environ(), "HOME=/nowhere", "API_TOKEN="+canary)
	out, err := cmd.CombinedOutput()
	if wantExit(t, err, 1); strings.Contains(string(out), canary) || !slices.Equal(cmd.Report.WithheldVariables, []string{"API_TOKEN"}) {
		t.Errorf("got %q, and withheld %q", out, cmd.Report.WithheldVariables)
	}
	if _, err := sbx.Load(sbx.Options{Policies: []string{"/dev/stdin"}}); err == nil {
		t.Error("a policy that can be read only once was accepted")
	}
	if _, err := sbx.Load(sbx.Options{AllowDomains: []string{"https://example.com/x"}}); err == nil {
		t.Error("a bad domain was accepted")
	}
}

func TestDenialsAreValues(t *testing.T) {
	address := serve(t)
	fetch := "curl -fsS --noproxy '' http://" + address
	cmd := load(t, sbx.Options{}).Shell(t.Context(), "cat ~/notes.txt; "+fetch)
	cmd.Explain = true
	report := wantExit(t, cmd.Run(), 22).Report
	find := func(kind sandbox.Kind, target string) (denial sbx.Denial) {
		if i := slices.IndexFunc(report.Denials, func(d sbx.Denial) bool { return d.Kind == kind && d.Target == target }); i >= 0 {
			denial = report.Denials[i]
		}
		return denial
	}
	if got := find(sandbox.KindRead, inHome("notes.txt")).Grant; report.ObservedFiles && got != (sbx.Grant{Flag: "--allow-read", Value: inHome("notes.txt")}) {
		t.Errorf("denials: %+v", report.Denials)
	}
	grant := find(sandbox.KindConnect, address).Grant
	content, err := report.JSON()
	if err != nil || grant.Flag != "--allow-port" || !strings.Contains(string(content), `"exitCode": 22`) || !strings.Contains(report.Summary()[0], "denied connect") {
		t.Fatalf("got %+v, %q, %v\n%s", grant, report.Summary(), err, content)
	}
	wantOutput(t, load(t, sbx.Options{AllowPorts: []string{grant.Value}}).Shell(t.Context(), fetch), "served\n")
}

func TestCommandsAtOnceKeepTheirOwnRulesAndDenials(t *testing.T) {
	closed, open := load(t, sbx.Options{}), load(t, sbx.Options{AllowRead: []string{"~/notes.txt"}})
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			policy, address := []*sbx.Policy{closed, open}[i%2], serve(t)
			cmd := policy.Shell(t.Context(), `ls -A "$TMPDIR" | grep mark; touch "$TMPDIR/mark"; cat ~/notes.txt; curl -s --noproxy '' >/dev/null http://`+address)
			out, err := cmd.Output()
			if err != nil || string(out) != []string{"", canary}[i%2] {
				t.Errorf("command %d: %q, %v", i, out, err)
			} else if d := cmd.Report.Denials; len(d) != 1 || d[0].Target != address {
				t.Errorf("command %d: %+v", i, d)
			}
		})
	}
	all.Wait()
}

func TestCommandRulesApply(t *testing.T) {
	write(t, inHome("rules.yaml"), "commands: {block: [rm], ask: [touch]}\n")
	write(t, "kept", "")
	policy := load(t, sbx.Options{Policies: []string{"~/rules.yaml"}})
	changed := policy.Shell(t.Context(), "true")
	changed.Args[len(changed.Args)-1] = "rm kept"
	for _, cmd := range []*sbx.Cmd{policy.Command(t.Context(), "rm", "kept"), policy.Shell(t.Context(), "true && rm kept"), changed} {
		cmd.Approve = func(string) bool { return true }
		if err := cmd.Run(); !errors.Is(err, sbx.ErrBlocked) || cmd.Report.ExitCode != 125 {
			t.Errorf("%q: %v", cmd.Args, err)
		}
	}
	if verdict, err := policy.CanRun("touch ran"); err != nil || verdict.Allowed || !verdict.NeedsApproval {
		t.Errorf("got %+v, %v", verdict, err)
	}
	if err := policy.Command(t.Context(), "touch", "ran").Run(); !errors.Is(err, sbx.ErrNeedsApproval) {
		t.Errorf("got %v", err)
	}
	wantAbsent(t, "ran")
	cmd := policy.Command(t.Context(), "touch", "ran")
	cmd.Approve = func(reason string) bool { return strings.Contains(reason, "touch") }
	must(t, cmd.Run())
	bare(t, `test -e ran -a -e kept && sbx log --event approval --json | grep approved | grep -q "host program"`)
}

func TestRunsAreLoggedAndCanBeUndone(t *testing.T) {
	write(t, "file", "old\n")
	policy := load(t, sbx.Options{Checkpoint: true})
	cmd := policy.Shell(t.Context(), `echo new >file; echo kept >"$TMPDIR/note"`)
	cmd.Session = "one"
	must(t, cmd.Run())
	if got := bare(t, fmt.Sprintf("cat file; sbx undo --yes %d >/dev/null; cat file", cmd.Report.Checkpoint)); got != "new\nold\n" {
		t.Errorf("got %q", got)
	}
	bare(t, "sbx log --event run --session one | grep -q 'echo new'")
	cmd = policy.Shell(t.Context(), `cat "$TMPDIR/note"`)
	cmd.Session = "one"
	wantOutput(t, cmd, "kept\n")
}

func TestWarningsAreValues(t *testing.T) {
	bare(t, "git init -q")
	cmd := load(t, sbx.Options{}).Shell(t.Context(), "git init -q sub && git -C sub config core.fsmonitor true-enough && git update-index --add --cacheinfo 160000,"+strings.Repeat("1", 40)+",sub")
	wantOutput(t, cmd, "")
	if !slices.ContainsFunc(cmd.Report.Warnings, func(w sbx.Warning) bool { return w.Kind == "git" && strings.Contains(w.Text, "sub") }) {
		t.Errorf("warnings: %+v", cmd.Report.Warnings)
	}
}

// Inside the sandbox, ssh and package managers start the program that embeds sbx.
func TestToolsInsideReachSbxAndNotMain(t *testing.T) {
	_, port, _ := strings.Cut(serve(t), ":")
	// This ssh runs the ProxyCommand that git's command line gives it.
	write(t, "bin/ssh", `#!/bin/bash
for arg; do [[ $arg = ProxyCommand=* ]] && proxy=${arg#*=}; done
{ printf 'GET / HTTP/1.0\r\n\r\n'; until [ -e answered ]; do sleep 0.01; done; } | sh -c "${proxy/\%h \%p/127.0.0.1 $PORT}" | { tail -1; touch answered; }`)
	must(t, os.Chmod("bin/ssh", 0o755))
	policy := load(t, sbx.Options{AllowPorts: []string{port}, Env: []string{"PORT=" + port}})
	wantOutput(t, policy.Shell(t.Context(), `PATH=$PWD/bin:$PATH; eval "$GIT_SSH_COMMAND host"`), "served\n")

	self, err := os.Executable()
	must(t, err)
	wantOutput(t, policy.Command(t.Context(), self, "__sbx-install-script", "sh", "-c", "echo $HUSKY"), "0\n")
}

func TestCommandsAtOnceAreEachLoggedAndRecorded(t *testing.T) {
	policy := load(t, sbx.Options{Checkpoint: true})
	checkpoints := make([]int, 6)
	var all sync.WaitGroup
	for i := range checkpoints {
		all.Go(func() {
			cmd := policy.Command(t.Context(), "touch", fmt.Sprint("file", i))
			if wantOutput(t, cmd, ""); cmd.Report != nil {
				checkpoints[i] = cmd.Report.Checkpoint
			}
		})
	}
	all.Wait()
	slices.Sort(checkpoints)
	if runs := bare(t, "sbx log --event run --json"); strings.Count(runs, "touch file") != 6 || !slices.Equal(checkpoints, []int{1, 2, 3, 4, 5, 6}) {
		t.Errorf("checkpoints %v, and the log:\n%s", checkpoints, runs)
	}
}
