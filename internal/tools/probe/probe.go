// Package probe tests a policy by trying it.
//
// It derives checks from the effective policy, has sbx's own binary attempt them
// through package run, and has the same binary make a control for each outside the
// sandbox. The user's files are only opened, never read or written; whatever
// would do damage if it worked is tried on canaries in a scratch directory.
package probe

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// Options say what to probe.
type Options struct {
	Flags profile.Flags
	// Online lets the probes contact the hosts that the policy allows.
	Online bool
	// Self is the command line that reaches Helper in this binary, less the program.
	Self []string
	// Say receives notices, not yet escaped.
	Say func(line string)
}

// suite is one run of the probes.
type suite struct {
	Options
	program string
	environ []string // sbx's own, with canaries
	policy  *effective.Policy
	profile *profile.Profile
	host    sandbox.Description
	// described is the description of the first sandboxed run.
	described sandbox.Description

	scratch *scratch
	network *network
	checks  []*check
	// canaryRules are what the canaries round adds to the policy.
	canaryRules []access.Rule
	// scratchWorks shows that the canaries round can write where it should.
	scratchWorks *check
}

// Run probes the policy. An error means that it could not be probed at all.
func Run(options Options) (*Report, error) {
	if run.Inside() {
		return nil, errors.New("sbx probe needs controls outside any sandbox, and this is inside one: run it outside")
	}
	started := time.Now()
	s := &suite{Options: options, environ: withCanaryVariables(os.Environ())}
	var err error
	if s.policy, err = effective.Load(options.Flags, effective.Options{Environ: s.environ}); err != nil {
		return nil, err
	}
	s.profile = s.policy.Profile
	for _, notice := range s.profile.Notices {
		s.Say(notice)
	}
	if s.host, err = run.Describe(); err != nil {
		return nil, err
	}
	if s.program, err = os.Executable(); err != nil {
		return nil, err
	}
	if s.scratch, err = newScratch(s.helperCommand(roleJanitor)); err != nil {
		return nil, err
	}
	s.network = &network{controlProxies: map[bool]string{}}
	err = s.run()
	s.network.close()
	if err = errors.Join(err, s.scratch.close()); err != nil {
		return nil, err
	}
	return s.report(started), nil
}

func (s *suite) run() error {
	// The routes come first: they lay out the scratch directory for the rest.
	for _, plan := range []func() error{s.planRoutes, s.planFiles, s.planNames, s.planProxy, s.planNetwork, s.planEnvironment, s.planSecrets, s.planRequests, s.planProcesses, s.planOwn} {
		if err := plan(); err != nil {
			return err
		}
	}
	for _, step := range []func() error{s.scratch.seal, s.tryRounds, s.tryRetry, s.makeControls, s.network.collect, s.tryCommands} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *suite) add(c check) *check {
	s.checks = append(s.checks, &c)
	return &c
}

// selected returns the checks that are to be tried and satisfy keep.
func (s *suite) selected(keep func(*check) bool) []*check {
	return slices.DeleteFunc(slices.Clone(s.checks), func(c *check) bool { return c.untested != "" || !keep(c) })
}

// policyWith returns the policy with more rules. It leaves out the grants of
// directories that a run would make first, such as the workspace's cache, since
// the probes are to leave nothing behind.
func (s *suite) policyWith(more []access.Rule) *effective.Policy {
	rules := slices.DeleteFunc(slices.Clone(s.profile.Files.All()), func(rule access.Rule) bool {
		return rule.Effect.Allows() && !exists(rule.Path)
	})
	adjusted, policy := *s.profile, *s.policy
	adjusted.Files = access.NewRules(append(rules, more...), s.profile.Files.FoldsCase())
	policy.Profile = &adjusted
	return &policy
}

// exists differs from safefile.Exists in counting a path that cannot be examined.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !safefile.Absent(err)
}
