// Package execvp finds and starts a program as execvp(3) does, for a caller that
// is already in the sandbox and so sees the PATH that the command would.
package execvp

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/sandbox"
)

// Start returns the child's PID, or a *sandbox.ExecError.
func Start(args []string, attributes *syscall.ProcAttr) (pid int, err error) {
	pid, err = startFirst(args, attributes)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return 0, &sandbox.ExecError{Program: args[0], Errno: errno}
	}
	return pid, err
}

// startFirst reports a file that is there but cannot be run only if no later one
// can. One with no #! goes to sh.
func startFirst(args []string, attributes *syscall.ProcAttr) (pid int, err error) {
	failure := unix.ENOENT
	for _, path := range candidates(args[0], attributes) {
		pid, err = syscall.ForkExec(path, args, attributes)
		if errors.Is(err, unix.ENOEXEC) {
			return syscall.ForkExec("/bin/sh", slices.Concat([]string{"sh", path}, args[1:]), attributes)
		}
		if errors.Is(err, unix.EACCES) {
			failure = unix.EACCES
		} else if !errors.Is(err, unix.ENOENT) {
			return pid, err
		}
	}
	return 0, failure
}

// candidates passes over a directory that the sandbox hides, whose error would
// otherwise end the search.
func candidates(program string, attributes *syscall.ProcAttr) (paths []string) {
	if program == "" || strings.Contains(program, "/") {
		return []string{program}
	}
	for dir := range strings.SplitSeq(SearchPath(attributes.Env), ":") {
		if !filepath.IsAbs(dir) {
			dir = cmp.Or(attributes.Dir, ".") + "/" + dir
		}
		// Not cleaned: what ".." means depends on the links before it.
		if path := strings.TrimSuffix(dir, "/") + "/" + program; unix.Access(path, unix.F_OK) == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// SearchPath returns the PATH in env, or the one that is used without it.
func SearchPath(env []string) string {
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			return value
		}
	}
	return "/usr/local/bin:/usr/bin:/bin"
}
