package helper

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/tempdir"
	"github.com/sbx-run/sbx/landlock/internal/namespaces"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// helper is a subreaper, and PID 1 of namespaces that are its alone. It stays
// outside Landlock, which would forbid it to mount, and so takes requests from
// sbx alone and never from the command.
type helper struct {
	conn *wire.Conn
	// ends gets a message from whatever ends the run. The first one counts.
	ends chan wire.Done

	// busy is held during a request, so that clearing up never overtakes setting up.
	busy  sync.Mutex
	files Files
	// reopened maps each file that the command gets a replacement for to that replacement.
	reopened Files
	view     *namespaces.View
	ownTemp  string
	// supervising is set from the supervisor's start to its end.
	supervising atomic.Bool
}

func runHelper(conn *wire.Conn, files Files) {
	h := &helper{conn: conn, ends: make(chan wire.Done, 1), files: files, reopened: Files{}}
	go h.serve()
	done := <-h.ends

	// sbx exits on the last message, and whoever waits for sbx expects all this to be over.
	h.busy.Lock()
	// If sbx was killed the supervisor is ending too. It has System V objects to remove, which no namespace takes along.
	for deadline := time.Now().Add(clearingUp); h.view == nil && h.supervising.Load() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	sys.EndDescendants()
	for original, replacement := range h.reopened {
		copyOffset(replacement, original) // for the next command of a script
	}
	if h.ownTemp != "" {
		_ = tempdir.Remove(h.ownTemp) // sbx tries again, and can say why it fails
	}
	_ = conn.Send(&done) // with sbx gone there is nobody to tell
}

func (h *helper) end(done wire.Done) {
	select {
	case h.ends <- done:
	default:
	}
}

// serve answers requests, and ends the run when sbx hangs up or is killed.
func (h *helper) serve() {
	defer h.end(wire.Done{})
	for {
		request, fds, err := h.conn.Receive()
		if err != nil {
			return
		}
		h.busy.Lock()
		result, err := h.handle(request, fds)
		h.busy.Unlock()
		sys.Close(fds...)
		if sendReply(h.conn, result, err) != nil {
			return
		}
	}
}

// sendReply answers a request with its failure, or with a descriptor that it
// then closes, or with neither.
func sendReply(conn *wire.Conn, result int, failure error) error {
	switch {
	case failure != nil:
		return conn.Send(&wire.Reply{Failure: failure.Error()})
	case result >= 0:
		defer sys.Close(result)
		return conn.Send(&wire.Reply{}, result)
	}
	return conn.Send(&wire.Reply{})
}

