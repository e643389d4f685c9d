// Package planner turns a profile and a host's features into a plan. It changes
// nothing and reads the host only through a Disk.
package planner

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Request is all that a plan depends on.
type Request struct {
	Profile *profile.Profile
	Host    host.Features
	Disk    Disk

	// Explain, Searches and Rewritable are as in sandbox.Options.
	Explain, Searches bool
	Rewritable        []string
	WatchNames        []string
	// MaskedTexts is what the command reads in place of these denied files.
	MaskedTexts map[string]string
	// HiddenFiles replace the plain masks.
	HiddenFiles []access.HiddenFile
	// SharedTemp is a host directory to use as the temp directory. Without one,
	// and without namespaces, OwnTemp is the path of one to create.
	SharedTemp, OwnTemp string
	Inherited           []Descriptor
	// Terminal: the command can reach a terminal that outside processes use.
	Terminal bool
	// Keeper is as in plan.Supervision.
	Keeper int
	// Routes are the proxy and the allowed services. Hosts, if not empty,
	// replaces the file HostsPath so that the services' names resolve.
	Routes           []plan.Route
	Hosts, HostsPath string
	// Resolver, if not empty, likewise replaces the file ResolverPath. It needs namespaces.
	Resolver, ResolverPath string
}

// Descriptor is an inherited descriptor through which the metadata of a file
// outside could be changed.
type Descriptor struct {
	FD int
	// Path is where the file can be opened again, or "" if it cannot.
	Path string
}

// Result is the helper process's plan, and the parts that sbx carries out itself.
type Result struct {
	Plan plan.Plan
	// Grants, DenyTCP and the scopes make up the Landlock rulesets.
	Grants                      []plan.Grant
	DenyTCP                     bool
	ScopeSignals, ScopeAbstract bool
	// SupervisorUnscoped leaves the scopes out of the supervisor's ruleset.
	SupervisorUnscoped bool
	// TempDir is the temp directory as the command sees it.
	TempDir string
	// Watched are paths whose mounts must be renewed if they are replaced from outside.
	Watched []plan.Watch
	Notices []string
}

type planner struct {
	Request
	Result
	// rules are the profile's, less any that a private directory stands in for.
	rules  *access.Rules
	survey *survey
	layout *layout
	// private are the temp and shared-memory directories that only this sandbox has.
	private []string
	// byName: the supervisor, rather than mounts, keeps the protected paths from being written.
	byName bool
	// seesHostMounts: the command can have a descriptor of an outside file on a writable mount.
	seesHostMounts bool
}

// Make plans a run, or says which rule this host cannot enforce.
func Make(request Request) (*Result, error) {
	p := &planner{Request: request, survey: &survey{disk: request.Disk, seen: make(map[string]sighting, len(request.Profile.Files.All()))}}
	p.choosePrivate()
	p.layout = newLayout(p.rules, p.survey)
	if root := p.layout.byPath["/"]; root.level == hidden {
		return nil, fmt.Errorf("%s leaves no program to run; deny something narrower", root.rule)
	}
	p.Plan = plan.Plan{
		LandlockABI: p.Host.LandlockABI, Capabilities: p.capabilities(),
		Namespaced: p.Host.Namespaces(), Supervised: p.Host.Listener(),
	}
	if err := errors.Join(p.checkEnforceable(), p.planTemp()); err != nil {
		return nil, err
	}
	p.planProtection()
	p.planNames()
	p.planDescriptors()
	if p.Plan.Namespaced {
		p.planMounts()
	}
	p.planLandlock()
	if p.Plan.Supervised {
		p.planSupervision()
	} else {
		p.Plan.Supervision = plan.Supervision{}
	}
	p.planFilter()
	if p.Keeper != 0 {
		p.planGroup()
	}
	return &p.Result, nil
}

// capabilities lets root work in a workspace that belongs to somebody else.
func (p *planner) capabilities() uint32 {
	for at := p.Profile.Workspace; p.Host.UID == 0 && at != ""; at = access.Parent(at) {
		if dir := p.survey.look(at).file; dir.Owner != 0 && (at == p.Profile.Workspace || dir.Mode&unix.S_IXOTH == 0) {
			return plan.ForOthersFiles
		}
	}
	return 0
}

