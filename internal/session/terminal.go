package session

import (
	"os"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal relays between the caller's terminal and a new one for the command. A
// holder's processes are in another session, where the caller's cannot be the
// controlling one. Its methods take nil for a call that has no terminal.
type terminal struct {
	// outer is the caller's, as a descriptor for writing if there is one.
	outer         int
	hasInput      bool
	master, slave *os.File
	masterFD      int

	mu sync.Mutex
	// saved is set while the outer terminal is raw, and its keys are the command's.
	saved    *term.State
	finished bool
}

// openTerminal replaces those of the standard streams that are a terminal.
func openTerminal(stdio []int) (t *terminal, err error) {
	for number, fd := range stdio {
		if !term.IsTerminal(fd) {
			continue
		}
		if t == nil {
			t = &terminal{hasInput: number == unix.Stdin}
			if t.master, t.slave, err = pty.Open(); err != nil {
				return nil, err
			}
		}
		t.outer, stdio[number] = fd, int(t.slave.Fd())
	}
	if t == nil {
		return nil, nil
	}
	t.masterFD = int(t.master.Fd())
	t.resize()
	modes, err := unix.IoctlGetTermios(t.outer, getTermios)
	if err == nil {
		if !t.hasInput { // the outer terminal then goes on translating line ends
			modes.Oflag &^= unix.OPOST
		}
		err = unix.IoctlSetTermios(int(t.slave.Fd()), setTermios, modes)
	}
	if err == nil {
		err = unix.SetNonblock(t.masterFD, true)
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *terminal) resize() {
	if size, err := unix.IoctlGetWinsize(t.outer, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(t.masterFD, unix.TIOCSWINSZ, size) // the old size stays
	}
}

// take makes the outer terminal raw, unless sbx is a background job.
func (t *terminal) take() {
	if t == nil || !t.hasInput {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	if t.saved == nil && !t.finished && (err != nil || foreground == unix.Getpgrp()) {
		t.saved, _ = term.MakeRaw(unix.Stdin) // without it the command gets no input
	}
	t.resize()
}

func (t *terminal) isTaken() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.saved != nil
}

// giveBack shows what the command has written so far, and restores the outer terminal.
func (t *terminal) giveBack() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	const mostWaiting = 256 << 10 // more than a terminal holds; a background process may never pause
	for shown, n := 0, 1; n > 0 && shown < mostWaiting && !t.finished; shown += n {
		n = t.show()
	}
	if t.saved != nil {
		_ = term.Restore(unix.Stdin, t.saved) // it has hung up
		t.saved = nil
	}
}

// show passes on one read's worth of output. It needs t.mu.
func (t *terminal) show() int {
	var buffer [32 << 10]byte
	n, _ := unix.Read(t.masterFD, buffer[:])
	writeAll(t.outer, buffer[:max(n, 0)])
	return n
}

// relay starts copying in both directions. This process keeps the slave open, so
// the master never reports an end.
func (t *terminal) relay() {
	if t == nil {
		return
	}
	t.take()
	go func() {
		for finished := false; !finished && await(t.masterFD, false); {
			t.mu.Lock()
			if finished = t.finished; !finished {
				finished = t.show() == 0
			}
			t.mu.Unlock()
		}
	}()
	if t.hasInput {
		go t.passKeys()
	}
}

func (t *terminal) passKeys() {
	keys := make([]byte, 4096)
	for await(unix.Stdin, false) {
		if !t.isTaken() { // what was typed is the shell's
			time.Sleep(50 * time.Millisecond)
			continue
		}
		n, err := unix.Read(unix.Stdin, keys)
		if n <= 0 && err != unix.EINTR && err != unix.EAGAIN {
			return
		}
		writeAll(t.masterFD, keys[:max(n, 0)])
	}
}

// finish ends the relay, and returns the master.
func (t *terminal) finish() int {
	t.giveBack()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.finished = true
	return t.masterFD
}

func (t *terminal) close() {
	if t != nil {
		t.finish()
		_, _ = t.master.Close(), t.slave.Close()
	}
}

// await waits until fd can be read or written. It uses select, since on macOS poll does not take devices.
func await(fd int, writing bool) bool {
	for {
		var reads, writes unix.FdSet
		if writing {
			writes.Set(fd)
		} else {
			reads.Set(fd)
		}
		if _, err := unix.Select(fd+1, &reads, &writes, nil, nil); err != unix.EINTR {
			return err == nil
		}
	}
}

// writeAll drops what a terminal that has hung up cannot take.
func writeAll(fd int, data []byte) {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil && err != unix.EINTR && (err != unix.EAGAIN || !await(fd, true)) {
			return
		}
		data = data[max(n, 0):]
	}
}
