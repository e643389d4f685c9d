// Package session gives the calls of one agent session, in one workspace, a common
// home. The sbx that the agent starts for a call hands it to the session's holder,
// a process that outlives the call, and then stands in for the command:
//
//	agent ── sbx exec ┄┄ holder ── a sandbox for each call, with its own policy
//
// This package is the conversation between the two, and the holder's lifetime. It
// confines nothing: package holder keeps sandboxes out of the conversation, and
// run.Shared decides what the calls may share.
package session

import (
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// HolderCommand is the subcommand with which a holder is started. It must call Serve.
const HolderCommand = "hold-session"

// A connection has one request. For a call it goes on:
//
//	caller                           holder
//	request, with the call's files →
//	                               ← reply: Accepted, or the end of the stream if it is ending
//	request: start                 →
//	request: Signal                →
//	                               ← reply: Stopped
//	                               ← reply: Exit
//	request, with a terminal       →  only if it has one, to be read and thrown away
//
// If the caller hangs up before the Exit, the call's processes are killed.
type request struct {
	Verb   verb
	Call   *Call
	Signal syscall.Signal
}

type verb uint8

const (
	verbCall verb = iota + 1
	verbStart
	verbSignal
	verbDiscard
	verbDescribe
	verbEnd
)

type reply struct {
	Accepted bool
	Stopped  syscall.Signal
	Exit     *Exit
	Status   *Status
	// Warnings answer verbEnd.
	Warnings []string
}

// Call is what "sbx exec" was asked to do, and all that the holder would otherwise
// take from its own process.
type Call struct {
	Flags profile.Flags
	// Rules are further built-in rules.
	Rules     []access.Rule
	Workspace string
	Caller    approval.Caller
	Args      []string
	Line      string
	// KeepFDs are the descriptors that the command gets besides its standard streams.
	KeepFDs []int

	Explain, Quiet, FailOnDenial bool
	// Report is an absolute path, or empty.
	Report string

	// Run sets the rest.
	PID         int
	Dir         string
	Environ     []string
	Umask       int
	OwnTerminal bool
	Agent       Process
	IdleLimit   time.Duration
	// Program identifies the file that sbx was started from. A holder of another
	// version would drop the flags that it does not know.
	Program string
}

// Exit is how a call ended.
type Exit struct {
	Code   int
	Signal syscall.Signal
	// Error is why sbx refused or failed. It is not yet escaped.
	Error string
}

// Status describes a session. Its JSON form is that of "sbx sessions --json".
type Status struct {
	ID        string    `json:"id"`
	Agent     string    `json:"agent"`
	Session   string    `json:"session"`
	Workspace string    `json:"workspace"`
	Holder    int       `json:"holder"`
	Started   time.Time `json:"started"`
	LastCall  time.Time `json:"lastCall"`
	// Calls counts those that are running.
	Calls     int      `json:"calls"`
	Processes []Member `json:"processes"`
}

// Member is one of a session's processes. The command chose its text.
type Member struct {
	// PID is its number on the host, which with namespaces is not the one that commands see.
	PID     int    `json:"pid"`
	Command string `json:"command"`
	// Ports are the TCP ports that it listens on. They are not known on macOS.
	Ports []uint16 `json:"ports"`
}
