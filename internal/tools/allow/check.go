package allow

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/tools/policylint"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Load returns the policy of a run that starts here with no flags but these grants.
func (at Place) Load(grants ...Grant) (*profile.Profile, error) {
	flags := profile.Flags{Workspace: at.Workspace}
	for _, grant := range grants {
		k, known := grant.kind()
		if !known {
			return nil, fmt.Errorf("sbx allow cannot add to %s; edit the policy file", grant.Key)
		}
		*k.flag(&flags) = append(*k.flag(&flags), grant.Value)
	}
	return profile.Load(profile.Options{Flags: flags, Dir: at.Dir})
}

// Check refuses grants that a lock forbids or a deny would undo. It returns what
// else "sbx policy check" would say of them, not yet escaped.
func (at Place) Check(grants []Grant) (warnings []string, err error) {
	before, err := at.Load()
	if err != nil {
		return nil, err
	}
	after, err := at.Load(grants...)
	if err != nil {
		return nil, err
	}
	known := policylint.Check(before, os.Getenv("PATH"))
	for _, found := range policylint.Check(after, os.Getenv("PATH")) {
		switch {
		case slices.Contains(known, found):
		case found.Check == "shadowed":
			return nil, errors.New(found.Message)
		default:
			warnings = append(warnings, found.Message)
		}
	}
	for _, grant := range grants {
		if err := checkEffect(after, grant); err != nil {
			return nil, err
		}
		if warning := at.liftsBuiltIn(before, grant); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings, nil
}

// checkEffect finds the idle grants that the linter does not.
func checkEffect(p *profile.Profile, grant Grant) error {
	switch grant.Key {
	case profile.KeyAllowPorts:
		if !slices.ContainsFunc(p.Network.AllowPorts, func(s profile.Service) bool { return s.String() == grant.Value }) {
			return fmt.Errorf("%s would have no effect: a denied domain covers it, and a deny always wins", grant)
		}
	case profile.KeyEnvAllow:
		if i := slices.IndexFunc(p.Secrets, func(s profile.Secret) bool { return s.Name == grant.Value }); i >= 0 {
			return fmt.Errorf("%s would have no effect: it is a secret (%s), so commands get a placeholder", grant, p.Secrets[i].Origin)
		}
	}
	return nil
}

// liftsBuiltIn warns of a grant that names a path which sbx closes by itself.
func (at Place) liftsBuiltIn(before *profile.Profile, grant Grant) string {
	op := access.Read
	if grant.Key == profile.KeyAllowWrite {
		op = access.Write
	} else if grant.Key != profile.KeyAllowRead {
		return ""
	}
	path := at.absolute(grant.Value, "")
	verdict := before.DecidePath(op, path)
	if op == access.Write && !verdict.Rule.Credential {
		if rules := denial.UserAutoRunAt(before, path); rules != nil {
			verdict.Rule = rules[0]
		}
	}
	switch {
	case verdict.Allowed || verdict.Rule.Class != access.Builtin || verdict.Rule.Purpose == access.Preset:
		return ""
	case verdict.Rule.Credential:
		return fmt.Sprintf("%s opens what sbx closes by itself (%s) to every command here", grant, strings.TrimPrefix(verdict.Rule.Origin, "built-in: "))
	default:
		return fmt.Sprintf("%s opens a protected path (%s): what is written there later acts outside the sandbox", grant, strings.TrimPrefix(verdict.Rule.Origin, "built-in: "))
	}
}
