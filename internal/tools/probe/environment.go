package probe

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/profile"
)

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
