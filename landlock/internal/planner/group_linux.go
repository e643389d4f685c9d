package planner

import (
	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/plan"
)

// planGroup lets the command signal, and connect to, the commands of its group.
// To Landlock those are as foreign as the host's processes, so the supervisor
// does both for it, and the command's own domain stays closed.
func (p *planner) planGroup() {
	if p.Plan.Namespaced && !p.Profile.Network.Unrestricted {
		p.ScopeAbstract = false // the network namespace holds only the group's
	}
	if !p.Plan.Supervised {
		p.ScopeSignals = false // as does the PID namespace
		return
	}
	s := &p.Plan.Supervision
	s.Keeper, s.SignalsScoped, p.SupervisorUnscoped = p.Keeper, p.ScopeSignals, true
	p.Grants = append(p.Grants, plan.Grant{Path: "/", Supervisor: plan.Connect})
	if p.ScopeSignals {
		p.Plan.Filter |= filter.Kills
	}
}
