package learn

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

const (
	maxReportSize = 8 << 20
	// maxRecorded bounds the distinct denials of one proposal.
	maxRecorded = 5000
)

// Recorded is a denial, or an observed host, of an earlier run.
type Recorded struct {
	denial.Entry
	// Lifted says that today's policy allows it.
	Lifted bool
	// Time, Command and Agent are those of the latest run, if it is from the log.
	Time           time.Time
	Command, Agent string
}

// History merges what earlier runs recorded, as today's policy judges it.
type History struct {
	Profile *profile.Profile
	// Recorded holds each denial once.
	Recorded []Recorded
	// Omitted counts the denials that a run, or the History, had no room for.
	Omitted int

	index map[denial.Entry]int
}

// Entries returns the denials, for [Propose].
func (h *History) Entries() (entries []denial.Entry) {
	for _, r := range h.Recorded {
		entries = append(entries, r.Entry)
	}
	return entries
}

// AddReport adds a file that --report wrote, on this machine or another.
func (h *History) AddReport(path string) error {
	content, err := effective.Paths(h.Profile).ReadNamed(path, maxReportSize)
	if err != nil {
		return fmt.Errorf("cannot read the report, which may have up to 8 MiB: %w", err)
	}
	var report struct {
		Version        int
		ExitCode       *int
		Denials        []denial.Entry
		OmittedDenials int
		Observed       struct {
			Hosts   []denial.Entry
			Omitted int
		}
	}
	if content, err = profile.DecodeText(content); err == nil {
		err = json.Unmarshal(content, &report)
	}
	switch {
	case report.Version > 1:
		return fmt.Errorf("%s has version %d and this sbx reads version 1; upgrade sbx", path, report.Version)
	case err != nil:
		return fmt.Errorf("%s is not a report (%w); name a file that --report wrote", path, err)
	case report.Version < 1 || report.ExitCode == nil:
		return fmt.Errorf("%s is not a report; name a file that --report wrote", path)
	}
	h.Omitted += report.OmittedDenials + report.Observed.Omitted
	for _, entry := range slices.Concat(report.Denials, report.Observed.Hosts) {
		h.add(Recorded{Entry: entry})
	}
	return nil
}

// AddLog adds the workspace's records since a time, and those of runs under way.
func (h *History) AddLog(since time.Time) error {
	filter := audit.Filter{Events: []audit.Event{audit.Denial, audit.Observed}, Since: since, Workspace: h.Profile.Workspace}
	add := func(r audit.Record) error {
		if r.Workspace == h.Profile.Workspace { // one below it has a policy of its own
			entry := denial.Entry{Kind: sandbox.Kind(r.Kind), Target: r.Target, Rule: r.Rule, Count: r.Count, Fix: r.Fix, Observed: r.Event == audit.Observed}
			h.add(Recorded{Entry: entry, Time: r.Time, Command: r.Command, Agent: r.Agent})
		}
		return nil
	}
	_, err := audit.Scan(h.Profile.Dirs, filter, add)
	for _, record := range audit.Pending(h.Profile.Dirs, filter) {
		_ = add(record)
	}
	return err
}

func (h *History) add(r Recorded) {
	key := denial.Entry{Kind: r.Kind, Target: r.Target, Fix: r.Fix, Note: r.Note}
	if i, seen := h.index[key]; seen {
		known := &h.Recorded[i]
		if known.Count += r.Count; !r.Time.Before(known.Time) {
			known.Time, known.Command, known.Agent = r.Time, r.Command, r.Agent
		}
		return
	}
	if len(h.Recorded) >= maxRecorded {
		h.Omitted++
		return
	}
	if h.index == nil {
		h.index = map[denial.Entry]int{}
	}
	if r.Note == "" {
		r.Grant = parseFix(r.Fix, h.Profile.Dirs.Home)
	}
	if r.Grant != (denial.Grant{}) {
		h.reconsider(&r)
	}
	h.index[key] = len(h.Recorded)
	h.Recorded = append(h.Recorded, r)
}

// parseFix undoes denial.Grant.Shell, with this user's home for the tilde.
func parseFix(fix, home string) denial.Grant {
	flag, word, _ := strings.Cut(fix, " ")
	word, inHome := strings.CutPrefix(word, "~/")
	words, ok := command.Literal("sbx " + word)
	switch {
	case !ok || len(words) != 2:
		return denial.Grant{}
	case inHome:
		return denial.Grant{Flag: flag, Value: home + "/" + words[1]}
	}
	return denial.Grant{Flag: flag, Value: words[1]}
}

// reconsider keeps a recorded grant only if a run would suggest it today. The policy
// may have changed, and a command may have written the report.
func (h *History) reconsider(r *Recorded) {
	p, value := h.Profile, r.Grant.Value
	var today denial.Collector
	switch r.Grant.Flag {
	case denial.AllowRead, denial.AllowWrite:
		kind, op := sandbox.KindRead, access.Read
		if r.Grant.Flag == denial.AllowWrite {
			kind, op = sandbox.KindWrite, access.Write
		}
		if !filepath.IsAbs(value) {
			break
		}
		// A grant for what is open already, such as /, could open what lies below it.
		if r.Lifted = p.DecidePath(op, value).Allowed; r.Lifted {
			r.Grant, r.Fix = denial.Grant{}, ""
			return
		}
		today.Add(sandbox.Denial{Kind: kind, Target: value, Directory: true})
	case denial.AllowSocket:
		r.Lifted = slices.Contains(p.Network.AllowSockets, value)
		today.Add(sandbox.Denial{Kind: sandbox.KindSocket, Target: value})
	case denial.AllowPort:
		r.Lifted = slices.ContainsFunc(p.Network.AllowPorts, func(s profile.Service) bool { return s.String() == value })
		return
	case denial.AllowAddress:
		address, _ := netip.ParseAddr(value)
		r.Lifted = slices.ContainsFunc(p.Network.AllowAddresses, func(r netip.Prefix) bool { return r.Contains(address) })
		if !address.IsPrivate() {
			r.Grant = denial.Grant{}
		}
		today.AddRefusal(netproxy.Denial{Target: r.Target, Rule: r.Rule, Grant: profile.Grant{Key: profile.KeyAllowAddresses, Value: value}})
	case denial.AllowDomain:
		host, port, err := profile.ParseTarget(value)
		if err != nil {
			r.Grant = denial.Grant{}
			return
		}
		verdict := p.DecideConnect(host, port)
		r.Lifted = verdict.Allowed && !verdict.Observed
		today.AddRefusal(netproxy.Denial{Target: r.Target, Rule: verdict.Rule, Grant: verdict.Grant})
	}
	if entries, _ := today.Explain(p, true); !r.Lifted && (len(entries) == 0 || entries[0].Grant.Flag == "") {
		if r.Grant, r.Fix = (denial.Grant{}), ""; len(entries) > 0 {
			r.Rule, r.Note = entries[0].Rule, entries[0].Note
		}
	}
}
