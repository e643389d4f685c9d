package stage

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/spawn"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// launch forks the command. terminal is the controlling terminal, or -1.
func (s *stage) launch(terminal int) (*spawn.Child, error) {
	free := 0
	for _, file := range s.Files {
		free = max(free, file.Number+1)
	}
	program, err := spawn.New(free)
	if err != nil {
		return nil, err
	}
	s.addProcessSteps(program, terminal)
	s.addConfinementSteps(program)
	// Last before exec: it may overwrite descriptors that earlier steps need.
	moved, err := s.addFileSteps(program, free)
	defer sys.Close(moved...)
	if err != nil {
		return nil, err
	}
	for _, limit := range s.Command.Rlimits {
		value := spawn.Address(program, &unix.Rlimit{Cur: limit.Soft, Max: limit.Hard})
		program.Add("setting a limit", unix.SYS_PRLIMIT64, 0, uintptr(limit.Resource), value)
	}
	program.Exec(candidates(s.Command.Args[0], s.Command.Env), s.Command.Args, s.Command.Env)
	child, err := program.Fork()
	return child, sys.Wrap("fork", err)
}

func (s *stage) addProcessSteps(program *spawn.Program, terminal int) {
	if s.Cgroup >= 0 {
		program.Add("joining the cgroup", unix.SYS_WRITE, uintptr(s.Cgroup), program.String("0"), 1)
	}
	program.Add("setpgid", unix.SYS_SETPGID)
	if s.Command.Foreground && terminal >= 0 {
		// Signals are still blocked, so this raises no SIGTTOU.
		group := new(int32)
		program.Add("getpid", unix.SYS_GETPID).Store(group)
		program.Add("taking the terminal", unix.SYS_IOCTL, uintptr(terminal), unix.TIOCSPGRP, spawn.Address(program, group)).Optional()
	}
	program.RestoreSignals(s.Command.IgnoredSignals)
}

func (s *stage) addConfinementSteps(program *spawn.Program) {
	header, data := sys.Capabilities(s.Plan.Capabilities, 0)
	program.Add("dropping capabilities", unix.SYS_CAPSET, spawn.Address(program, header), spawn.Address(program, data))
	// The stage's own directory is still the host's, below the mounts.
	program.Add("entering "+s.Command.Dir, unix.SYS_CHDIR, program.String(s.Command.Dir))
	program.Add("setting PDEATHSIG", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	program.Add("enforcing Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(s.Ruleset))

	flags := uintptr(filterFlags)
	if s.Plan.Supervised {
		flags |= ListenerFlags
	}
	program.Add("installing the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, spawn.Address(program, linkFilter(s.Plan.Filter)))
	if s.Plan.Supervised {
		program.SendResult()
	}
}

// ListenerFlags ask for a listener whose calls, once received, are not
// interrupted by a signal. A restarted call would be performed twice.
const ListenerFlags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV

// addFileSteps puts each file at its number. Sources below free are first
// copied above it, where no step overwrites them; the caller closes the copies.
func (s *stage) addFileSteps(program *spawn.Program, free int) (moved []int, err error) {
	for _, file := range s.Files {
		source := file.Source
		if source == file.Number && source < 3 {
			continue
		}
		if source < free {
			if source, err = unix.FcntlInt(uintptr(source), unix.F_DUPFD_CLOEXEC, free); err != nil {
				return moved, sys.Wrap("moving a descriptor", err)
			}
			moved = append(moved, source)
		}
		program.Add("passing on a descriptor", unix.SYS_DUP3, uintptr(source), uintptr(file.Number))
	}
	return moved, nil
}

// candidates lists where execvp would look for a program.
func candidates(name string, env []string) []string {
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
	var paths []string
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		// Each attempt may be a trapped call, so those that cannot work are left out.
		if path := dir + "/" + name; dir[0] != '/' || !errors.Is(unix.Stat(path, new(unix.Stat_t)), unix.ENOENT) {
			paths = append(paths, path)
		}
	}
	if paths == nil {
		return []string{""} // which fails with ENOENT
	}
	return paths
}
