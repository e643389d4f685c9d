package helper

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// runLauncher confines its thread and executes the command from it. That ends
// the other threads before the command's first instruction.
func runLauncher(parent *wire.Conn) {
	// With the parent gone there is nobody to tell.
	if errno, err := launch(parent); err != nil {
		_ = parent.Send(&wire.Failed{Reason: err.Error()})
	} else {
		_ = parent.Send(&wire.Started{Errno: errno})
	}
}

// launch returns why the program could not be executed, or else why it could not be confined.
func launch(parent *wire.Conn) (unix.Errno, error) {
	l, fds, err := wire.Await[*wire.Launch](parent)
	if err != nil {
		return 0, err
	}
	commandRuleset, cgroup := fds[0], append(fds, -1)[1]

	// 1. Do what the sandbox would refuse or trap.
	if err := unix.Chdir(l.Dir); err != nil {
		return 0, fmt.Errorf("entering %s: %w", l.Dir, err)
	}
	attempts, err := planExec(l.Args, l.Env)
	if err != nil {
		return 0, fmt.Errorf("an argument or a variable holds a NUL byte: %w", err)
	}
	// Go raises its own limit on open files, and restores the inherited one only
	// on its way into an exec. This one is bound to fail.
	_ = syscall.Exec("", nil, nil)
	if l.Umask != nil {
		unix.Umask(l.Umask.Bits)
	}
	if l.Foreground {
		takeTerminal()
	}
	// If the parent is dead already, step 3 fails.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return 0, fmt.Errorf("tying the command to its parent: %w", err)
	}

	// 2. Confine this thread. Landlock is first, since the filter may forbid it.
	if err := ruleset.Enforce(commandRuleset); err != nil {
		return 0, err
	}
	listener, err := filter.Install(filter.Link(l.Filter), l.Supervised)
	if err != nil {
		return 0, fmt.Errorf("installing the seccomp filter: %w", err)
	}

	// 3. Hand the listener over. A trapped call before this would wait for ever,
	// and so would one after the supervisor's death if a copy stayed here.
	if l.Supervised {
		err = parent.Send(&wire.Confined{}, listener)
		sys.Close(listener)
	} else {
		err = parent.Send(&wire.Confined{})
	}
	if err != nil {
		return 0, err
	}

	// 4. Take on the limits. They may leave the Go runtime no room for another
	// thread or page, so they come last and nothing after them allocates.
	if cgroup >= 0 {
		if _, err := unix.Write(cgroup, []byte("0")); err != nil {
			return 0, fmt.Errorf("joining the cgroup: %w", err)
		}
	}
	for _, limit := range l.Rlimits {
		if err := unix.Setrlimit(limit.Resource, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}); err != nil {
			return 0, fmt.Errorf("setting a limit: %w", err)
		}
	}
	return execute(attempts), nil
}

// takeTerminal blocks SIGTTOU meanwhile, which would stop a background job that tried this.
func takeTerminal() {
	var before unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &unix.Sigset_t{Val: [16]uint64{sys.SignalBit(unix.SIGTTOU)}}, &before) // cannot fail
	giveTerminal(os.Getpid())
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
}

// attempt is one place where the program may be.
type attempt struct{ direct, byShell execve }

// execve holds the arguments of that call. syscall.Exec would allocate them.
type execve struct {
	path      *byte
	args, env []*byte
}

func (e execve) call() unix.Errno {
	_, _, errno := unix.RawSyscall(unix.SYS_EXECVE,
		uintptr(unsafe.Pointer(e.path)), uintptr(unsafe.Pointer(&e.args[0])), uintptr(unsafe.Pointer(&e.env[0])))
	return errno
}

func planExec(args, env []string) ([]attempt, error) {
	argv, argsErr := syscall.SlicePtrFromStrings(args)
	envp, envErr := syscall.SlicePtrFromStrings(env)
	if err := errors.Join(argsErr, envErr); err != nil {
		return nil, err
	}
	var attempts []attempt
	for _, candidate := range candidates(args[0], env) {
		paths, err := syscall.SlicePtrFromStrings([]string{"/bin/sh", candidate})
		if err != nil {
			return nil, err
		}
		attempts = append(attempts, attempt{execve{paths[1], argv, envp}, execve{paths[0], slices.Concat(paths[:2], argv[1:]), envp}})
	}
	return attempts, nil
}

// execute does as execvp does: a file that is no program goes to the shell, and
// one that may not be executed is reported only if no later one works.
func execute(attempts []attempt) unix.Errno {
	failure := unix.ENOENT
	for _, a := range attempts {
		switch errno := a.direct.call(); errno {
		case unix.ENOEXEC:
			return a.byShell.call()
		case unix.ENOENT, unix.ENOTDIR, unix.EACCES:
			if failure != unix.EACCES {
				failure = errno
			}
		default:
			return errno
		}
	}
	return failure
}

// candidates lists where execvp would look for a program.
func candidates(name string, env []string) (paths []string) {
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	search := "/usr/local/bin:/usr/bin:/bin"
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
			break
		}
	}
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		// Each attempt may be a trapped call, so those that cannot work are left out.
		if path := dir + "/" + name; !errors.Is(unix.Stat(path, new(unix.Stat_t)), unix.ENOENT) {
			paths = append(paths, path)
		}
	}
	return paths
}
