package launch

import (
	"io"
	"os"
	"syscall"
)

// socketPair returns two connected, blocking, close-on-exec sockets. macOS
// cannot set the flag atomically, hence the lock.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// channels makes socket pairs between sbx and a child. It keeps the first
// error, so callers check once.
type channels struct {
	ours, theirs []*os.File
	err          error
}

// add returns sbx's end of a new pair, and the child's descriptor.
func (c *channels) add() (*os.File, uintptr) { return c.keep(socketPair()) }

// addInput is add for a pipe that the child reads.
func (c *channels) addInput() (*os.File, uintptr) {
	theirs, ours, err := os.Pipe()
	return c.keep(ours, theirs, err)
}

func (c *channels) keep(ours, theirs *os.File, err error) (*os.File, uintptr) {
	if err != nil {
		c.err = err
		return nil, 0
	}
	c.ours, c.theirs = append(c.ours, ours), append(c.theirs, theirs)
	return ours, theirs.Fd()
}

// spawn starts a program with an empty environment, in the given process group
// or, for 0, a new one. It closes the child's ends, and on failure sbx's too.
func (c *channels) spawn(args []string, fds []uintptr, group int) (pid int, err error) {
	if err = c.err; err == nil {
		pid, err = syscall.ForkExec(args[0], args, &syscall.ProcAttr{
			Dir: "/", Files: fds, Sys: &syscall.SysProcAttr{Setpgid: true, Pgid: group},
		})
	}
	closeAll(c.theirs...)
	if err != nil {
		closeAll(c.ours...)
	}
	return pid, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// readDiagnostics delivers the start of what a helper prints, when it has ended.
func readDiagnostics(output *os.File) <-chan string {
	printed := make(chan string, 1)
	go func() {
		defer output.Close()
		start, _ := io.ReadAll(io.LimitReader(output, 4096))
		_, _ = io.Copy(io.Discard, output)
		printed <- string(start)
	}()
	return printed
}
