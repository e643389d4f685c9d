package landlock

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/enclosure"
	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/spawn"
	"github.com/sbx-run/sbx/landlock/internal/stage"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// Init must be called first in main. A sandbox needs helper processes, which are
// this same program started again. In one of those Init never returns; in any
// other process it returns at once.
func Init() { stage.Main() }

// Inside reports whether this process runs in an sbx sandbox.
func Inside() bool { return filter.Installed() }

// Describe says what this host guarantees. With an error, which is why no
// command can run here, it says as much as is known.
func Describe() (sandbox.Description, error) {
	if err := stage.Ready(); err != nil {
		return sandbox.Description{}, err
	}
	s := &session{features: probeHost()}
	s.stage, s.features.NoEnclosure = stage.Spawn(stage.Enclosed)
	sys.Close(s.awaitEnclosure())
	s.stopStage()
	return describe(s.features), checkHost(s.features)
}

// Open prepares a sandbox that enforces the profile, or says why this host cannot.
func Open(p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	if err := stage.Ready(); err != nil {
		return nil, err
	}
	files, err := commandFiles(options)
	if err != nil {
		return nil, err
	}
	s := &session{profile: weakenProfile(p), options: options, files: files, features: probeHost()}
	if err := s.open(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) open() error {
	mode := stage.Enclosed
	if s.profile.Network.Unrestricted || weakened("netns") {
		mode = stage.HostNetwork
	}
	s.stage, s.features.NoEnclosure = stage.Spawn(mode)
	// While the stage is still starting, plan as if it will succeed. Services
	// need sockets from it first. An error shows again below, if it still applies.
	if s.stage != nil && mode == stage.Enclosed && len(s.profile.Network.AllowPorts) == 0 && checkHost(s.features) == nil {
		_ = s.plan(planner.Request{Routes: proxyRoute(netip.AddrPortFrom(loopback4, enclosure.ProxyPort))})
	}
	proxyListener := s.awaitEnclosure()
	if err := errors.Join(checkHost(s.features), checkVolumes(s.features, s.profile, fileSystemType)); err != nil {
		sys.Close(proxyListener)
		return err
	}
	if s.stage == nil {
		if err := s.spawnBare(); err != nil {
			return err
		}
	}
	s.listen()
	var request planner.Request
	if err := s.openNetwork(proxyListener, &request); err != nil || s.rulesets != nil {
		return err
	}
	return s.plan(request)
}

// awaitEnclosure returns the proxy's listener, or -1, once the stage has set its
// namespaces up. If any part of that fails, it records why and gives the stage up.
func (s *session) awaitEnclosure() (proxyListener int) {
	if s.stage == nil {
		return -1
	}
	message, fds, err := s.stage.Conn.Receive()
	if failed, ok := message.(*wire.Failed); ok {
		err = errors.New(failed.Reason)
	}
	if err == nil && weakened("pidns") {
		err = errors.New("turned off for a test")
	}
	if err == nil {
		return append(fds, -1)[0]
	}
	sys.Close(fds...)
	s.stage.Abandon()
	s.dropPlan()
	s.stage, s.features.NoEnclosure = nil, fmt.Errorf("setting up namespaces: %w", err)
	return -1
}

func (s *session) spawnBare() (err error) {
	// If the stage is killed, what it kept comes here rather than to init.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}
	if s.stage, err = stage.Spawn(stage.Bare); err != nil {
		return fmt.Errorf("starting the second stage: %w", err)
	}
	return nil
}

// plan completes the request, sends the stage its plan and builds the rulesets.
func (s *session) plan(request planner.Request) (err error) {
	request.Profile, request.Host, request.Disk = s.profile, s.features, planner.HostDisk{}
	request.Explain, request.Rewritable = s.options.Explain, s.options.Rewritable
	if s.options.OnWatchedName != nil {
		request.WatchNames = s.options.WatchNames
	}
	request.Terminal = s.features.LandlockABI < plan.ABIScopes && sharesTerminal(s.files)
	if request.Inherited, err = exposedDescriptors(s.files); err != nil {
		return err
	}
	if err := s.chooseTemp(&request); err != nil {
		return err
	}
	if s.planned, err = planner.Make(request); err != nil {
		return err
	}
	weakenPlan(s.planned)
	if s.rulesets, err = newRulesets(s.planned); err != nil {
		return err
	}
	// A stage that has given up says why when it is next listened to.
	spawn.WakeApart(s.stage.PID, func() { _ = s.stage.Conn.Send(&wire.Setup{Plan: s.planned.Plan}, s.rulesets.Descriptors()...) })
	if err = fillRulesets(s.rulesets, s.planned); err != nil { // while the stage mounts
		s.dropPlan()
	}
	return err
}

func (s *session) dropPlan() {
	if s.rulesets != nil {
		sys.Close(s.rulesets.Command, s.rulesets.Supervisor)
	}
	s.planned, s.rulesets = nil, nil
}

func (s *session) chooseTemp(request *planner.Request) (err error) {
	if s.options.SharedTemp != "" {
		request.SharedTemp, err = filepath.EvalSymlinks(s.options.SharedTemp)
		return err
	}
	if s.features.Enclosure() {
		return nil
	}
	base, err := s.tempBase()
	request.OwnTemp = filepath.Join(base, "sbx-"+strconv.FormatUint(rand.Uint64()>>12, 36))
	return err
}

// tempBase is where a run without an enclosure gets its temp directory: never in a
// writable tree, where it would be a trace, and if possible short enough for socket paths.
func (s *session) tempBase() (string, error) {
	const longest = 48
	for _, base := range []string{os.TempDir(), "/tmp", "/var/tmp", "/dev/shm"} {
		base, err := filepath.EvalSymlinks(base)
		verdict := s.profile.Files.Decide(access.Write, base)
		if err == nil && filepath.IsAbs(base) && len(base) <= longest && verdict.Rule.Class != access.Named && unix.Access(base, unix.W_OK|unix.X_OK) == nil {
			return base, nil
		}
	}
	if base, err := filepath.EvalSymlinks(os.TempDir()); err == nil && !access.Within(base, s.profile.Workspace) {
		return base, nil
	}
	return "", errors.New("found no place for a temp directory; set TMPDIR to a writable directory outside the workspace")
}
