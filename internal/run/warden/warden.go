package warden

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/sandbox"
)

// sweepTimeout bounds the wait for killed processes that are stuck in the kernel.
const sweepTimeout = 5 * time.Second

// withstood are the signals that neither end nor stop the warden.
var withstood = [...]syscall.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT, syscall.SIGTSTP, syscall.SIGTTIN,
}

// warden is the command's parent.
type warden struct {
	out     *gob.Encoder
	members func() []int
	// command is the command's pid and process group, or 0 if it is not running.
	command int
	changes chan syscall.WaitStatus

	mayLinger bool
	// While the command's other processes linger, exit is its status and look ticks.
	exit syscall.WaitStatus
	look <-chan time.Time
}

// Serve is the warden's main function, and returns its exit status. members lists
// the living processes that belong to the command; the warden will kill them.
// If obstacle is not nil, the warden reports it and does nothing else.
func Serve(members func() []int, obstacle error) int {
	control := os.NewFile(controlFD, "control")
	w := &warden{out: gob.NewEncoder(control), members: members, changes: make(chan syscall.WaitStatus)}
	if obstacle != nil {
		w.send(message{Error: obstacle.Error()})
		return 1
	}
	w.send(message{})

	requests := make(chan request)
	go func() {
		defer close(requests)
		for decoder := gob.NewDecoder(control); ; {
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
		case <-w.look:
			if len(w.members()) == 0 {
				w.stopLingering()
			}
		}
	}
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
		if r.Signal == syscall.SIGKILL && r.Scope == sandbox.Everyone {
			w.stopLingering()
		}
		err = w.signal(r.Signal, r.Scope)
	case verbList:
		return message{Members: w.members()}
	case verbForeground:
		err = w.foreground()
	case verbEnd:
		w.stopLingering()
		w.sweep()
		for w.command != 0 {
			w.report(<-w.changes)
		}
	case verbStat:
		_, _ = os.Stat(r.Path)
	case verbOpen:
		if file, err := os.Open(r.Path); err == nil {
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
	w.command, w.mayLinger = pid, r.MayLinger
	go w.watch(pid)
	return nil
}

// watch passes on the command's stops and its end. It waits for any child, so
// that orphans which the warden has adopted do not stay zombies.
func (w *warden) watch(command int) {
	for {
		child, status, err := waitForChange(-1)
		if err != nil {
			status = syscall.WaitStatus(syscall.SIGKILL)
		} else if child != command {
			continue
		}
		if w.changes <- status; !isStop(status) {
			return
		}
	}
}

func (w *warden) report(status syscall.WaitStatus) {
	event := message{Event: true, Status: status}
	switch {
	case w.mayLinger && status.Exited() && len(w.members()) > 0:
		// Orphans are not the warden's children, so nothing announces their end.
		event.Lingers, w.command, w.exit, w.look = true, 0, status, time.Tick(time.Second)
	case !isStop(status):
		event.Leftovers = w.sweep()
		w.command = 0
	}
	w.send(event)
}

// stopLingering ends what lingers, if anything does, and lets nothing linger later.
func (w *warden) stopLingering() {
	if w.mayLinger = false; w.look != nil {
		w.look = nil
		w.send(message{Event: true, Status: w.exit, Leftovers: w.sweep()})
	}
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
		targets = w.members()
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

// sweep kills all of the command's processes, and says how many there were.
// It looks again until it finds none, since one may fork meanwhile.
func (w *warden) sweep() int {
	killed := map[int]bool{}
	for deadline := time.Now().Add(sweepTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		found := w.members()
		if w.command != 0 { // for any that members cannot see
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
