package profile

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/profile/access"
)

// Options say which policy to load, and for where.
type Options struct {
	Flags Flags
	// Dir is the current directory, and Environ the environment. Their zero
	// values mean those of this process.
	Dir     string
	Environ []string
	// SystemPolicy replaces /etc/sbx/policy.yaml.
	SystemPolicy string
	// GOOS selects the built-in rules of "linux" or "darwin". Empty is this system.
	GOOS string
	// Create makes what a run needs: the workspace's cache, and the missing
	// allowWrite directories that end in a slash. Without it Load changes nothing,
	// and treats them as made.
	Create bool
	// Confined says that this process is itself in a sandbox, where a policy file
	// that cannot be read is expected and is skipped.
	Confined bool
	// Builtin returns further rules, with absolute paths. It sees the profile
	// complete but for Files, Links and Missing. Load resolves the rules' links,
	// drops grants of missing paths and, under "protect: existing", built-in
	// write denials of missing paths.
	Builtin func(*Profile) ([]access.Rule, error)
}

// Load reads every layer, adds the rules for git and the toolchains, and resolves
// the result against the host as it is now: load again for each command. An error
// names the file and line or the flag, the cause and a remedy.
func Load(options Options) (*Profile, error) {
	s, err := locate(options)
	if err != nil {
		return nil, err
	}
	if options.Create && !options.Confined {
		// An sbx from before the history left a cache for each workspace. If this
		// fails, so does recording the run, which says so.
		_ = safefile.StartHistory(s.dirs.State, func() map[string]time.Time { return toolchain.FirstUses(s.dirs.Cache) })
		s.distrust()
	}
	layers, err := s.readLayers(options, nil)
	if err != nil {
		return nil, err
	}
	m, err := merge(layers)
	if err != nil {
		return nil, err
	}
	p := &Profile{Workspace: s.workspace, Dirs: s.dirs, Dir: s.dir, Ignored: m.ignored, Notices: append(s.notices, m.notices...), goos: options.GOOS}
	p.from, p.NoNamespaces = &provenance{options, s.dirs, s.written, layers}, options.Flags.NoNamespaces
	for _, l := range layers {
		if l.Layer != layerFlags {
			p.Sources = append(p.Sources, l.Source)
		}
	}
	p.setEntries(m.entries)
	p.setScalars(m)
	if err := p.indexDomains(); err != nil {
		return nil, err
	}
	if err := p.checkInspection(s.darwin); err != nil {
		return nil, err
	}
	if err := s.resolveFiles(p, m.entries, options); err != nil {
		return nil, err
	}
	// Not every host and policy protects an absent path, and a command that made this
	// directory could write the user's policy.
	if config := s.dirs.Config; options.Create && !options.Confined && !safefile.Exists(config) && p.Files.Decide(access.Write, access.Parent(config)).Allowed {
		if safefile.MakeDirs(config, 0o700) == nil && safefile.Exists(config) {
			return Load(options)
		}
	}
	if err := s.resolveNames(p, m.entries, options); err != nil {
		return nil, err
	}
	return p, nil
}

// setEntries fills in the lists, apart from the paths. The values were checked
// when they were read.
func (p *Profile) setEntries(entries []entry) {
	p.Settings = make([]Setting, 0, len(entries))
	for _, e := range entries {
		p.Settings = append(p.Settings, e.Setting)
		switch e.Key {
		case KeyUse:
			p.Presets = appendNew(p.Presets, Preset(e.Value))
		case KeyAllowedDomains, KeyDeniedDomains:
			domain, _ := ParseDomain(e.Value)
			p.Network.Domains = append(p.Network.Domains, DomainRule{domain, e.Key == KeyAllowedDomains, e.Origin})
		case KeyAllowAddresses:
			prefix, _ := parsePrefix(e.Value)
			p.Network.AllowAddresses = append(p.Network.AllowAddresses, prefix)
		case KeyAllowPorts:
			service, _ := parseService(e.Value)
			service.Origin = e.Origin
			if !slices.ContainsFunc(p.Network.AllowPorts, func(s Service) bool { return s.Host == service.Host && s.Port == service.Port }) {
				p.Network.AllowPorts = append(p.Network.AllowPorts, service)
			}
		case KeyPublish:
			port, _ := parsePort(e.Value)
			p.Network.Publish = appendNew(p.Network.Publish, port)
		case KeyRequests:
			p.addRequestEntry(e)
		case KeySecrets:
			p.addSecretEntry(e)
		case KeyAgents:
			p.addAgentEntry(e)
		case KeyEnvAllow:
			p.Env.Allow = append(p.Env.Allow, e.Value)
		case KeyEnvDeny:
			p.Env.Deny = append(p.Env.Deny, e.Value)
		case KeyCommandAllow, KeyCommandAsk, KeyCommandBlock:
			_, action := e.Key.Split()
			p.Commands.Rules = append(p.Commands.Rules, CommandRule{e.Value, parseAction(action), e.Origin, e.from.carries(e.Setting)})
		case KeyProbes:
			probe := Probe{Kind: e.Name, Target: e.Value, ExpectAllow: e.Expect == "allow", Trusted: e.from.Trusted, Origin: e.Origin}
			if probe.Kind == "read" || probe.Kind == "write" {
				probe.Target = filepath.Clean(absolute(e.Value, p.Workspace, p.Dirs.Home))
			}
			p.Probes = append(p.Probes, probe)
		}
	}
}