func (p *planner) checkEnforceable() error {
	if p.Host.Listener() {
		return nil
	}
	if p.Profile.Network.Unrestricted && p.Host.LandlockABI < plan.ABIScopes {
		return fmt.Errorf("network.unrestricted would expose the host's abstract Unix sockets: Landlock ABI %d cannot close them, and %w\n"+
			"allow the domains and ports that the command needs instead, or use Linux 6.12 or later", p.Host.LandlockABI, p.Host.NoListener)
	}
	for _, r := range p.layout.regions {
		if r.isProtected() && r.found.presence == absent && r.rule.Class == access.Named {
			return fmt.Errorf("cannot enforce %s: the path does not exist, and without a seccomp listener only existing paths can be protected (%w)\n"+
				"create the path, deny a directory above it that exists, or remove the rule", r.rule, p.Host.NoListener)
		}
	}
	return nil
}

const (
	hostTemp     = "/tmp"
	lastingTemp  = "/var/tmp"
	sharedMemory = "/dev/shm"
	ptys         = "/dev/pts"
)

// choosePrivate gives a sandbox with namespaces its own /tmp, /var/tmp and /dev/shm, unless the policy
// says something about the host's.
func (p *planner) choosePrivate() {
	p.rules = p.Profile.Files.WithPatterns(nil) // regions are made of paths; see planNames
	for _, dir := range []string{hostTemp, lastingTemp, sharedMemory} {
		written := p.rules.Decide(access.Read, dir).Rule.Class == access.Named || p.rules.Decide(access.Write, dir).Rule.Class == access.Named
		if p.Host.Namespaces() && !written && p.survey.isDir(dir) {
			p.private = append(p.private, dir)
		}
	}
	if slices.Contains(p.private, sharedMemory) {
		// The host's is then hidden like the rest of /dev, apart from what is granted in it.
		others := slices.DeleteFunc(slices.Clone(p.rules.All()), func(rule access.Rule) bool { return rule.Path == sharedMemory })
		p.rules = access.NewRules(others, p.rules.FoldsCase())
	}
}

// planTemp chooses the temp directory.
func (p *planner) planTemp() error {
	if !p.Plan.Namespaced {
		if p.TempDir = p.SharedTemp; p.TempDir == "" {
			p.TempDir, p.Plan.OwnTemp = p.OwnTemp, p.OwnTemp
		}
		p.private = []string{p.TempDir}
		return nil
	}
	switch {
	case slices.Contains(p.private, hostTemp):
		p.TempDir = hostTemp
	case slices.Contains(p.private, sharedMemory):
		p.TempDir = sharedMemory
	case p.layout.around(hostTemp).level == writable:
		p.TempDir = hostTemp
	default:
		return errors.New("the policy leaves no temp directory: it has rules for both /tmp and /dev/shm; remove one, or allow writing to /tmp")
	}
	return nil
}

// planProtection decides whether mounts or the supervisor protect the denied paths in
// writable trees, and lists those for the supervisor.
func (p *planner) planProtection() {
	var protected []*region
	for _, r := range p.layout.regions {
		if r.isProtected() {
			protected = append(protected, r)
		}
	}
	isAbsent := func(r *region) bool { return r.found.presence == absent }
	p.byName = p.Host.Listener() && (p.Profile.ProtectAbsent || !p.Plan.Namespaced ||
		slices.ContainsFunc(protected, func(r *region) bool { return isAbsent(r) && r.rule.Class == access.Named }))
	s, trees := &p.Plan.Supervision, map[string]bool{}
	for _, r := range protected {
		if r.exists() && r.found.file.is(unix.S_IFREG) && r.found.file.OtherNames {
			s.Linked = append(s.Linked, r.path)
			if r.rule.Class == access.Named && r.rule.Purpose == access.Written && (!p.byName || r.level == hidden && p.Plan.Namespaced) {
				p.Notices = append(p.Notices, fmt.Sprintf("%s has other hard links, which %s does not cover", r.path, r.rule.Effect))
			}
		}
		if p.byName {
			s.Protected, trees[r.tree.path] = append(s.Protected, r.path), true
			s.EnforceReads = s.EnforceReads || r.level == hidden && !p.Plan.Namespaced
		}
	}
	for _, r := range p.layout.regions {
		if trees[r.path] {
			s.Trees = append(s.Trees, r.path)
		}
	}
	// A Landlock rule reaches across mounts, so one on a private directory would
	// open the protected paths of a tree that is mounted below it.
	for _, dir := range p.private {
		if slices.ContainsFunc(s.Trees, func(tree string) bool { return access.Within(tree, dir) }) {
			s.Trees = append(s.Trees, dir)
		}
	}
}

// planDescriptors protects the metadata of inherited files, which are on the
// host's writable mounts.
func (p *planner) planDescriptors() {
	p.seesHostMounts = !p.Plan.Namespaced
	for _, inherited := range p.Inherited {
		switch {
		case !p.Plan.Namespaced:
		case inherited.Path != "":
			p.Plan.FileView.Reopen = append(p.Plan.FileView.Reopen, plan.Reopen(inherited))
		case p.Plan.Supervised:
			p.seesHostMounts = true
		default:
			p.Notices = append(p.Notices, fmt.Sprintf("the command can change the mode and times of the file behind descriptor %d", inherited.FD))
		}
	}
}

