package planner

import "slices"

// planNames adds what name patterns need besides the rules for the files that they found.
func (p *planner) planNames() {
	s := &p.Plan.Supervision
	p.Plan.FileView.MaskedTexts, s.MaskedTexts = p.MaskedTexts, p.MaskedTexts
	s.Names = p.Profile.Names()
	s.Names.Mask = nil
	// Only the supervisor can keep a command from creating a name. Under
	// "protect: existing" the user has asked not to pay for that.
	workspace := p.layout.around(p.Profile.Workspace)
	if len(s.Names.Deny) > 0 && p.byName && workspace.tree != nil && !slices.Contains(s.Trees, workspace.tree.path) {
		s.Trees = append(s.Trees, workspace.tree.path)
	}
}
