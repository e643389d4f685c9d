// Package learn turns a run's denials into the smallest policy that lifts them.
// It only proposes: the command chose what to ask for, and may have asked for
// more than it needs.
package learn

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	heading = "Proposed by sbx learn for: "
	// maxSiblings is how many entries of one directory get rules of their own.
	maxSiblings = 5
	// maxCommentRunes keeps a long command line from burying the rules.
	maxCommentRunes = 200
)

// Rule is a proposed grant and the denials that ask for it.
type Rule struct {
	denial.Grant
	Causes []denial.Entry
}

// Proposal is what one or more runs of a command asked for.
type Proposal struct {
	Rules []Rule
	// Requests are the refused requests to allow.
	Requests []denial.Entry
	// LeftOut are denials that sbx does not propose to lift.
	LeftOut []denial.Entry
}

// Propose sorts denials into rules and those left out.
func Propose(p *profile.Profile, denials []denial.Entry) (proposal Proposal) {
	for _, entry := range denials {
		if rule, ok := RuleFor(p, entry); ok {
			proposal.Rules = append(proposal.Rules, rule)
		} else if proposal.canTake(entry) {
			proposal.Requests = append(proposal.Requests, entry)
		} else {
			proposal.LeftOut = append(proposal.LeftOut, entry)
		}
	}
	proposal.Rules = withoutCovered(widenSiblings(p, withoutCovered(proposal.Rules)))
	return proposal
}

// RuleFor returns the rule that lifts one denial, if sbx would propose one.
func RuleFor(p *profile.Profile, entry denial.Entry) (Rule, bool) {
	rule := Rule{entry.Grant, []denial.Entry{entry}}
	return rule, rule.isSpellable(p)
}

// Setting returns the rule as a policy file holds it.
func (r Rule) Setting(p *profile.Profile) (profile.Key, string) {
	key, _ := r.destination(&profile.Flags{})
	return key, r.spelling(p)
}

// isSpellable reports whether a policy can hold the rule in a form that a
// reader sees as it is.
func (r Rule) isSpellable(p *profile.Profile) bool {
	key, _ := r.destination(&profile.Flags{})
	return key != "" && text.Escape(r.Value) == r.Value && !strings.Contains(r.Value, "*") &&
		new(profile.Document).Add(key, r.spelling(p), "") == nil
}

// destination says where a policy file and the flags hold a grant of this kind.
func (r Rule) destination(flags *profile.Flags) (profile.Key, *[]string) {
	switch r.Flag {
	case denial.AllowRead:
		return profile.KeyAllowRead, &flags.AllowRead
	case denial.AllowWrite:
		return profile.KeyAllowWrite, &flags.AllowWrite
	case denial.AllowDomain:
		return profile.KeyAllowedDomains, &flags.AllowDomains
	case denial.AllowAddress:
		return profile.KeyAllowAddresses, &flags.AllowAddresses
	case denial.AllowPort:
		return profile.KeyAllowPorts, &flags.AllowPorts
	case denial.AllowSocket:
		return profile.KeyAllowSockets, &flags.AllowSockets
	}
	return "", nil
}

// AddTo adds the grant to flags, for a rerun.
func (r Rule) AddTo(flags *profile.Flags) {
	_, list := r.destination(flags)
	*list = append(*list, r.Value)
}

func (r Rule) spelling(p *profile.Profile) string {
	return SpellPath(r.Value, p.Workspace, p.Dirs.Home)
}

// SpellPath writes a path so that the policy also works for another checkout or user.
func SpellPath(path, workspace, home string) string {
	if len(workspace) > 1 && access.Within(path, workspace) {
		return "." + strings.TrimPrefix(path, workspace)
	}
	return denial.Abbreviate(path, home)
}

func (r Rule) isFile() bool { return r.Flag == denial.AllowRead || r.Flag == denial.AllowWrite }

func (r Rule) covers(other Rule) bool {
	if !r.isFile() || !other.isFile() {
		return r.Grant == other.Grant
	}
	return (r.Flag == denial.AllowWrite || other.Flag == denial.AllowRead) &&
		access.Within(filepath.Clean(other.Value), filepath.Clean(r.Value))
}

// withoutCovered merges each rule into one that covers it, and sorts the rest.
func withoutCovered(rules []Rule) (kept []Rule) {
	// A rule sorts before those it covers: by path, and write before read.
	slices.SortStableFunc(rules, func(a, b Rule) int {
		if order := strings.Compare(filepath.Clean(a.Value), filepath.Clean(b.Value)); order != 0 {
			return order
		}
		return strings.Compare(b.Flag, a.Flag)
	})
	for _, rule := range rules {
		if i := slices.IndexFunc(kept, func(wider Rule) bool { return wider.covers(rule) }); i >= 0 {
			kept[i].Causes = slices.Concat(kept[i].Causes, rule.Causes)
		} else {
			kept = append(kept, rule)
		}
	}
	return kept
}

// widenSiblings replaces many reads in one directory by the directory. Writes
// stay as narrow as they are, however many.
func widenSiblings(p *profile.Profile, rules []Rule) []Rule {
	siblings := map[string]int{}
	for _, rule := range rules {
		if rule.Flag == denial.AllowRead {
			siblings[filepath.Dir(rule.Value)]++
		}
	}
	for i, rule := range rules {
		if dir := filepath.Dir(rule.Value); rule.Flag == denial.AllowRead && siblings[dir] > maxSiblings && !denial.IsTooWide(p, dir) {
			rules[i].Value = dir
		}
	}
	return rules
}

// Reason says what asked for the rule, not yet escaped.
func (r Rule) Reason(home string) string {
	reason := fmt.Sprintf("%s %s", r.Causes[0].Kind, denial.Abbreviate(r.Causes[0].Target, home))
	if len(r.Causes) > 1 {
		reason += fmt.Sprintf(" and %d more", len(r.Causes)-1)
	}
	return reason
}

// YAML writes the proposal as a policy file. command is the line that was run.
func (proposal Proposal) YAML(p *profile.Profile, command string) ([]byte, error) {
	header := []string{heading + comment(command), "The command chose what to ask for, so review each rule."}
	for _, line := range denial.Summary(proposal.LeftOut, 0, p.Dirs.Home) {
		header = append(header, "Left out: "+text.Escape(line))
	}
	document := profile.Document{Comment: strings.Join(header, "\n")}
	for _, rule := range proposal.Rules {
		key, _ := rule.destination(&profile.Flags{})
		if err := document.Add(key, rule.spelling(p), comment(rule.Reason(p.Dirs.Home))); err != nil {
			return nil, err
		}
	}
	if err := proposal.addRequests(&document); err != nil {
		return nil, err
	}
	return document.YAML()
}

func comment(s string) string {
	if runes := []rune(s); len(runes) > maxCommentRunes {
		s = string(runes[:maxCommentRunes]) + "..."
	}
	return text.Escape(s)
}
