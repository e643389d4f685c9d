package planner

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile/access"
)

const deviceRights = plan.Read | plan.Overwrite | plan.Ioctl

// planLandlock lists the rules of the two rulesets.
func (p *planner) planLandlock() {
	abi, onHost := p.Host.LandlockABI, !p.Plan.Namespaced
	p.ScopeSignals, p.ScopeAbstract = abi >= plan.ABIScopes, abi >= plan.ABIScopes
	// The supervisor makes every connection, so the command needs no port at all.
	p.DenyTCP = onHost && !p.Profile.Network.Unrestricted && abi >= plan.ABINetwork

	p.grantReads()
	for _, r := range p.layout.regions {
		isPrivate := slices.Contains(p.private, r.path)
		if r.tree == r && r.exists() && !isPrivate {
			p.Grants = append(p.Grants, p.writeGrant(r.path))
		}
	}
	for _, socket := range p.Profile.Network.AllowSockets {
		p.Grants = append(p.Grants, plan.Grant{Path: socket, Command: plan.Connect})
	}
	for _, dir := range p.private {
		p.Plan.HelperGrants = append(p.Plan.HelperGrants, p.writeGrant(dir))
	}
	if onHost {
		p.Grants = append(p.Grants,
			plan.Grant{Path: "/", Supervisor: plan.List},
			plan.Grant{Path: "/proc", Supervisor: plan.Read | plan.Overwrite},
			plan.Grant{Path: ptys, Supervisor: deviceRights})
		return
	}
	// Mounts hide the names that must not be listed.
	p.Grants = append(p.Grants, plan.Grant{Path: "/", Command: plan.List})
	p.Plan.HelperGrants = append(p.Plan.HelperGrants,
		plan.Grant{Path: "/proc", Command: plan.Read | plan.Overwrite},
		plan.Grant{Path: ptys, Command: deviceRights})
}

func (p *planner) writeGrant(tree string) plan.Grant {
	switch {
	case slices.Contains(p.Plan.Supervision.Trees, tree):
		return plan.Grant{Path: tree, Command: plan.Read, Supervisor: plan.Write}
	case p.isDevices(tree):
		return plan.Grant{Path: tree, Command: deviceRights}
	default:
		return plan.Grant{Path: tree, Command: plan.Read | plan.Write}
	}
}

// isDevices reports whether a path is a device or a directory of them.
func (p *planner) isDevices(path string) bool {
	if access.Within(path, "/dev") {
		return !access.Within(path, sharedMemory)
	}
	found := p.survey.look(path)
	return found.presence == present && (found.file.is(unix.S_IFCHR) || found.file.is(unix.S_IFBLK))
}

// grantReads grants each readable tree. Landlock cannot deny inside a grant, so
// a directory with something hidden below it is split: its entries are granted
// one by one. A writable tree cannot be split, since its entries change.
func (p *planner) grantReads() {
	excluded, split := map[string]bool{}, map[string]bool{}
	for _, r := range p.layout.regions {
		// With namespaces, masks spare the cost of splitting a directory like /etc.
		masked := p.Plan.Namespaced && r.rule.Class != access.Baseline
		if r.level != hidden || r.tree != nil || r.found.presence == linked || masked {
			continue
		}
		excluded[r.path] = true
		for dir := access.Parent(r.path); dir != "" && access.Within(dir, r.outer.path); dir = access.Parent(dir) {
			split[dir] = true
		}
	}
	var grant func(string)
	grant = func(at string) {
		if !split[at] || !p.survey.isDir(at) {
			p.Grants = append(p.Grants, plan.Grant{Path: at, Command: plan.Read})
			return
		}
		if !p.Plan.Namespaced {
			p.Plan.Supervision.Unlisted = append(p.Plan.Supervision.Unlisted, at)
		}
		for _, name := range p.Disk.List(at) {
			if child := path.Join(at, name); !excluded[child] {
				grant(child)
			}
		}
	}
	for _, r := range p.layout.regions {
		if r.level == readable && r.tree == nil && r.exists() {
			grant(r.path)
		}
	}
}
