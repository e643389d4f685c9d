package run

import (
	"os"
	"syscall"

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run/limits"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/sandbox"
)

// Request is a command and the policy to run it under.
type Request struct {
	// Policy serves one run: it records the files as they were when it was loaded.
	Policy *effective.Policy
	Args   []string
	// Dir, Environ and Stdio are by default this process's own. The policy
	// filters Environ, and Env is added afterwards.
	Dir          string
	Environ, Env []string
	// Stdio, ExtraFiles, KeepFDs, Detached, Explain and Searches are as in sandbox.Options.
	Stdio                       [3]*os.File
	ExtraFiles                  []*os.File
	KeepFDs                     []int
	Detached, Explain, Searches bool
	// Session, if set, names the runs that share one temp directory.
	Session string
	// Shared, if set, is where those runs also find one another's servers and
	// processes. OwnTerminal is as in sandbox.Options, and Umask as in sandbox.Command.
	Shared      *Shared
	OwnTerminal bool
	Umask       *sandbox.Umask
	// Reload, which Shared needs, loads the same policy as it stands now.
	Reload func() (*effective.Policy, error)
	// ChosenWorkspace says that the user named the workspace. Inside another
	// sandbox that is a restriction, which the outer policy must already have.
	ChosenWorkspace bool

	// StandIn makes this process stand in for the command towards the shell that
	// started it: it forwards signals, lends the terminal, and stops when the
	// command does. Without it a run leaves signals and the terminal alone.
	StandIn bool
	// Signals, which may be nil, are sent to the command's first process or, with
	// Shared, to its process group or all its processes.
	Signals <-chan syscall.Signal
	// AdjustProxy, if set, edits the proxy's configuration before it starts.
	AdjustProxy func(*netproxy.Config)
}

// Observer hears of a run's events, possibly from several goroutines at once.
// Any function may be nil. The command may have chosen any of the text.
type Observer struct {
	Started func()
	Stopped func(syscall.Signal)
	// Denied gets what the sandbox denied, and Refused what the proxy did.
	Denied  func(sandbox.Denial)
	Refused func(netproxy.Denial)
	Notice  func(line string)
	// Observed gets what only network.observe let through.
	Observed func(netproxy.Denial)
}

// The statuses of sbx's own, which are those of timeout(1) and env(1).
const (
	StatusTimedOut      = 124
	StatusRefused       = 125
	StatusNotExecutable = 126
	StatusNotFound      = 127
)

// Outcome is how a run ended. None of its text is escaped.
type Outcome struct {
	Started bool
	// ExitCode is the status as a shell would show it: 128+n after signal n.
	ExitCode int
	// Signal is the signal that ended the command, unless it had timed out.
	Signal   syscall.Signal
	TimedOut bool
	// Failure explains an ExitCode of sbx's own.
	Failure string
	// NotExecuted says why the program did not start, and SearchPath where it was sought.
	NotExecuted *sandbox.ExecError
	SearchPath  string
	// Leftovers counts the processes that were ended because the command had.
	Leftovers int
	// Background is set if, with Request.Shared, some were left running instead.
	Background *Background

	// Withheld names the variables that the policy kept from the command, and
	// Provided those that sbx set for it.
	Withheld, Provided []string
	// Warnings name what the command left that may later run outside the sandbox.
	Warnings []effective.Warning
	Sandbox  sandbox.Description
	Limits   []limits.Limit

	heldTerminal bool
}
