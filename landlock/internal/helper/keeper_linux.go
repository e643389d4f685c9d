package helper

import (
	"fmt"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// keeper is the parent of a group's helpers. It is PID 1 of the namespaces
// that they share or, without those, a subreaper. It exists because a Go program
// cannot join a user namespace: it can only be started in one.
//
//	sbx
//	└─ keeper          user, PID, IPC and network namespaces
//	   ├─ helper       a mount namespace, and below it all that a lone sandbox has
//	   └─ helper
//
// Like a helper it takes requests from sbx alone, and when sbx hangs up or is
// killed it ends every process below it.
type keeper struct {
	// helpers are those that have not been reaped. Any other child is an orphan.
	helpers map[int]bool
}

func runKeeper(conn *wire.Conn) {
	k := &keeper{helpers: map[int]bool{}}
	// Caught, these neither end this process nor stay ignored in its children.
	signal.Notify(make(chan os.Signal, 1), withstood...)
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)

	type request struct {
		message wire.Message
		fds     []int
	}
	requests := make(chan request)
	go func() {
		defer close(requests)
		for {
			message, fds, err := conn.Receive()
			if err != nil {
				return
			}
			requests <- request{message, fds}
		}
	}()
	for healthy := true; healthy; {
		select {
		case r, sbxLives := <-requests:
			if healthy = sbxLives; healthy {
				result, err := k.handle(r.message, r.fds)
				sys.Close(r.fds...)
				healthy = sendReply(conn, result, err) == nil
			}
		case <-children:
			healthy = k.reapHelpers()
		}
	}
	// The end of a PID 1 takes the whole namespace with it.
	if os.Getpid() != 1 {
		k.endSandboxes()
	}
}

// endSandboxes kills the helpers first, on which sbx hangs up on their supervisors.
// Those end their commands, and need a moment to remove the System V objects.
func (k *keeper) endSandboxes() {
	for pid := range k.helpers {
		_ = unix.Kill(pid, unix.SIGKILL) // it is not reaped, so the number is still its own
	}
	awaitChildren(clearingUp)
	sys.EndDescendants()
}

// handle serves one request, on the keeper's main thread.
func (k *keeper) handle(request wire.Message, fds []int) (int, error) {
	switch r := request.(type) {
	case *wire.OpenSocket:
		return openSocket(r)
	case *wire.Spawn:
		return k.spawnHelper(r, fds)
	}
	return -1, fmt.Errorf("unexpected request %T", request)
}

func (k *keeper) spawnHelper(r *wire.Spawn, fds []int) (int, error) {
	// Without this, executing the helper would give root every capability in the user namespace.
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return -1, fmt.Errorf("setting no_new_privs: %w", err)
	}
	if err := becomeReaper(); err != nil {
		return -1, err
	}
	files := Files{}
	for i, number := range r.Numbers {
		files[number] = fds[i]
	}
	attributes := detach(files, r.OwnTerminal)
	if r.OwnMounts {
		attributes.Unshareflags = unix.CLONE_NEWNS
	}
	pid, socket, err := spawn(helperRole, files, attributes)
	if err == nil {
		k.helpers[pid] = true
	}
	return socket, err
}

// reapHelpers reports false if a helper was killed or stopped. Its sandbox's
// mounts are then no longer kept in place, so the whole group must end.
func (k *keeper) reapHelpers() bool {
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED|unix.WALL, nil)
		if pid <= 0 {
			return true
		}
		if !status.Stopped() {
			delete(k.helpers, pid)
		}
		if !status.Exited() || status.ExitStatus() != 0 {
			return false
		}
	}
}
