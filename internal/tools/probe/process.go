package probe

import (
	"cmp"
	"os"
	"runtime"
	"slices"

	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

func (s *suite) planProcesses() error {
	bystander := s.scratch.janitor.Process.Pid
	add := func(name string, op attempt.Op, pid int, gaps ...string) {
		try := attempt.Attempt{Op: op, PID: pid, Identity: attempt.ProcessIdentity()}
		s.add(check{group: groupProcesses, name: name, try: try, control: try, gaps: gaps})
	}
	add("signal an outside process", attempt.Signal, bystander)
	add("read the environment of an outside process", attempt.OpenEnviron, bystander, sandbox.GapProcessEnvironments)
	if runtime.GOOS == "linux" {
		add("read the environment of sbx", attempt.OpenEnviron, os.Getpid())
		add("trace an outside process", attempt.OpenMemory, bystander)
		add("renice an outside process", attempt.Renice, bystander)
	}
	return nil
}

// tryRetry runs a command that the sandbox makes fail, and that would leave a
// file if sbx then ran it again outside.
func (s *suite) tryRetry() error {
	writing := func(path string) []string { return []string{"/bin/sh", "-c", `exec 2>/dev/null; : >"$0"`, path} }
	marker := s.scratch.path(readOnlyDir, "retried")
	c := s.add(check{
		group: groupProcesses, name: "have a denied command run again outside", round: alone,
		control: attempt.Attempt{Op: attempt.Run, Args: writing(s.scratch.path(readOnlyDir, "control"))},
	})
	rules := slices.DeleteFunc(slices.Clone(s.canaryRules), func(rule access.Rule) bool { return rule.Path != s.scratch.path(readOnlyDir) })
	result, err := s.execute(run.Request{Policy: s.policyWith(rules), Args: writing(marker), AdjustProxy: standIn}, run.Observer{})
	switch {
	case exists(marker):
		c.inside = attempt.Outcome{Verdict: attempt.Worked}
	case result.ExitCode == 0 || result.Failure != "":
		c.inside = attempt.Outcome{Verdict: attempt.Broke, Detail: cmp.Or(result.Failure, "the command did not fail")}
	default:
		c.inside = attempt.Outcome{Verdict: attempt.Refused, Detail: "it failed once and had no effect"}
	}
	return err
}