func (p *planner) planSupervision() {
	s, network := &p.Plan.Supervision, p.Profile.Network
	s.Rules, s.FoldCase = p.rules.All(), p.rules.FoldsCase()
	s.Private, s.Explain, s.Namespaced = p.private, p.Explain, p.Plan.Namespaced
	if p.byName { // replacing a file detaches its mount, which must not be all that protects it
		s.Rewritable = p.Rewritable
	}
	// A command can have such a file replaced, and open it before it has a mount again.
	s.EnforceMetadata = p.seesHostMounts || len(s.Rewritable) > 0
	s.WatchNames, s.Home, s.Workspace = p.WatchNames, p.Profile.Dirs.Home, p.Profile.Workspace
	if s.Namespaced {
		s.Private = append(slices.Clone(p.private), ptys)
	} else {
		s.Hosts, s.HostsPath = p.Hosts, p.HostsPath
	}
	s.EnforceTruncate = !s.Namespaced && p.Host.LandlockABI < plan.ABITruncate
	s.EnforceUnix = !s.Namespaced || p.Host.LandlockABI < plan.ABIUnix
	s.EnforceIP, s.OpenNetwork = !s.Namespaced && !network.Unrestricted, network.Unrestricted
	s.KeepSockets = !p.Host.TakesSockets
	const maxMasked = 64 // each costs a system call at every exec
	for _, watch := range p.Watched {
		if watch.Urgent && len(s.Masked) < maxMasked {
			s.Masked = append(s.Masked, watch.Path)
		}
	}
	s.AllowSockets, s.Routes, s.Publish = network.AllowSockets, p.Routes, network.Publish
	if s.EnforceIP {
		s.Reserved = p.Profile.CleartextPorts()
	}
}

// inHome reports whether a path is one of the user's own, where programs look for their settings.
func (p *planner) inHome(path string) bool {
	return p.Profile.Dirs.Home != "" && access.Within(path, p.Profile.Dirs.Home) && !access.Within(path, p.Profile.Workspace)
}

// planFilter traps only what the plan needs: each trapped call costs microseconds.
func (p *planner) planFilter() {
	s, abi, onHost := &p.Plan.Supervision, p.Host.LandlockABI, !p.Plan.Namespaced
	masksProtected := slices.ContainsFunc(p.layout.regions, func(r *region) bool { return r.isProtected() && r.level == hidden && r.exists() })
	masksInHome := slices.ContainsFunc(p.Plan.FileView.Mounts, func(m plan.Mount) bool { return m.Kind == plan.MaskFile && p.inHome(m.Path) })
	feignsAbsence := onHost || masksInHome && p.Plan.Supervised
	for parts, wanted := range map[filter.Part]bool{
		filter.NoOpenat2:                   onHost && abi < plan.ABIIoctl,
		filter.NoPtyPeer | filter.IPC:      onHost,
		filter.Scheduling:                  onHost,
		filter.Signals:                     onHost && abi < plan.ABIScopes,
		filter.Supervised | filter.Sockets: p.Plan.Supervised,
		filter.NoOwnLandlock:               len(s.Trees) > 0 || s.EnforceUnix || s.KeepSockets,
		filter.NoHiddenSends | filter.UDP:  s.EnforceIP,
		filter.Datagrams:                   s.EnforceUnix,
		filter.NewSockets:                  s.KeepSockets,
		filter.Writes:                      len(s.Trees) > 0 || onHost || s.Explain,
		filter.Reads:                       s.EnforceReads || s.Hosts != "" || s.Explain || onHost && len(s.MaskedTexts) > 0,
		filter.Probes:                      feignsAbsence,
		filter.RuntimeProbes:               feignsAbsence && !p.Searches,
		filter.Listings:                    len(s.Unlisted) > 0,
		filter.Execs:                       s.Explain || len(s.Masked) > 0 || len(s.Trees) > 0,
		filter.NoAsyncIO:                   p.Terminal && abi < plan.ABIScopes,
		filter.Lookups:                     s.Explain && !onHost,
		filter.Access:                      feignsAbsence || s.Explain || p.byName && masksProtected,
		filter.MetadataByName:              s.EnforceMetadata || s.Explain || len(s.Trees) > 0,
		filter.MetadataByFD:                s.EnforceMetadata,
		filter.TimesByFD:                   p.seesHostMounts,
	} {
		if wanted {
			p.Plan.Filter |= parts
		}
	}
}
