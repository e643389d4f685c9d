// Package audit keeps the log of runs, denials, approvals, elevations and
// warnings: JSON Lines in the state directory, which no sandbox can reach.
package audit

import "time"

// Version is the version of the records that this sbx writes and reads.
const Version = 1

// Event is what a record is about.
type Event string

// The events.
const (
	Run       Event = "run"
	Denial    Event = "denial"
	Approval  Event = "approval"
	Elevation Event = "elevation"
	// Warning is something that a run left behind and that the user should look
	// at. It has a Kind, a path as its Target, and the text shown as its Reason.
	Warning Event = "warning"
	// Observed is a connection that only network.observe let through.
	Observed Event = "observed"
	// Grant is a change made with "sbx allow": Kind is the policy's key, Target the
	// value, and Rule the file.
	Grant Event = "grant"
)

var allEvents = []Event{Run, Denial, Approval, Elevation, Warning, Observed, Grant}

// Author is the sbx on whose behalf records are written. A session's holder writes
// those of every call, each of which has a process and variables of its own. The
// zero Author is this process.
type Author struct {
	PID int
	// Environ holds secrets to redact, besides this process's own.
	Environ []string
}

// Record is one line of the log. Append sets Version, Time and PID.
type Record struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Event   Event     `json:"event"`
	// PID is that of the sbx that was started for the command. It ties a run to its approval and its denials.
	PID       int    `json:"pid"`
	Command   string `json:"command,omitempty"`
	Workspace string `json:"workspace,omitempty"`
	Agent     string `json:"agent,omitempty"`
	Session   string `json:"session,omitempty"`
	ExitCode  *int   `json:"exitCode,omitempty"`
	// Observe marks a run in which hosts that no rule names were let through.
	Observe bool `json:"observe,omitempty"`

	// Kind is a denial's kind of access, what an elevation lifts, or what a warning is about.
	Kind   string `json:"kind,omitempty"`
	Target string `json:"target,omitempty"`
	Rule   string `json:"rule,omitempty"`
	Count  int    `json:"count,omitempty"`
	// Fix is the flag that would lift a denial, unless it comes with a caveat.
	Fix string `json:"fix,omitempty"`

	// Decision is the outcome of an approval or an elevation, and By says who or
	// what made it. Reason is the text given to "sbx elevate", or that of a warning.
	Decision Decision `json:"decision,omitempty"`
	By       string   `json:"by,omitempty"`
	Reason   string   `json:"reason,omitempty"`
}

// Decision is the outcome of an approval or an elevation.
type Decision string

// The decisions.
const (
	Asked    Decision = "asked" // handed to an agent's own prompt
	Approved Decision = "approved"
	Refused  Decision = "refused"
	Blocked  Decision = "blocked"
	Revoked  Decision = "revoked"
)
