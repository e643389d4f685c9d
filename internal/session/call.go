package session

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/run/holder"
)

const (
	// IdleVariable sets how long a session may go without a call.
	IdleVariable = "SBX_SESSION_IDLE"
	defaultIdle  = time.Hour

	// patience is how long a holder may take to answer before it counts as stuck.
	patience = 10 * time.Second
)

// UnavailableError says why a call cannot join its session. Nothing has run.
type UnavailableError struct{ Err error }

func (e *UnavailableError) Error() string { return e.Err.Error() }

// Run has the session's holder run a call, and stands in for the command until it ends.
func Run(state string, call Call) (Exit, error) {
	if err := call.complete(); err != nil {
		return Exit{}, err
	}
	files := append([]int{unix.Stdin, unix.Stdout, unix.Stderr}, call.KeepFDs...)
	term, err := openTerminal(files[:3])
	if err != nil {
		return Exit{}, &UnavailableError{fmt.Errorf("cannot make a terminal: %w", err)}
	}
	defer term.close()
	call.OwnTerminal = term != nil
	conn, err := submit(state, &call, files)
	if err != nil {
		return Exit{}, &UnavailableError{err}
	}
	defer conn.Close()
	return standIn(conn, term)
}

func (c *Call) complete() (err error) {
	if c.IdleLimit = defaultIdle; os.Getenv(IdleVariable) != "" {
		if c.IdleLimit, err = time.ParseDuration(os.Getenv(IdleVariable)); err != nil || c.IdleLimit <= 0 {
			return fmt.Errorf("%s is %q; give a duration such as 30m or 8h", IdleVariable, os.Getenv(IdleVariable))
		}
	}
	if c.Dir, err = unix.Getwd(); err != nil {
		return fmt.Errorf("cannot find the working directory: %w", err)
	}
	c.Umask = unix.Umask(0o077)
	unix.Umask(c.Umask)
	c.PID, c.Environ, c.Agent, c.Program = os.Getpid(), os.Environ(), findAgent(), thisProgram()
	return nil
}

// submit returns once a holder has accepted the call. One that hangs up instead
// was ending and has run nothing, so the next attempt starts its successor.
func submit(state string, call *Call, files []int) (*holder.Conn, error) {
	const attempts = 5
	if len(files) >= holder.MaxFiles {
		return nil, errors.New("it has too many descriptors")
	}
	address, err := holder.AddressOf(state, call.Caller.Agent, call.Caller.Session, call.Workspace)
	if err != nil {
		return nil, err
	}
	for range attempts {
		var conn *holder.Conn
		if conn, err = address.DialOrStart(HolderCommand); err != nil {
			return nil, err
		}
		var answer reply
		if answer, err = ask(conn, request{Verb: verbCall, Call: call}, files...); answer.Accepted {
			// Only this lets the command start, so a holder that wakes up late runs nothing.
			if err = holder.Send(conn, request{Verb: verbStart}); err == nil {
				return conn, nil
			}
		}
		conn.Close()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return nil, fmt.Errorf("the session's holder does not answer (%w)", err)
}

// ask sends a request and waits for the first reply.
func ask(conn *holder.Conn, r request, files ...int) (reply, error) {
	conn.SetDeadline(time.Now().Add(patience))
	defer conn.SetDeadline(time.Time{})
	if err := holder.Send(conn, r, files...); err != nil {
		return reply{}, err
	}
	answer, _, err := holder.Receive[reply](conn)
	return answer, err
}

// forwarded are the signals that sbx passes on to the command's process group.
var forwarded = []syscall.Signal{
	unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2,
	unix.SIGALRM, unix.SIGABRT, unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT,
}

func standIn(conn *holder.Conn, term *terminal) (Exit, error) {
	caught := make(chan os.Signal, 32)
	for _, sig := range slices.DeleteFunc(slices.Clone(forwarded), func(sig syscall.Signal) bool { return signal.Ignored(sig) }) {
		signal.Notify(caught, sig)
	}
	var stopAsked atomic.Bool
	go func() {
		for sig := range caught {
			if sig == unix.SIGWINCH && term != nil {
				term.resize() // which signals the command
				continue
			}
			if sig == unix.SIGCONT {
				term.take()
			}
			stopAsked.Store(sig == unix.SIGTSTP)
			_ = holder.Send(conn, request{Verb: verbSignal, Signal: sig.(syscall.Signal)}) // a dead holder shows below
		}
	}()
	term.relay()
	for {
		answer, _, err := holder.Receive[reply](conn)
		switch {
		case err != nil:
			return Exit{}, errors.New("the session's holder was killed, and the command with it; the next command starts a new session")
		case answer.Exit != nil:
			if term != nil {
				// Without a reader, a background process would block or be hung up on.
				_ = holder.Send(conn, request{Verb: verbDiscard}, term.finish())
			}
			return *answer.Exit, nil
		case stopAsked.Load() || term.isTaken():
			// The shell that waits for sbx must see the stop. Its SIGCONT is forwarded.
			term.giveBack()
			_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		}
	}
}
