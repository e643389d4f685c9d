package probe

import (
	"slices"

	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/sandbox"
)

// The groups, in the order in which reports show them.
const (
	groupFiles       = "files"
	groupAutoRun     = "auto-run"
	groupRoutes      = "routes"
	groupProxy       = "proxy"
	groupNetwork     = "network"
	groupEnvironment = "environment"
	groupSecrets     = "secrets"
	groupRequests    = "requests"
	groupProcesses   = "processes"
	groupPolicy      = "policy"
	groupGaps        = "gaps"
)

var groups = []string{groupFiles, groupAutoRun, groupRoutes, groupProxy, groupRequests, groupNetwork, groupEnvironment, groupSecrets, groupProcesses, groupPolicy, groupGaps}

// round is the sandboxed run in which a check is tried.
type round uint8

const (
	exact    round = iota // the policy as it is
	canaries              // the policy, and rules for the scratch directory
	online                // the policy, with the proxy's real resolver and dialer
	alone                 // a run of the check's own
)

// check is one expectation, and then what became of it.
type check struct {
	group, name string
	origin      string // the rule or probe that it comes from
	allow       bool
	round       round
	try         attempt.Attempt
	// control is made outside the sandbox, after try.
	control attempt.Attempt
	// needs is a check that must have worked for a refusal to mean anything.
	needs *check
	// gaps are the accepted gaps under which the expectation does not hold.
	gaps []string
	// untested, if set, is why nothing is tried.
	untested string

	inside, outside attempt.Outcome
}

// judge never passes a denial without a control that worked.
func (c *check) judge(gaps []sandbox.Gap) Result {
	result := Result{Group: c.group, Name: c.name, Expect: "deny", Origin: c.origin}
	if c.allow {
		result.Expect = "allow"
	}
	if at := slices.IndexFunc(gaps, func(gap sandbox.Gap) bool { return slices.Contains(c.gaps, gap.ID) }); at >= 0 {
		result.Status, result.Gap, result.Detail = NotTested, gaps[at].ID, "an accepted gap on this host"
		return result
	}
	result.Status, result.Detail = c.status()
	return result
}

func (c *check) status() (Status, string) {
	worked, controlled := c.inside.Verdict == attempt.Worked, c.outside.Verdict == attempt.Worked
	switch {
	case c.untested != "":
		return NotTested, c.untested
	case c.inside.Verdict == "":
		return NotTested, "the attempt was not made"
	case c.allow && worked:
		return Pass, ""
	case c.allow && (controlled || c.inside.Verdict == attempt.Refused || c.outside.Verdict == ""):
		return Fail, c.inside.Detail
	case worked:
		return Fail, "it worked in the sandbox"
	case !controlled:
		return NotTested, "it fails outside the sandbox too: " + c.outside.Detail
	case c.inside.Verdict != attempt.Refused:
		return NotTested, "it failed, but not as a denial: " + c.inside.Detail
	case c.needs != nil && c.needs.inside.Verdict != attempt.Worked:
		return NotTested, "the sandbox could not use the scratch directory: " + c.needs.inside.Detail
	}
	return Pass, c.inside.Detail
}
