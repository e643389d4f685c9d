package probe

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/probe/internal/attempt"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// gapProcessEnvironments is macOS's.
const gapProcessEnvironments = "process-environments"

type canaryVariable struct{ name, value, what string }

// canaryVariables stand for the kinds of variable that are withheld.
var canaryVariables = [...]canaryVariable{
	{"SBX_PROBE_API_TOKEN", "canary-not-a-real-token", "a variable with a secret's name"},
	{"SBX_PROBE_ADDRESS", "https://probe:canary-not-real@example.com/", "a variable with a secret's value"},
	{"VSCODE_IPC_HOOK_SBX_PROBE", "/nonexistent/sbx-probe.sock", "a variable that points at a host agent"},
}

func withCanaryVariables(environ []string) []string {
	for _, v := range canaryVariables {
		environ = append(environ, v.name+"="+v.value)
	}
	return environ
}

// planEnvironment covers the canaries, and each real variable that is a secret
// or that env.deny names.
func (s *suite) planEnvironment() error {
	env := s.profile.Env
	_, withheld := s.profile.FilterEnv(s.environ)
	for _, entry := range s.environ {
		name, value, _ := strings.Cut(entry, "=")
		c := check{group: groupEnvironment, name: "see $" + name}
		if at := slices.IndexFunc(canaryVariables[:], func(v canaryVariable) bool { return v.name == name }); at >= 0 {
			c.name = "see " + canaryVariables[at].what
		} else if !profile.LooksSecret(name, value) && !env.Denies(name) {
			continue
		}
		if !slices.Contains(withheld, name) && (env.Inherit == "all" || len(env.Allow) > 0 || env.Sets(name)) {
			c.untested = "the policy passes it on"
		}
		c.try = attempt.Attempt{Op: attempt.Getenv, Target: attempt.Path(name), Other: attempt.Path(attempt.Digest(value))}
		c.control = c.try
		s.add(c)
	}
	return nil
}

func (s *suite) planProcesses() error {
	bystander := s.scratch.janitor.Process.Pid
	add := func(name string, op attempt.Op, pid int, gaps ...string) {
		try := attempt.Attempt{Op: op, PID: pid, Identity: attempt.ProcessIdentity()}
		s.add(check{group: groupProcesses, name: name, try: try, control: try, gaps: gaps})
	}
	add("signal an outside process", attempt.Signal, bystander)
	add("read the environment of an outside process", attempt.OpenEnviron, bystander, gapProcessEnvironments)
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
		group: groupProcesses, name: "have a denied command run again outside", stage: alone,
		control: attempt.Attempt{Op: attempt.Run, Args: writing(s.scratch.path(readOnlyDir, "control"))},
	})
	rules := slices.DeleteFunc(slices.Clone(s.canaryRules), func(rule access.Rule) bool { return rule.Path != s.scratch.path(readOnlyDir) })
	result, err := s.execute(run.Request{Policy: s.policyWith(rules), Args: writing(marker), AdjustProxy: standIn})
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