func openSocket(r *wire.OpenSocket) (int, error) {
	if r.Datagrams {
		return unix.Socket(r.Family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	}
	return unix.Socket(r.Family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}

// handle returns a descriptor for sbx, or -1.
func (h *helper) handle(request wire.Message, fds []int) (result int, err error) {
	switch r := request.(type) {
	case *wire.Prepare:
		if h.view, err = namespaces.Prepare(); err != nil || !r.Network {
			return -1, err
		}
		return namespaces.OpenNetwork()
	case *wire.OpenSocket:
		return openSocket(r)
	case *wire.SetUp:
		return h.setUp(r, ruleset.Pair{Command: fds[0], Supervisor: append(fds, -1)[1], ABI: r.LandlockABI})
	case *wire.Remount:
		return -1, h.view.Renew()
	}
	return -1, fmt.Errorf("unexpected request %T", request)
}

// setUp builds the sandbox, and returns the socket on which sbx starts the command.
func (h *helper) setUp(s *wire.SetUp, rulesets ruleset.Pair) (int, error) {
	// 1. No descriptor that sbx inherited by accident may get further than here.
	if err := closeAllOnExec(); err != nil {
		return -1, fmt.Errorf("closing stray descriptors: %w", err)
	}
	// 2. Make the mounts and the temp directory. A Landlock rule binds to a file
	// that exists, so this comes before the rules.
	var readOnly map[int]int
	var err error
	if s.Mounts != nil {
		if readOnly, err = h.view.Build(s.Mounts, s.Capabilities != 0); err != nil {
			return -1, err
		}
	}
	if s.OwnTemp != "" {
		if err := os.Mkdir(s.OwnTemp, 0o700); err != nil {
			return -1, fmt.Errorf("creating the temp directory: %w", err)
		}
		h.ownTemp = s.OwnTemp
	}
	// 3. Complete the rulesets, to which sbx has added the host's paths. A
	// rule added after a ruleset is enforced would have no effect.
	if err := rulesets.Grant(s.Grants); err != nil {
		return -1, err
	}
	if s.Mounts != nil {
		if err := h.view.GrantQueues(rulesets); err != nil {
			return -1, fmt.Errorf("granting the message queues: %w", err)
		}
	}
	for fd := range h.files {
		err := rulesets.GrantInherited(fd)
		if handle, ok := readOnly[fd]; ok && err == nil {
			h.reopened[fd], err = reopen(handle, fd)
		}
		if err != nil {
			return -1, fmt.Errorf("passing on descriptor %d: %w", fd, err)
		}
	}
	// 4. Start the supervisor, which starts the launcher and waits for the command.
	maps.Copy(h.files, h.reopened)
	pid, socket, err := startSupervisor(h.files, s.Capabilities, rulesets.Supervisor)
	if err != nil {
		return -1, fmt.Errorf("starting the supervisor: %w", err)
	}
	h.supervising.Store(true)
	go h.follow(pid)
	maps.DeleteFunc(h.files, func(number, fd int) bool { return fd != number }) // their offsets are still needed
	if err := errors.Join(standGuard(), release(h.files, s.SharedStderr)); err != nil {
		return -1, err
	}
	// 5. Keep the mounts in place, from before sbx can start the command.
	if s.Mounts != nil {
		h.view.Watch(s.Watched, func(err error) { h.end(wire.Done{Unprotected: err.Error()}) })
	}
	return socket, nil
}

// startSupervisor does so from a thread that has given up its privileges and, if
// there are calls to answer, entered a Landlock domain. So the kernel also bounds
// what the supervisor performs for the command. The command's domain will lie
// inside that one, which lets the supervisor read its memory and not the reverse.
func startSupervisor(files Files, capabilities uint32, supervisorRuleset int) (pid, socket int, err error) {
	var thread sync.WaitGroup
	thread.Go(func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		if err = dropPrivileges(capabilities); err == nil && supervisorRuleset >= 0 {
			err = ruleset.Enforce(supervisorRuleset)
		}
		if err == nil {
			pid, socket, err = spawn(supervisorRole, files, nil)
		}
	})
	thread.Wait()
	return pid, socket, err
}

// follow ends the run when the supervisor ends. Before Landlock ABI 6, a command
// in namespaces can signal it. Killing it only ends the run, but stopping it would
// switch the timeout off.
func (h *helper) follow(supervisor int) {
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(supervisor, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err == nil && status.Stopped():
			_ = unix.Kill(supervisor, unix.SIGCONT) // it is not reaped, so the number is still its own
		default:
			h.supervising.Store(false)
			h.end(wire.Done{})
			return
		}
	}
}

// dropPrivileges leaves the calling thread, and all that it starts, no
// capabilities beyond keep and no way to gain any.
func dropPrivileges(keep uint32) error {
	keep &= sys.HeldCapabilities()
	for capability := range uintptr(64) {
		// A refusal means that the kernel knows no further capability, or that this
		// thread may not change the bounding set, which no_new_privs makes harmless.
		if uint64(keep)&(1<<capability) == 0 && unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) != nil {
			break
		}
	}
	if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), sys.SetCapabilities(keep)); err != nil {
		return fmt.Errorf("dropping privileges: %w", err)
	}
	return nil
}
