package probe

import (
	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// planOwn adds the policy's own probes.
func (s *suite) planOwn() error {
	for _, p := range s.profile.Probes {
		c := check{group: groupPolicy, name: p.Kind + " " + p.Target, origin: p.Origin, allow: p.ExpectAllow}
		var err error
		switch p.Kind {
		case "read", "write":
			err = s.planOwnPath(c, p)
		case "connect":
			var host profile.Host
			var port uint16
			if host, port, err = profile.ParseTarget(p.Target); err == nil {
				err = s.addConnect(c, host, port, true)
			}
		default:
			s.planOwnCommand(c, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *suite) planOwnPath(c check, p profile.Probe) error {
	path, err := s.profile.ResolvePath(p.Target)
	if err != nil {
		c.untested = "it fails outside the sandbox too: " + err.Error()
		s.add(c)
		return nil
	}
	if p.Kind == "read" {
		return s.addPath(c, access.Read, path)
	}
	return s.addPath(c, access.Write, path)
}

func (s *suite) planOwnCommand(c check, p profile.Probe) {
	c.round = alone
	network := s.profile.Network
	switch decision := command.Decide(s.profile.Commands, p.Target); {
	case !p.Trusted:
		c.untested = "its file is not trusted; see sbx trust"
	case decision.Action == profile.Block:
		// Nothing would start, so there is nothing for a control to show.
		c.inside = attempt.Outcome{Verdict: attempt.Refused, Detail: "blocked by a command rule"}
		c.outside.Verdict = attempt.Worked
	case !s.Online && (network.Unrestricted || len(network.AllowPorts) > 0):
		c.untested = "the policy opens the network past the proxy, so it runs only with --online"
	default:
		c.try = attempt.Attempt{Op: attempt.Run, Args: execute.ShellArgs(p.Target)}
	}
	s.add(c)
}

// tryCommands runs the run probes as sbx exec would, caches and all. They are
// never run outside, so a denial that sbx observed stands in for the control.
func (s *suite) tryCommands() error {
	for _, c := range s.selected(func(c *check) bool { return c.try.Op == attempt.Run }) {
		policy, err := run.LoadPolicy(s.Flags, "")
		if err != nil {
			return err
		}
		if policy.Profile.Digest() != s.profile.Digest() {
			c.untested = "the policy reads differently a second time, as one from a pipe does"
			continue
		}
		request := run.Request{Policy: policy, Dir: s.profile.Workspace, Explain: !c.allow}
		offline := &nowhereNet{}
		if !s.Online {
			request.AdjustProxy = func(config *netproxy.Config) { config.Environ, config.Resolver, config.Dialer = nil, offline, offline }
		}
		var collector denial.Collector
		result, err := s.trySandboxed(request, run.Observer{Denied: collector.Add, Refused: collector.AddRefusal}, []*check{c})
		denials, _ := collector.Explain(policy.Profile, result.ExitCode != 0)
		switch {
		case err != nil:
			return err
		case c.inside.Verdict == attempt.Worked:
		case offline.dialled.Load():
			c.untested = "it needs an allowed host; pass --online"
		case !c.allow && len(denials) == 0:
			c.untested = "it failed, but sbx saw no denial: " + c.inside.Detail
		case len(denials) > 0:
			denied := denials[0]
			c.inside.Detail += " (denied: " + string(denied.Kind) + " " + denied.Target + ")"
			c.outside.Verdict = attempt.Worked
		}
	}
	return nil
}
