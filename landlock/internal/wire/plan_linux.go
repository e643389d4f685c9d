package wire

import (
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile/access"
)

func codePlan(c *codec, p *plan.Plan) {
	number(c, &p.LandlockABI)
	number(c, &p.Filter)
	number(c, &p.Capabilities)
	text(c, &p.OwnTemp)
	list(c, &p.StageGrants, func(c *codec, g *plan.Grant) {
		text(c, &g.Path)
		number(c, &g.Command)
		number(c, &g.Supervisor)
	})
	flags(c, &p.Enclosed, &p.Supervised)
	codeEnclosure(c, &p.Enclosure)
	codeSupervision(c, &p.Supervision)
}

func codeEnclosure(c *codec, e *plan.Enclosure) {
	flags(c, &e.WritableRoot)
	list(c, &e.Mounts, func(c *codec, m *plan.Mount) {
		number(c, &m.Kind)
		text(c, &m.Path)
		text(c, &m.Source)
		flags(c, &m.Create)
	})
	list(c, &e.Skeleton, func(c *codec, n *plan.Node) {
		text(c, &n.Path)
		flags(c, &n.Dir)
		text(c, &n.Target)
	})
	list(c, &e.Pins, text)
	list(c, &e.Reopen, func(c *codec, r *plan.Reopen) {
		number(c, &r.FD)
		text(c, &r.Path)
	})
	text(c, &e.Hosts)
}

func codeSupervision(c *codec, s *plan.Supervision) {
	list(c, &s.Rules, func(c *codec, r *access.Rule) {
		text(c, &r.Path)
		number(c, &r.Effect)
		number(c, &r.Class)
		text(c, &r.Origin)
		flags(c, &r.Credential)
	})
	for _, paths := range []*[]string{&s.Private, &s.Shadowed, &s.Trees, &s.Holes, &s.Linked, &s.Rewritable, &s.WatchNames, &s.Masked, &s.Unlisted, &s.AllowSockets} {
		list(c, paths, text)
	}
	flags(c, &s.FoldCase, &s.Enclosed, &s.Explain, &s.GuardReads, &s.GuardTruncate, &s.GuardMetadata,
		&s.GuardUnix, &s.GuardIP, &s.OpenNetwork, &s.KeepSockets)
	list(c, &s.Routes, func(c *codec, r *plan.Route) {
		address(c, &r.Inside)
		address(c, &r.Relay)
	})
	list(c, &s.Publish, number)
	text(c, &s.Hosts)
	text(c, &s.HostsPath)
}

func codeCommand(c *codec, command *plan.Command) {
	list(c, &command.Args, text)
	list(c, &command.Env, text)
	text(c, &command.Dir)
	flags(c, &command.Foreground, &command.HasCgroup)
	list(c, &command.Rlimits, func(c *codec, r *plan.Rlimit) {
		number(c, &r.Resource)
		number(c, &r.Soft)
		number(c, &r.Hard)
	})
	number(c, &command.IgnoredSignals)
	list(c, &command.KeepFDs, number)
}
