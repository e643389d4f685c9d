package landlock

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/sandbox"
	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/stage"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Inside reports whether this process runs in an sbx sandbox.
func Inside() bool { return filter.Installed() }

// Describe says what this host guarantees. With an error, which is why no
// command can run here, it says as much as is known.
func Describe() (sandbox.Description, error) {
	features := probeHost()
	if second, listener := enclose(&features, stage.Enclosed); second != nil {
		sys.Close(listener)
		second.Abandon()
	}
	return describe(features), checkHost(features)
}

// Open prepares a sandbox that enforces the profile, or says why this host cannot.
func Open(p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	s := &session{profile: weakenProfile(p), options: options, features: probeHost()}
	if err := s.open(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) open() (err error) {
	mode := stage.Enclosed
	if s.profile.Network.Unrestricted || weakened("netns") {
		mode = stage.HostNetwork
	}
	var proxyListener int
	s.stage, proxyListener = enclose(&s.features, mode)
	if err := errors.Join(checkHost(s.features), checkVolumes(s.features, s.profile, fileSystemType)); err != nil {
		sys.Close(proxyListener)
		return err
	}
	if s.stage == nil {
		// If the stage is killed, what it kept comes here rather than to init.
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return fmt.Errorf("becoming a subreaper: %w", err)
		}
		if s.stage, err = stage.Spawn(stage.Bare); err != nil {
			return fmt.Errorf("starting the second stage: %w", err)
		}
	}
	s.listen()
	request := planner.Request{
		Profile: s.profile, Host: s.features, Disk: planner.HostDisk{},
		Explain: s.options.Explain, Rewritable: s.options.Rewritable,
	}
	if err := s.openNetwork(proxyListener, &request); err != nil {
		return err
	}
	if err := s.chooseTemp(&request); err != nil {
		return err
	}
	if request.Inherited, err = exposedDescriptors(s.options.KeepFDs); err != nil {
		return err
	}
	request.Terminal = s.features.LandlockABI < plan.ABIScopes && sharesTerminal(s.options.KeepFDs)
	if s.planned, err = planner.Make(request); err != nil {
		return err
	}
	weakenPlan(s.planned)
	if err := s.send(&wire.Setup{Plan: s.planned.Plan}); err != nil {
		return err
	}
	// The stage makes its mounts meanwhile.
	s.rulesets, err = buildRulesets(s.planned)
	return err
}

// enclose starts a stage in namespaces and returns it with the proxy's listener,
// or -1. If any part of that fails, it records why and returns nil.
func enclose(features *host.Features, mode stage.Mode) (*stage.Stage, int) {
	second, err := stage.Spawn(mode)
	if err != nil {
		features.NoEnclosure = err
		return nil, -1
	}
	message, fds, err := second.Conn.Receive()
	if failed, ok := message.(*wire.Failed); ok {
		err = errors.New(failed.Reason)
	}
	if err == nil && weakened("pidns") {
		err = errors.New("turned off for a test")
	}
	if err != nil {
		sys.Close(fds...)
		second.Abandon()
		features.NoEnclosure = fmt.Errorf("setting up namespaces: %w", err)
		return nil, -1
	}
	return second, append(fds, -1)[0]
}

func (s *session) chooseTemp(request *planner.Request) (err error) {
	if s.options.SharedTemp != "" {
		request.SharedTemp, err = filepath.EvalSymlinks(s.options.SharedTemp)
		return err
	}
	if s.features.Enclosure() {
		return nil
	}
	// Never in a writable tree, where it would be a trace, and short enough for socket paths.
	const longest = 48
	for _, base := range []string{os.TempDir(), "/tmp", "/var/tmp", "/dev/shm"} {
		base, err = filepath.EvalSymlinks(base)
		verdict := s.profile.Files.Decide(access.Write, base)
		if err == nil && filepath.IsAbs(base) && len(base) <= longest && verdict.Rule.Class != access.Named && unix.Access(base, unix.W_OK|unix.X_OK) == nil {
			request.OwnTemp = filepath.Join(base, "sbx-"+rand.Text()[:10])
			return nil
		}
	}
	if base, err := filepath.EvalSymlinks(os.TempDir()); err == nil && !access.Within(base, s.profile.Workspace) {
		request.OwnTemp = filepath.Join(base, "sbx-"+rand.Text()[:10])
		return nil
	}
	return errors.New("found no place for a temp directory; set TMPDIR to a writable directory outside the workspace")
}
