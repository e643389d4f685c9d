// Package sbx runs commands in a sandbox, as the sbx program does. A command can
// write only its workspace, cannot read the home directory, and reaches only the
// hosts that the policy allows.
//
//	func main() {
//		sbx.Init()
//		policy, err := sbx.Load(sbx.Options{Workspace: dir})
//		...
//		out, err := policy.Command(ctx, "make", "test").CombinedOutput()
//	}
//
// The package prints nothing, catches no signal and never uses the program's
// terminal. Text in its results and errors may have been chosen by a command, and
// is not escaped.
package sbx

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/insandbox"
)

var (
	// ErrNotInitialized is returned for a command if [Init] was not called.
	ErrNotInitialized = errors.New("sbx.Init was not called; call it first in main, or in TestMain")
	// ErrBlocked is wrapped by the error for a command that a rule blocks.
	ErrBlocked = approval.ErrBlocked
	// ErrNeedsApproval is wrapped by the error for a command that a rule asks
	// about and that nobody approved; see [Cmd.Approve].
	ErrNeedsApproval = approval.ErrNeedsApproval
)

var initialized atomic.Bool

// Init must be called first in main, or in TestMain. A sandbox needs helper
// processes, which are this same program started again. In one of those Init does
// the helper's work and exits; in any other process it returns at once.
//
// The init functions of all packages run in the helpers too, so they must not
// print, start processes or depend on the environment.
func Init() {
	run.Init()
	if status, served, err := insandbox.Serve(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sbx:", text.Escape(err.Error()))
		os.Exit(run.StatusRefused)
	} else if served {
		os.Exit(status)
	}
	initialized.Store(true)
}

// Inside reports whether this process itself runs in an sbx sandbox. Commands
// then run under that sandbox's policy, and one whose [Policy] has a restriction
// which the outer policy lacks is refused.
func Inside() bool { return run.Inside() }
