package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/sandbox"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
)

// sweepTimeout bounds the wait for killed processes that are stuck in the kernel.
const sweepTimeout = 5 * time.Second

// withstood are the signals that neither end nor stop the warden.
var withstood = [...]syscall.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT, syscall.SIGTSTP, syscall.SIGTTIN,
}

// warden is the first process in the sandbox, and the command's parent.
type warden struct {
	out *json.Encoder
	// command is the command's pid and process group, or 0 if it is not running.
	command int
	changes chan syscall.WaitStatus
}

func runWarden() int {
	control := os.NewFile(controlFD, "control")
	w := &warden{out: json.NewEncoder(control), changes: make(chan syscall.WaitStatus)}
	if err := checkConfined(); err != nil {
		w.send(message{Error: err.Error()})
		return 1
	}
	w.send(message{})

	requests := make(chan request)
	go func() {
		defer close(requests)
		for decoder := json.NewDecoder(control); ; {
			var r request
			if decoder.Decode(&r) != nil {
				return
			}
			requests <- r
		}
	}()
	for {
		select {
		case r, sbxLives := <-requests:
			if !sbxLives {
				w.sweep()
				return 0
			}
			w.send(w.serve(r))
		case status := <-w.changes:
			w.report(status)
		}
	}
}

// checkConfined proves that the sandbox keeps signals in. The warden ends every
// process that it may signal, so without this proof it must do nothing at all.
// Its parent is sbx, which has the same user and is outside.
func checkConfined() error {
	parent := os.Getppid()
	if parent <= 1 || syscall.Kill(parent, 0) != syscall.EPERM {
		return errors.New("sandbox-exec did not confine its command, so nothing was run\n" +
			"report this, with the output of sbx policy seatbelt and sw_vers")
	}
	return nil
}

// send ignores failure: if sbx is gone, the end of its requests says so.
func (w *warden) send(m message) { _ = w.out.Encode(m) }

func (w *warden) serve(r request) message {
	var err error
	switch r.Verb {
	case verbStart:
		if err = w.start(r.Start); err == nil {
			return message{PID: w.command}
		}
	case verbSignal:
		err = w.signal(r.Signal, r.Scope)
	case verbForeground:
		err = w.foreground()
	case verbEnd:
		w.sweep()
		for w.command != 0 {
			w.report(<-w.changes)
		}
	case verbMarkStart:
		_, _ = os.Stat(sbpl.Marker)
	case verbMarkEnd:
		if file, err := os.Open(sbpl.Marker); err == nil {
			_ = file.Close()
		}
	}
	if failed, ok := errors.AsType[*sandbox.ExecError](err); ok {
		return message{ExecErrno: failed.Errno}
	} else if err != nil {
		return message{Error: err.Error()}
	}
	return message{}
}

func (w *warden) start(r *startRequest) error {
	// A handler, unlike an ignored signal, is not inherited by the command. It
	// keeps the warden alive when the command signals all that it can.
	for _, s := range withstood {
		if slices.Contains(r.Ignored, s) {
			signal.Ignore(s)
		} else {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	pid, err := startCommand(r)
	if err != nil {
		return err
	}
	// Only now: the warden is in the background when it hands the terminal over.
	signal.Ignore(syscall.SIGTTOU)
	w.command = pid
	go func() {
		for {
			status, err := waitForChange(pid)
			if err != nil {
				status = syscall.WaitStatus(syscall.SIGKILL)
			}
			if w.changes <- status; !isStop(status) {
				return
			}
		}
	}()
	return nil
}

func (w *warden) report(status syscall.WaitStatus) {
	event := message{Event: true, Status: status}
	if !isStop(status) {
		event.Leftovers = w.sweep()
		w.command = 0
	}
	w.send(event)
}

func (w *warden) signal(s syscall.Signal, scope sandbox.Scope) error {
	if w.command == 0 {
		return nil
	}
	targets := []int{w.command}
	switch scope {
	case sandbox.Group:
		targets = []int{-w.command}
	case sandbox.Everyone:
		targets = inmates()
	}
	for _, target := range targets {
		// A target may just have ended. macOS says EPERM of a group of zombies.
		if err := syscall.Kill(target, s); err != nil && err != syscall.ESRCH && err != syscall.EPERM {
			return fmt.Errorf("cannot signal the command: %w", err)
		}
	}
	return nil
}

func (w *warden) foreground() error {
	if w.command == 0 {
		return nil
	}
	terminal, err := openTerminal()
	if err != nil {
		return err
	}
	defer syscall.Close(terminal)
	if err := unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, w.command); err != nil {
		return fmt.Errorf("cannot give the command the terminal: %w", err)
	}
	return nil
}

// sweep kills every other process in the sandbox, and says how many there were.
// It looks again until it finds none, since one may fork meanwhile.
func (w *warden) sweep() int {
	killed := map[int]bool{}
	for deadline := time.Now().Add(sweepTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		found := inmates()
		if w.command != 0 {
			_ = syscall.Kill(-w.command, syscall.SIGKILL)
		}
		if len(found) == 0 {
			break
		}
		for _, pid := range found {
			killed[pid] = true
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return len(killed)
}

// inmates lists the other processes in this sandbox: they are exactly those
// that it lets the warden signal, whatever their parent, group or session.
func inmates() []int {
	var found []int
	self := os.Getpid()
	for _, pid := range livingProcesses() {
		if pid > 1 && pid != self && syscall.Kill(pid, 0) == nil {
			found = append(found, pid)
		}
	}
	return found
}
