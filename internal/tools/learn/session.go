package learn

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/profile"
)

// Runner runs the command under flags, and returns the policy that they gave
// and what it denied.
type Runner func(flags profile.Flags) (*profile.Profile, []denial.Entry, error)

// Asker puts a question, not yet escaped, to a person.
type Asker func(question string) bool

// Learn runs the command and proposes rules. With nobody to ask, which a nil
// ask means, it runs once and proposes everything. Otherwise it proposes what
// the person accepts, and offers to run again with that: one denial often hides
// the next.
func Learn(flags profile.Flags, run Runner, ask Asker) (*profile.Profile, Proposal, error) {
	var accepted []Rule
	var offered []denial.Grant
	for {
		p, denials, err := run(flags)
		if err != nil {
			return nil, Proposal{}, err
		}
		proposal := Propose(p, denials)
		if ask == nil {
			return p, proposal, nil
		}
		before := len(accepted)
		for _, rule := range proposal.Rules {
			if slices.Contains(offered, rule.Grant) {
				continue
			}
			offered = append(offered, rule.Grant)
			if ask(rule.question(p)) {
				accepted = append(accepted, rule)
				rule.AddTo(&flags)
			}
		}
		if !slices.ContainsFunc(accepted[before:], Rule.wasDenied) || !ask("run the command again with these grants?") {
			proposal.Rules = withoutCovered(accepted)
			// No flag lifts a request rule, so these come last and lead to no further run.
			proposal.Requests = slices.DeleteFunc(proposal.Requests, func(entry denial.Entry) bool {
				return !ask(fmt.Sprintf("denied request %s; propose a rule that allows it?", entry.Target))
			})
			return p, proposal, nil
		}
	}
}

// Review keeps the rules that a person accepts.
func (proposal *Proposal) Review(p *profile.Profile, ask Asker) {
	proposal.Rules = slices.DeleteFunc(proposal.Rules, func(rule Rule) bool { return !ask(rule.question(p)) })
}

func (r Rule) wasDenied() bool {
	return slices.ContainsFunc(r.Causes, func(cause denial.Entry) bool { return !cause.Observed })
}

func (r Rule) question(p *profile.Profile) string {
	verb := "observed"
	if r.wasDenied() {
		verb = "denied"
	}
	return fmt.Sprintf("%s %s; grant %s?", verb, r.Reason(p.Dirs.Home), r.Shell(p.Dirs.Home))
}

// CheckReplaceable refuses to let a proposal replace anything but an earlier
// proposal that is not part of the policy in force.
func CheckReplaceable(p *profile.Profile, path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	inForce := slices.ContainsFunc(p.Sources, func(source profile.Source) bool {
		loaded, err := os.Stat(source.Path)
		return err == nil && os.SameFile(info, loaded)
	})
	if !inForce {
		if content, _ := effective.Paths(p).Read(absolute, profile.MaxFileSize); bytes.HasPrefix(content, []byte("# "+heading)) {
			return nil
		}
	}
	return fmt.Errorf("%s exists, and replacing it would lose what it holds; name another file and merge the two", path)
}
