// Package spawn forks a child that makes a prepared list of system calls.
//
// Confinement must be applied between fork and exec, by a process with one
// thread. syscall.ForkExec has no place for Landlock or seccomp there, and
// applying them to a thread of the parent would leave a thread that shares the
// supervisor's memory within the command's reach.
package spawn

import (
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Step is one system call. Unless it says otherwise, its failure ends the child.
type Step struct {
	name string
	call uintptr
	args [6]uintptr
	// results are where the child stores what the call returns.
	results []*int32
	// optional steps may fail. A search step is an execve whose failure leads to
	// the next candidate; a script step runs only after one failed with ENOEXEC.
	optional, search, script bool
}

// Optional lets the step fail.
func (s *Step) Optional() { s.optional = true }

// Set replaces an argument.
func (s *Step) Set(arg int, value uintptr) { s.args[arg] = value }

// Store has the step's result written to *result, for later steps to read.
func (s *Step) Store(result *int32) { s.results = append(s.results, result) }

// Feed passes the step's result, a descriptor, as an argument of a later step.
func (s *Step) Feed(later *Step, arg int) {
	s.Store((*int32)(unsafe.Pointer(&later.args[arg]))) // the low half: both architectures are little-endian
}

// Program is what a child will do. It ends with an exec or with status 0.
type Program struct {
	steps []*Step
	// memory keeps alive what the steps know only by address.
	memory []unsafe.Pointer
	// The child reports on its end of a socket pair, which closes on exec.
	parentEnd, childEnd int
	report              failure
	thread              Thread
}

// failure is the child's message: the step that failed, counted from 1. With
// step 0 it only carries a descriptor.
type failure struct{ step, errno uint32 }

// New starts an empty program. The child's own descriptor is at or above minFD,
// clear of those that steps will overwrite.
func New(minFD int) (*Program, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, sys.Wrap("socketpair", err)
	}
	p := &Program{parentEnd: pair[0], childEnd: pair[1]}
	if p.childEnd < minFD {
		p.childEnd, err = unix.FcntlInt(uintptr(pair[1]), unix.F_DUPFD_CLOEXEC, minFD)
		sys.Close(pair[1])
		if err != nil {
			sys.Close(pair[0])
			return nil, sys.Wrap("moving a descriptor", err)
		}
	}
	// So that SendResult fails if the parent died before PDEATHSIG was set. The
	// child would otherwise wait for ever in its first trapped call.
	p.Add("closing the parent's end", unix.SYS_CLOSE, uintptr(p.parentEnd))
	return p, nil
}

// Add appends a call. Its name is used in errors.
func (p *Program) Add(name string, call uintptr, args ...uintptr) *Step {
	step := &Step{name: name, call: call}
	copy(step.args[:], args)
	p.steps = append(p.steps, step)
	return step
}

// Address returns value's address, to pass to a step.
func Address[T any](p *Program, value *T) uintptr {
	p.memory = append(p.memory, unsafe.Pointer(value))
	return uintptr(unsafe.Pointer(value))
}

// String returns the address of s as a C string.
func (p *Program) String(s string) uintptr { return Address(p, &append([]byte(s), 0)[0]) }

// cStrings returns a list of C strings, as execve takes them.
func (p *Program) cStrings(list []string) []uintptr {
	addresses := make([]uintptr, len(list)+1)
	for i, s := range list {
		addresses[i] = p.String(s)
	}
	return addresses
}

// RestoreSignals gives the child default dispositions, apart from the ignored
// set, and then the mask of the forking thread. Until then all are blocked.
func (p *Program) RestoreSignals(ignored uint64) {
	p.Add("resetting signals", resetSignals, uintptr(ignored))
	p.Add("unblocking signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, Address(p, &p.thread.mask), 0, sys.SigsetSize)
}

// SendResult sends the descriptor that the last step returned to Child.Receive.
func (p *Program) SendResult() {
	rights := unix.UnixRights(0)
	p.steps[len(p.steps)-1].Store((*int32)(unsafe.Pointer(&rights[unix.CmsgLen(0)])))
	data := &unix.Iovec{Base: (*byte)(unsafe.Pointer(&failure{}))}
	data.SetLen(int(unsafe.Sizeof(failure{})))
	message := &unix.Msghdr{Iov: data, Iovlen: 1, Control: &rights[0]}
	message.SetControllen(len(rights))
	p.Add("handing out a descriptor", unix.SYS_SENDMSG, uintptr(p.childEnd), Address(p, message))
}

// Exec executes the first candidate that works, as execvp does: one that is not
// a program is given to the shell, and EACCES is reported if none does.
func (p *Program) Exec(candidates, args, env []string) {
	argv, envp, shell := p.cStrings(args), Address(p, &p.cStrings(env)[0]), p.String("/bin/sh")
	for _, candidate := range candidates {
		path := p.String(candidate)
		p.Add("", unix.SYS_EXECVE, path, Address(p, &argv[0]), envp, filter.FirstExec).search = true
		shellArgv := append([]uintptr{shell, path}, argv[1:]...)
		p.Add("", unix.SYS_EXECVE, shell, Address(p, &shellArgv[0]), envp).script = true
	}
}

// ExecError is the failure of Exec, as opposed to that of an earlier step.
type ExecError struct{ Errno unix.Errno }

func (e ExecError) Error() string { return "execve: " + e.Errno.Error() }

// Child is a forked program. It may share the caller's memory until it executes,
// so the caller must Receive until that returns -1, and then reaps it.
type Child struct {
	PID     int
	program *Program
}

// Fork runs the program in a child, which inherits the calling thread's
// credentials and confinement.
func (p *Program) Fork() (*Child, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	syscall.ForkLock.RLock()
	pid, errno := p.thread.Clone(0, runSteps, unsafe.Pointer(p))
	syscall.ForkLock.RUnlock()
	sys.Close(p.childEnd)
	if errno != 0 {
		sys.Close(p.parentEnd)
		return nil, errno
	}
	return &Child{PID: int(pid), program: p}, nil
}

// Receive returns the descriptor of the next SendResult, or -1 once the child
// has executed or finished.
func (c *Child) Receive() (int, error) {
	var message [unsafe.Sizeof(failure{})]byte
	fds, err := wire.ReadFull(c.program.parentEnd, message[:])
	if len(fds) == 1 {
		return fds[0], nil
	}
	sys.Close(c.program.parentEnd)
	if errors.Is(err, io.EOF) {
		return -1, nil
	}
	step, errno := binary.NativeEndian.Uint32(message[:]), unix.Errno(binary.NativeEndian.Uint32(message[4:]))
	switch {
	case err != nil:
		return -1, err
	case step == 0:
		return -1, sys.Wrap("receiving a descriptor", unix.EMFILE)
	case c.program.steps[step-1].call == unix.SYS_EXECVE:
		return -1, ExecError{errno}
	default:
		return -1, sys.Wrap(c.program.steps[step-1].name, errno)
	}
}
