package learn

import (
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/profile"
)

// maxRequests keeps a command that asks for endless paths from burying the other rules.
const maxRequests = 50

func (proposal Proposal) canTake(entry denial.Entry) bool {
	return entry.Request != nil && len(proposal.Requests) < maxRequests && text.Escape(entry.Target) == entry.Target
}

// addRequests writes each rule that refused a request anew, with entries that
// allow it. A request must pass every layer, so the result takes the old rule's place.
func (proposal Proposal) addRequests(document *profile.Document) (err error) {
	add := func(key profile.Key, value, note string) {
		if err == nil {
			err = document.Add(key, value, comment(note))
		}
	}
	for _, entry := range proposal.Requests {
		for _, rules := range entry.Request.Lists {
			host, kept := rules.Domain.String(), "replaces the rule from "+rules.Origin+"; remove that one"
			if rules.Source.Path == "" { // the flag also allowed the host
				add(profile.KeyAllowedDomains, host, "from "+rules.Origin)
			}
			for _, old := range rules.Allow {
				add(profile.KeyRequests, host+" allow "+old, kept)
				kept = ""
			}
			for _, old := range rules.Deny {
				add(profile.KeyRequests, host+" deny "+old, "")
			}
			for _, added := range entry.Request.Entries {
				add(profile.KeyRequests, host+" allow "+added, "request "+entry.Target)
			}
		}
	}
	return err
}