func appendNew[T comparable](list []T, value T) []T {
	if slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}

func parseAction(name string) Action {
	return Action(slices.Index([]string{"allow", "ask", "block"}, name) + 1)
}

func (p *Profile) setScalars(m *merged) {
	on := func(key Key) bool { return m.value(key) == "true" }
	limit := func(key Key) int64 {
		value, _ := parseLimit(key.info().Type, m.value(key))
		return value
	}
	p.ProtectAbsent = m.value(KeyProtect) == "all"
	p.Network.Unrestricted = on(KeyUnrestricted)
	p.Network.Observe = on(KeyObserve) && !p.Network.Unrestricted
	p.Env.Inherit = m.value(KeyEnvInherit)
	p.Limits = Limits{time.Duration(limit(KeyTimeout)), uint64(limit(KeyMemory)), int(limit(KeyProcesses))}
	p.Commands.Default = parseAction(m.value(KeyCommandDefault))
	p.Commands.Mode = Mode(m.value(KeyCommandMode))
	p.Elevation = Elevation{Network: on(KeyElevateNetwork), Unsandboxed: on(KeyElevateAll)}
	p.MacOS = MacOS{LocalServers: on(KeyLocalServers), Trustd: on(KeyTrustd), ListParents: on(KeyListParents), SystemVIPC: on(KeySystemVIPC)}
	p.Checkpoint = on(KeyCheckpoint)

	for _, s := range slices.SortedFunc(maps.Values(m.latest), func(a, b Setting) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Name, b.Name))
	}) {
		if s.Key == KeyVersion || s.Key == KeyEnvSet && p.Env.Denies(s.Name) {
			continue
		}
		p.Settings = append(p.Settings, s)
		if s.Key == KeyEnvSet {
			p.Env.Set = append(p.Env.Set, s.Name+"="+s.Value)
		}
	}
}

// indexDomains also applies denied domains to the ways around the proxy.
func (p *Profile) indexDomains() error {
	p.domains = newDomainIndex(p.Network.Domains)
	if i := slices.IndexFunc(p.Network.Domains, func(r DomainRule) bool { return !r.Allow }); i >= 0 && p.Network.Unrestricted {
		return fmt.Errorf("%s cannot be enforced, since network.unrestricted (%s) turns the proxy off; remove one of them, or allow the domain \"*\" instead",
			p.Network.Domains[i], p.Origin(KeyUnrestricted))
	}
	if p.Network.Unrestricted && slices.ContainsFunc(p.Settings, func(s Setting) bool { return s.Key == KeyObserve && s.Value == "true" }) {
		p.Notices = append(p.Notices, fmt.Sprintf("network.observe (%s) records nothing, since network.unrestricted (%s) turns the proxy off", p.Origin(KeyObserve), p.Origin(KeyUnrestricted)))
	}
	p.Network.AllowPorts = slices.DeleteFunc(p.Network.AllowPorts, func(service Service) bool {
		host, _ := ParseHost(cmp.Or(service.Host, "localhost"))
		rule := p.domains.match(false, host, service.Port)
		if rule == nil && service.Host == "" {
			host, _ = ParseHost("127.0.0.1")
			rule = p.domains.match(false, host, service.Port)
		}
		if rule != nil {
			p.Notices = append(p.Notices, fmt.Sprintf("allowPorts %s (%s) has no effect: %s denies it", service, service.Origin, rule))
		}
		return rule != nil
	})
	return nil
}

// Origin says which layer set a scalar.
func (p *Profile) Origin(key Key) string {
	for _, s := range slices.Backward(p.Settings) {
		if s.Key == key {
			return s.Origin
		}
	}
	return "built-in"
}

// Digest identifies the written policy. It does not depend on the order of the
// settings, on which file holds them, or on where the workspace is.
func (p *Profile) Digest() string {
	lines := make([]string, len(p.Settings))
	for i, s := range p.Settings {
		lines[i] = fmt.Sprintf("%s %q %q %s", s.Key, s.Name, s.Value, s.Expect)
	}
	slices.Sort(lines)
	return "sha256:" + hash([]byte(strings.Join(slices.Compact(lines), "\n")))
}
