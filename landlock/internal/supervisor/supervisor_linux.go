// Package supervisor answers the system calls that the seccomp filter traps.
//
// Another thread of the caller can change a call's memory or descriptors after they
// were checked. So a call continues in the kernel (trap.Continue) only where the
// kernel's own rules give the right verdict, or where the answer is advisory. Every
// other call is refused, or performed here on a copy of its arguments and relative
// to descriptors that were checked.
//
// This package routes each call. Read the others in this order:
//
//	trap     receives a call, reads from its caller, and answers it
//	resolve  turns a name into a descriptor and its true path
//	decide   gives the verdict on that path, and makes no system call
//	files    performs or refuses the calls on files
//	sockets  does the same for sockets
//	ipc      keeps the command's System V objects apart from the host's
//	report   tells sbx of denials, and watch of watched names; neither decides anything
package supervisor

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/decide"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/files"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/ipc"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/sockets"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Parent is sbx, outside the sandbox. Its methods may be called concurrently.
type Parent interface {
	Ask(*wire.Question) bool
	// Consult is like Ask, and returns the whole answer.
	Consult(*wire.Question) *wire.Answer
	// AskFor is like Ask for a question that is answered with a descriptor, or -1, or an errno.
	AskFor(*wire.Question) (int, error)
	Report(*wire.Denied)
}

// Supervisor serves one seccomp listener.
type Supervisor struct {
	budget  *trap.Budget
	log     *report.Log
	files   *files.Server
	sockets *sockets.Server
	objects *ipc.Objects
	parent  Parent
	// keeper and signalsScoped are as in the plan.
	keeper        int
	signalsScoped bool
	// serving is held for reading during a call.
	serving sync.RWMutex
}

// New prepares to serve a command. ownFDs is /proc/self/fd, and inherited are the files
// that the command was given. The process must have no capability that the command lacks.
func New(supervision *plan.Supervision, ownFDs int, inherited []int, parent Parent) *Supervisor {
	var told sync.Map
	notify := func(notice string) {
		if _, again := told.LoadOrStore(notice, true); !again {
			parent.Ask(&wire.Question{Topic: wire.Notice, Content: notice})
		}
	}
	policy, budget := decide.New(supervision), trap.NewBudget(notify)
	log := report.New(parent.Report, policy, supervision.Namespaced)
	return &Supervisor{
		budget: budget, log: log, keeper: supervision.Keeper, signalsScoped: supervision.SignalsScoped,
		objects: ipc.New(notify), parent: parent,
		files: files.New(files.Config{
			Plan: supervision, Policy: policy, Log: log, Ask: parent.Ask, Notify: notify, Budget: budget, OwnFDs: ownFDs, Inherited: inherited,
		}),
		sockets: sockets.New(sockets.Config{Plan: supervision, Policy: policy, Log: log, Ask: parent.Ask, Consult: parent.Consult, Budget: budget}),
	}
}

// Serve starts to answer the listener's calls.
func (s *Supervisor) Serve(listener int) {
	trap.Serve(listener, s.budget, func(c *trap.Call) error {
		if err := s.refuse(c); err != nil {
			return err
		}
		// A connect changes no file, and may wait for minutes after its caller has gone.
		if c.Number() != unix.SYS_CONNECT {
			s.serving.RLock()
			defer s.serving.RUnlock()
		}
		return s.route(c)
	})
}

// Finish waits for the calls in progress, whose callers must have ended, and sends
// the last reports. A command could otherwise exit in the middle of a call, to have
// it performed and never reported. No file is changed after Finish.
func (s *Supervisor) Finish() {
	s.serving.Lock() // for good
	s.objects.RemoveAll()
	s.log.Flush()
}
