// Package sandbox is the contract between a run and the backend that confines it,
// which is package landlock on Linux and package seatbelt on macOS. A run goes
// through these steps:
//
//  1. It opens a [Sandbox] for a profile. The backend refuses if this host cannot
//     enforce the profile.
//  2. It serves the proxy on [Sandbox.Proxy], and builds the command's environment
//     from that address and [Sandbox.TempDir].
//  3. It starts one command, and reads [Process.Events] until the command ends.
//  4. It closes the Sandbox, which ends whatever still runs.
//
// A backend confines files, processes and direct network access. It does not
// filter the environment or apply command rules, so programs should use the
// module's root package, which does all of it.
package sandbox

import (
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Options are what a backend needs to know, besides the profile, to plan a run.
type Options struct {
	// SharedTemp is an existing directory that serves as the temp directory and
	// outlives the run. When it is empty the backend makes a private one and
	// removes it, even if sbx is killed.
	SharedTemp string
	// KeepFDs are the descriptors, besides 0, 1 and 2, that the command
	// inherits under the same numbers.
	KeepFDs []int
	// Stdio are the command's descriptors 0, 1 and 2; nil stands for this
	// process's own. ExtraFiles[i], unless it is nil, is its descriptor 3+i.
	// The caller keeps these files open until Start returns, and then closes them.
	Stdio      [3]*os.File
	ExtraFiles []*os.File
	// Detached starts the command in a new session. It then has no controlling
	// terminal, and can neither read nor take the caller's.
	Detached bool
	// MaskedTexts is what the command reads in the profile's masked files, as
	// [profile.Profile.MaskedTexts] gives it. If it is nil, no key is brokered.
	MaskedTexts map[string]string
	// OwnTerminal, in a SharedGroup, makes the first of Stdio that is a terminal the
	// command's controlling one. It must be a new pseudo-terminal.
	OwnTerminal bool
	// Explain asks for every file denial, at some cost in speed.
	Explain bool
	// Searches says that the command may open every file of a tree. Fewer opens are then
	// slowed to make a closed file look absent. What can be read stays the same.
	Searches bool
	// OnDenial receives denials, possibly from several goroutines at once. All
	// calls have returned when Close does.
	OnDenial func(Denial)
	// Rewrite is offered each attempt to rename a file onto one of Rewritable,
	// which are protected files. If it returns nil it has stored what it
	// accepts of the untrusted content, and the rename appears to have worked.
	// It is also told, with no content, of an attempt to create one that is absent.
	// Only a backend with a supervisor calls it.
	Rewrite    func(path string, content []byte) error
	Rewritable []string
	// HiddenFiles say how some unreadable files should look to stat, where the
	// backend does not show the real ones.
	HiddenFiles []access.HiddenFile
	// OnWatchedName is told where the command creates, links, renames onto, opens
	// for writing or changes the mode of a path with a component in WatchNames.
	// It gets the absolute path, as the command sees it, up to the last such
	// component, and the new spelling whenever a directory above that is renamed.
	// The call may have failed, and the path may be gone. It gets "" once if some
	// paths had to be dropped. Calls come one at a time and hold the command up;
	// all have returned when Close does.
	//
	// Only a backend with a supervisor calls it, for the calls that it traps. The
	// reports are complete in the trees where the supervisor itself writes, which
	// are those with protected paths. Elsewhere, and for a change of mode under
	// namespaces, a hostile command can avoid them.
	OnWatchedName func(path string)
	WatchNames    []string
}

// Descriptors maps each of the command's descriptors to the one in this process
// that it is a copy of.
func (o Options) Descriptors() (map[int]int, error) {
	files := map[int]int{0: 0, 1: 1, 2: 2}
	for number, file := range append(o.Stdio[:], o.ExtraFiles...) {
		if file != nil {
			files[number] = int(file.Fd())
		}
	}
	for _, fd := range o.KeepFDs {
		if other, taken := files[fd]; taken && other != fd {
			return nil, fmt.Errorf("descriptor %d is both kept and given another file; pass it in one way", fd)
		}
		files[fd] = fd
	}
	return files, nil
}

// Sandbox confines one command.
type Sandbox interface {
	// Description says how this run is confined.
	Description() Description
	// TempDir is the temp directory as the command sees it.
	TempDir() string
	// Proxy accepts the command's connections to the proxy, and its address is
	// the one the command dials. It is nil when the network is unrestricted.
	Proxy() net.Listener
	// Services accept the command's connections to the services of
	// network.allowPorts that it cannot reach directly. The run relays them.
	Services() []ServiceListener
	// Start runs the command. It fails with an *ExecError if confinement worked
	// but the program could not be executed.
	Start(Command) (Process, error)
	// Close ends whatever still runs, releases the listeners, and returns what
	// the user should be told about the run, not yet escaped.
	Close() (notices []string)
}

// DualStack is a [Sandbox] whose command can also dial the proxy's port on ::1.
type DualStack interface {
	// ProxyIPv6 accepts those connections. It may be nil.
	ProxyIPv6() net.Listener
}

// ServiceListener is the sandbox's end of one raw TCP service.
type ServiceListener struct {
	Service  profile.Service
	Listener net.Listener
}

// Command is what to run.
type Command struct {
	// Args[0] is looked up inside the sandbox, on the PATH in Env, as execvp does.
	Args []string
	Env  []string
	Dir  string
	// Foreground gives the command's process group the controlling terminal
	// before the program starts.
	Foreground bool
	Rlimits    []Rlimit
	// Umask, if set, replaces the one that the command would inherit.
	Umask *Umask
	// CgroupProcs, if set, is an open cgroup.procs file that the command joins.
	CgroupProcs *os.File
}

// Umask is a mask for the modes of new files.
type Umask struct{ Bits int }

// Rlimit sets both the soft and the hard limit of a resource.
type Rlimit struct {
	Resource int
	Max      uint64
}

// ExecError reports why the program could not be executed.
type ExecError struct {
	Program string
	Errno   syscall.Errno
}

func (e *ExecError) Error() string { return e.Program + ": " + e.Errno.Error() }

func (e *ExecError) Unwrap() error { return e.Errno }

// Scope selects the processes that a signal goes to.
type Scope uint8

// The scopes.
const (
	Leader   Scope = iota + 1 // the command's first process
	Group                     // its process group
	Everyone                  // every process in the sandbox
)

// Process is a running command. It leads a process group of its own, in the
// caller's session unless Options.Detached is set.
type Process interface {
	Signal(syscall.Signal, Scope) error
	// Foreground gives the command's process group the controlling terminal.
	Foreground() error
	// Events delivers each stop of the command and then its end, after which
	// the channel is closed. By then every other process has been killed.
	Events() <-chan Event
}

// Event is a stop, or the end, of the command.
type Event struct {
	Status syscall.WaitStatus
	// Leftovers counts the processes that were ended because the command had.
	Leftovers int
	// Lingers, in a SharedGroup, says that the command has exited and some of its
	// processes go on. The last event follows, with the same Status, when they have
	// ended too, or after a SIGKILL to Everyone.
	Lingers bool
	// Err is set if the sandbox broke down; Status then means nothing.
	Err error
}

// Kind is what sort of access was denied.
type Kind string

// The kinds of denial, as reports spell them.
const (
	KindRead    Kind = "read"
	KindWrite   Kind = "write"
	KindConnect Kind = "connect" // target host:port
	KindSocket  Kind = "socket"  // target the path of a Unix socket, or @name
	KindCall    Kind = "call"    // target the name of a system call that no policy allows, or ForeignProgram and a path
)

// ForeignProgram starts the target of a KindCall denial for a program that was
// ended because it made the system calls of another architecture.
const ForeignProgram = "32-bit program "

// Denial is a refused access. The command chose Target: it is untrusted text.
//
// A backend cannot always see what it hides, so a path may not exist on the
// host or may still hold symbolic links. The run checks.
type Denial struct {
	Kind   Kind
	Target string
	Rule   string
	// Count is how often it happened since it was last delivered.
	Count int
	// Directory marks a write that was a mkdir.
	Directory bool
	// Entry marks the removal or renaming of a name, which only a grant on its
	// directory allows.
	Entry bool
	// Direct marks a connection that went around the proxy.
	Direct bool
	// Incidental marks what programs also try when nothing is wrong, such as an
	// access() check or making a UDP socket. It is worth showing only when the
	// command failed.
	Incidental bool
}
