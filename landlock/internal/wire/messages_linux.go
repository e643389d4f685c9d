// Package wire is the protocol between sbx and its second stage.
//
//	sbx                                stage
//	                <- Prepared        namespaces usable; carries the proxy's listener
//	Setup ->                           carries the rulesets, which both then fill
//	Start ->                           carries the cgroup and kept descriptors
//	                <- Masks           carries what later mounts hide files with
//	                <- Started         the command runs
//	Signal, Foreground ->
//	                <- Status          each stop, and then the end
//	                <- Denied
//	Answer ->       <- Question        the supervisor waits for the answer
//	OpenSocket ->   <- Socket          a socket in the sandbox's network
//
// Failed may replace any message of the stage, and so may the end of the
// stream. When sbx's end closes, the stage ends the sandbox.
package wire

import (
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
)

// Message is one of the types below.
type Message interface{ code(*codec) kind }

type kind uint8

const (
	kindPrepared kind = iota
	kindSetup
	kindStart
	kindResume
	kindMasks
	kindStarted
	kindFailed
	kindSignal
	kindForeground
	kindStatus
	kindDenied
	kindQuestion
	kindAnswer
	kindOpenSocket
	kindSocket
)

func blank(k kind) Message {
	all := [...]func() Message{
		kindPrepared: fresh[Prepared], kindSetup: fresh[Setup], kindStart: fresh[Start], kindResume: fresh[Resume],
		kindMasks: fresh[Masks], kindStarted: fresh[Started], kindFailed: fresh[Failed], kindSignal: fresh[Signal],
		kindForeground: fresh[Foreground], kindStatus: fresh[Status], kindDenied: fresh[Denied],
		kindQuestion: fresh[Question], kindAnswer: fresh[Answer], kindOpenSocket: fresh[OpenSocket], kindSocket: fresh[Socket],
	}
	if int(k) >= len(all) {
		return nil
	}
	return all[k]()
}

func fresh[T any, P interface {
	*T
	Message
}]() Message {
	return P(new(T))
}

// Prepared says that the enclosure can be set up.
type Prepared struct{}

func (*Prepared) code(*codec) kind { return kindPrepared }

// Setup delivers the plan. Its descriptors are the command's ruleset and, if there
// is one, the supervisor's.
type Setup struct{ Plan plan.Plan }

func (m *Setup) code(c *codec) kind { codePlan(c, &m.Plan); return kindSetup }

// Start delivers the command. Its descriptors are cgroup.procs, if
// there is one, and KeepFDs.
type Start struct{ Command plan.Command }

func (m *Start) code(c *codec) kind { codeCommand(c, &m.Command); return kindStart }

// Resume is what the stage passes to itself when it has to execute again.
type Resume struct {
	Plan    plan.Plan
	Command plan.Command
	Ruleset int
	Cgroup  int
	Files   []File
}

// File is a descriptor for the command.
type File struct {
	// Number is the command's number for it; Source is the stage's.
	Number, Source int
	// Original is the descriptor that Source was reopened from, or Source.
	Original int
}

func (m *Resume) code(c *codec) kind {
	codePlan(c, &m.Plan)
	codeCommand(c, &m.Command)
	number(c, &m.Ruleset)
	number(c, &m.Cgroup)
	list(c, &m.Files, func(c *codec, f *File) {
		number(c, &f.Number)
		number(c, &f.Source)
		number(c, &f.Original)
	})
	return kindResume
}

// Masks carries the mask directory and the mask file.
type Masks struct{}

func (*Masks) code(*codec) kind { return kindMasks }

// Started says that the program runs or, with an Errno, could not be executed.
type Started struct{ Errno unix.Errno }

func (m *Started) code(c *codec) kind { number(c, &m.Errno); return kindStarted }

// Failed says why the stage gave up.
type Failed struct{ Reason string }

func (m *Failed) code(c *codec) kind { text(c, &m.Reason); return kindFailed }

// Signal asks for a signal to the command: its first process, unless a flag is set.
type Signal struct {
	Number          unix.Signal
	Group, Everyone bool
}

func (m *Signal) code(c *codec) kind {
	number(c, &m.Number)
	flags(c, &m.Group, &m.Everyone)
	return kindSignal
}

// Foreground asks that the command get the terminal.
type Foreground struct{}

func (*Foreground) code(*codec) kind { return kindForeground }

// Status reports a stop or the end of the command.
type Status struct {
	Wait      unix.WaitStatus
	Leftovers int
}

func (m *Status) code(c *codec) kind {
	number(c, &m.Wait)
	number(c, &m.Leftovers)
	return kindStatus
}

// Denied reports refused accesses. Its fields are those of sandbox.Denial.
type Denied struct {
	Kind, Target, Rule string
	// Address, if its port is not 0, is the target.
	Address          plan.Endpoint
	Count            int
	Directory, Entry bool
	Incidental       bool
}

func (m *Denied) code(c *codec) kind {
	text(c, &m.Kind)
	text(c, &m.Target)
	text(c, &m.Rule)
	address(c, &m.Address)
	number(c, &m.Count)
	flags(c, &m.Directory, &m.Entry, &m.Incidental)
	return kindDenied
}

// Topic is what a Question is about.
type Topic uint8

// The topics.
const (
	Expect       Topic = iota + 1 // a connection to one of sbx's listeners will come from Address
	Retract                       // it will not, after all
	Listening                     // the command now listens on the published Address; is that news?
	NotListening                  // it no longer does
	Published                     // does another run publish Address?
	Renew                         // a mask is missing: mount it again
	Rewrite                       // may the protected file Path have this Content? If so, store it
	Touched                       // the command is about to change Path, which ends in a watched name
	Notice                        // tell the user Content
)

// Question is something that only sbx, outside the sandbox, can know or do.
type Question struct {
	Topic         Topic
	Address       plan.Endpoint
	Path, Content string
}

func (m *Question) code(c *codec) kind {
	number(c, &m.Topic)
	address(c, &m.Address)
	text(c, &m.Path)
	text(c, &m.Content)
	return kindQuestion
}

// Answer answers the one Question that is open.
type Answer struct{ Yes bool }

func (m *Answer) code(c *codec) kind { flags(c, &m.Yes); return kindAnswer }

// OpenSocket asks for a TCP socket. A socket stays in the network it was made in.
type OpenSocket struct{ Family int }

func (m *OpenSocket) code(c *codec) kind { number(c, &m.Family); return kindOpenSocket }

// Socket carries the socket, or says why there is none.
type Socket struct{ Errno unix.Errno }

func (m *Socket) code(c *codec) kind { number(c, &m.Errno); return kindSocket }
