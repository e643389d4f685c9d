package planner

import (
	"maps"

	"github.com/sbx-run/sbx/landlock/internal/plan"
)

// addResolver shows the command its own resolv.conf, in the way of a masked file. It needs
// a Landlock rule of its own where the host's file is in a hidden directory, such as /run.
func (v *view) addResolver() {
	if v.Resolver == "" {
		return
	}
	texts := map[string]string{v.ResolverPath: v.Resolver}
	maps.Copy(texts, v.Plan.FileView.MaskedTexts)
	v.Plan.FileView.MaskedTexts = texts
	v.add(plan.Mount{Kind: plan.MaskFile, Path: v.ResolverPath})
	v.Plan.HelperGrants = append(v.Plan.HelperGrants, plan.Grant{Path: v.ResolverPath, Command: plan.Read})
}
