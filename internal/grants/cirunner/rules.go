package cirunner

import "github.com/sbx-run/sbx/profile/access"

// rulesLike returns a copy of rule for each path.
func rulesLike(rule access.Rule, paths ...string) []access.Rule {
	rules := make([]access.Rule, len(paths))
	for i, path := range paths {
		rule.Path = path
		rules[i] = rule
	}
	return rules
}

// opened grants by name, which lifts a built-in deny of a directory above.
func opened(effect access.Effect, what string, paths ...string) []access.Rule {
	return rulesLike(access.Rule{Effect: effect, Class: access.Named, Origin: "built-in: " + what}, paths...)
}

// readOnly and secret hold under any wider grant.
func readOnly(what string, paths ...string) []access.Rule {
	return rulesLike(access.Rule{Effect: access.DenyWrite, Class: access.Builtin, Origin: "built-in: " + what}, paths...)
}

func secret(what string, paths ...string) []access.Rule {
	return rulesLike(access.Rule{Effect: access.DenyRead, Class: access.Builtin, Origin: "built-in: " + what, Credential: true}, paths...)
}
