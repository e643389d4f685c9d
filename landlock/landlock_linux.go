package landlock

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/helper"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// Init belongs first in main. A sandbox needs helper processes, which are this
// same program started again: none of those gets past Init, and in any other
// process it returns at once. On Linux they are taken over even sooner, while
// this package is initialised, so a program from before Init existed still works.
func Init() { helper.Init() }

// Inside reports whether this process runs in an sbx sandbox.
func Inside() bool { return filter.Installed() }

// Describe says what this host guarantees. With an error, which is why no
// command can run here, it says as much as is known.
func Describe() (sandbox.Description, error) {
	if err := checkHangingUp(); err != nil {
		return sandbox.Description{Backend: "landlock"}, err
	}
	s := &session{features: probeHost()}
	defer s.Close()
	sys.Close(s.tryNamespaces(helper.AllNamespaces))
	return describe(s.features), checkHost(s.features)
}

// Open prepares a sandbox that enforces the profile, or says why this host cannot.
// It changes nothing in this process, so any number may be open at once.
func Open(p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	s, err := openIn(nil, p, options)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// openIn takes nil for a sandbox that is in no group.
func openIn(g *group, p *profile.Profile, options sandbox.Options) (*session, error) {
	if err := checkHangingUp(); err != nil {
		return nil, err
	}
	s := &session{group: g, profile: weakenProfile(p), options: options, features: probeHost()}
	if err := s.open(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// open is sbx's half of the set-up. The helper's half is in internal/helper.
func (s *session) open() (err error) {
	// 1. Refuse descriptors that lead around the sandbox, before any process inherits them.
	var request planner.Request
	if s.files, err = s.options.Descriptors(); err != nil {
		return err
	}
	if request.Inherited, err = exposedDescriptors(s.files); err != nil {
		return err
	}
	// 2. Start the helper. Only that shows whether namespaces work, on which all else depends.
	mode := helper.AllNamespaces
	if s.profile.Network.Unrestricted || weakened("netns") {
		mode = helper.HostNetwork
	}
	proxyListener := s.tryNamespaces(mode)
	err = errors.Join(checkHost(s.features), checkVolumes(s.features, s.profile, fileSystemType))
	if err == nil && s.helper == nil {
		if s.helper, err = s.startHelper(helper.NoNamespaces); err != nil {
			err = fmt.Errorf("starting the helper process: %w", err)
		}
	}
	if err != nil {
		sys.Close(proxyListener)
		return err
	}
	if s.group != nil {
		request.Keeper = s.group.settle(s)
	}
	// 3. Open the ways out, whose addresses go into the plan.
	if err := s.openNetwork(proxyListener, &request); err != nil {
		return err
	}
	// 4. Plan, and make the Landlock rules for the host's paths, some of which mounts will hide.
	if err := s.plan(request); err != nil {
		return err
	}
	if s.rulesets, err = newRulesets(s.planned); err != nil {
		return err
	}
	// 5. Have the helper do the rest.
	p := &s.planned.Plan
	setup := &wire.SetUp{
		LandlockABI: p.LandlockABI, Capabilities: p.Capabilities, OwnTemp: p.OwnTemp, Grants: p.HelperGrants, Watched: s.planned.Watched,
		SharedStderr: s.options.Stdio[unix.Stderr] == nil,
	}
	if p.Namespaced {
		setup.Mounts = &p.FileView
	}
	if s.supervisor, err = s.helper.SetUp(setup, s.rulesets); err != nil {
		return fmt.Errorf("setting up the sandbox: %w", err)
	}
	s.listen()
	return nil
}

func (s *session) startHelper(mode helper.Mode) (*helper.Client, error) {
	if s.group != nil {
		return s.group.startHelper(mode, s)
	}
	return helper.Start(mode, s.files, s.options.Detached)
}

// tryNamespaces starts a helper in namespaces, and returns the proxy's listener
// there, or -1. If any part of that fails it records why, and there is no helper.
func (s *session) tryNamespaces(mode helper.Mode) (proxyListener int) {
	if s.profile != nil && s.profile.NoNamespaces {
		s.features.NoNamespaces = fmt.Errorf("creating namespaces: %w", errors.New("turned off with --no-namespaces"))
		return -1
	}
	client, err := s.startHelper(mode)
	if err != nil {
		s.features.NoNamespaces = fmt.Errorf("creating namespaces: %w", err)
		return -1
	}
	if weakened("pidns") {
		err = errors.New("turned off for a test")
	} else {
		proxyListener, err = client.Prepare(mode == helper.AllNamespaces)
	}
	if err != nil {
		client.Stop()
		s.features.NoNamespaces = fmt.Errorf("setting up namespaces: %w", err)
		return -1
	}
	s.helper = client
	return proxyListener
}

// plan completes the request and plans the run.
func (s *session) plan(request planner.Request) (err error) {
	request.Profile, request.Host, request.Disk = s.profile, s.features, planner.HostDisk{}
	request.Explain, request.Searches = s.options.Explain, s.options.Searches
	request.Rewritable, request.HiddenFiles = s.options.Rewritable, s.options.HiddenFiles
	if request.MaskedTexts = s.options.MaskedTexts; request.MaskedTexts == nil {
		request.MaskedTexts = s.profile.MaskedTexts(nil)
	}
	if s.options.OnWatchedName != nil {
		request.WatchNames = s.options.WatchNames
	}
	request.Terminal = s.features.LandlockABI < plan.ABIScopes && sharesTerminal(s.files)
	if err := s.chooseTemp(&request); err != nil {
		return err
	}
	if s.planned, err = planner.Make(request); err != nil {
		return err
	}
	s.planned.Notices = append(s.planned.Notices, volumeNotices(s.profile.Workspace, fileSystemType(s.profile.Workspace))...)
	weakenPlan(s.planned)
	return nil
}

func (s *session) chooseTemp(request *planner.Request) (err error) {
	if s.options.SharedTemp != "" {
		request.SharedTemp, err = filepath.EvalSymlinks(s.options.SharedTemp)
		return err
	}
	if s.features.Namespaces() {
		return nil
	}
	base, err := s.tempBase()
	request.OwnTemp = filepath.Join(base, "sbx-"+strconv.FormatUint(rand.Uint64()>>12, 36))
	return err
}

// tempBase is where a run without namespaces gets its temp directory: never in a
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
