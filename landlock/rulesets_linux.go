package landlock

import (
	"fmt"

	golandlock "github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// newRulesets makes one ruleset for everything that the command may do, and
// one for the supervisor. Neither is best effort: they ask for exactly what the
// probed ABI has. The helper adds the rules for what it makes.
func newRulesets(planned *planner.Result) (*ruleset.Pair, error) {
	pair := &ruleset.Pair{Command: -1, Supervisor: -1, ABI: planned.Plan.LandlockABI}
	config := golandlock.Config{HandledAccessFS: golandlock.AccessFSSet(plan.KnownRights(pair.ABI))}
	if planned.ScopeSignals {
		config.Scoped |= ll.ScopeSignal
	}
	if planned.ScopeAbstract {
		config.Scoped |= ll.ScopeAbstractUnixSocket
	}
	var err error
	if planned.Plan.Supervised {
		wider := config
		if planned.SupervisorUnscoped {
			wider.Scoped = 0
		}
		pair.Supervisor, _, err = wider.NewRulesetFD()
	}
	if planned.DenyTCP {
		config.HandledAccessNet = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
	}
	if err == nil {
		pair.Command, _, err = config.NewRulesetFD()
	}
	if err == nil {
		err = pair.Grant(planned.Grants)
	}
	if err == nil && planned.Plan.Supervised {
		err = grantOwnBinary(pair)
	}
	if err != nil {
		sys.Close(pair.Descriptors()...)
		return nil, fmt.Errorf("making the Landlock ruleset: %w", err)
	}
	return pair, nil
}

// grantOwnBinary lets the supervisor and the launcher start, whatever the policy says.
func grantOwnBinary(pair *ruleset.Pair) error {
	fd, err := unix.Open("/proc/self/exe", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer sys.Close(fd)
	return pair.GrantFile(fd, 0, plan.Read)
}
