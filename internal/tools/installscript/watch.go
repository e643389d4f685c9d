package installscript

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// tailSize is how much of a program's last output is kept.
const tailSize = 32 << 10

// watch runs a program, passing its standard error on, and returns its status as
// a shell would, with the end of that output.
func watch(args []string) (status int, tail string, err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = reader.Close() }()
	cmd := &exec.Cmd{Path: systemShell, Args: throughShell(args), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: writer}
	signals := catchSignals()
	err = cmd.Start()
	_ = writer.Close()
	if err != nil {
		return 0, "", err
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s)
		}
	}()
	output := &relay{from: reader}
	copied := make(chan struct{})
	go func() {
		output.copy()
		close(copied)
	}()
	_ = cmd.Wait() // the status is read below

	// A process left in the background may hold the pipe open for ever.
	_ = reader.SetReadDeadline(time.Now())
	<-copied
	output.finish()

	if ended, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && ended.Signaled() {
		return 128 + int(ended.Signal()), string(output.tail), nil
	}
	return cmd.ProcessState.ExitCode(), string(output.tail), nil
}

// catchSignals leaves alone those that are ignored, so that the program inherits that.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 4)
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

// relay copies a pipe to standard error, and remembers the end.
type relay struct {
	from *os.File
	tail []byte
}

func (r *relay) pass(data []byte) {
	_, _ = os.Stderr.Write(data)
	r.tail = append(r.tail, data...)
	r.tail = r.tail[max(0, len(r.tail)-tailSize):]
}

func (r *relay) copy() {
	for buffer := make([]byte, tailSize); ; {
		n, err := r.from.Read(buffer)
		if r.pass(buffer[:n]); err != nil {
			return
		}
	}
}

// finish passes on what the program left in the pipe. If something still writes
// to it, cat takes over, or that writer would die of SIGPIPE.
func (r *relay) finish() {
	fd := int(r.from.Fd())
	if unix.SetNonblock(fd, true) != nil {
		return
	}
	buffer := make([]byte, 1<<20) // no pipe holds more
	if n, _ := unix.Read(fd, buffer); n > 0 {
		r.pass(buffer[:n])
	}
	n, _ := unix.Read(fd, buffer)
	if n == 0 {
		return
	}
	r.pass(buffer[:max(n, 0)])
	if unix.SetNonblock(fd, false) == nil {
		rest := exec.Command("cat")
		rest.Stdin, rest.Stdout = r.from, os.Stderr
		_ = rest.Start()
	}
}
