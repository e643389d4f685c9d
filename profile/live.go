package profile

import (
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// provenance is what a profile was loaded from.
type provenance struct {
	options       Options
	dirs, written Dirs
	layers        []layer
}

// Update is what the policy files now say about a run that is under way.
type Update struct {
	// Profile is the run's own, with the domains, network.observe and the command rules as they are now.
	Profile *Profile
	// Later are the keys whose changes only a new run can get.
	Later []Key
	// HeldBack says that nothing was widened, since the secrets or request rules
	// have changed too: a new host may be meant to come with those.
	HeldBack bool
	// Notices are about the files as they are now, and not yet escaped.
	Notices []string
}

// Reread reads the policy files again, for a run under p. A file that a command
// could have changed, or a pipe, counts as it was when p was loaded.
func (p *Profile) Reread() (Update, error) {
	if p.from == nil {
		return Update{Profile: p}, nil
	}
	s := p.siteAgain()
	layers, err := s.readLayers(p.from.options, func(source Source) ([]layer, bool) { return p.fixedLayer(s, source) })
	if err != nil {
		return Update{}, err
	}
	m, err := merge(layers)
	if err != nil {
		return Update{}, err
	}
	now := &Profile{Workspace: p.Workspace, Dirs: p.Dirs}
	now.setEntries(m.entries)
	now.setScalars(m)
	if err := now.indexDomains(); err != nil {
		return Update{}, err
	}

	update := Update{Profile: new(*p), Later: keysForLater(p, now), Notices: m.notices}
	update.Profile.Commands = now.Commands
	network := &update.Profile.Network
	network.Domains, network.Observe = now.Network.Domains, now.Network.Observe
	if update.HeldBack = slices.Contains(update.Later, KeySecrets) || slices.Contains(update.Later, KeyRequests); update.HeldBack {
		network.Domains, network.Observe = narrower(p.Network.Domains, network.Domains), network.Observe && p.Network.Observe
	}
	update.Profile.domains = newDomainIndex(network.Domains)
	update.Profile.Settings = slices.DeleteFunc(slices.Clone(p.Settings), func(s Setting) bool { return s.Key == KeyObserve })
	update.Profile.Settings = append(update.Profile.Settings, Setting{Key: KeyObserve, Value: strconv.FormatBool(network.Observe), Origin: now.Origin(KeyObserve)})
	return update, nil
}

// siteAgain keeps the workspace and the directories, whatever has been made since.
func (p *Profile) siteAgain() *site {
	s := &site{resolver: newResolver(p.goos), dirs: p.from.dirs, written: p.from.written, dir: p.Dir, workspace: p.Workspace}
	s.distrust()
	return s
}

// fixedLayer returns what was read from a source at the start, if that must stand.
func (p *Profile) fixedLayer(s *site, source Source) (was []layer, fixed bool) {
	if i := slices.IndexFunc(p.from.layers, func(l layer) bool { return l.Layer == source.Layer && l.Path == source.Path }); i >= 0 {
		was = p.from.layers[i : i+1]
	}
	switch source.Layer {
	case LayerNested:
		return was, true
	case LayerNamed:
		found, err := s.follow(source.Path)
		return was, err != nil || isPipe(source) || !found.Is(syscall.S_IFREG) || s.Tainted(found.Path) ||
			slices.ContainsFunc(found.Links, func(l safefile.Link) bool { return s.Tainted(l.Path) })
	}
	return was, p.Files.Decide(access.Write, source.Path).Allowed
}

// narrower returns the grants that are in both lists, and the denies of either.
func narrower(before, after []DomainRule) []DomainRule {
	granted := map[Domain]bool{}
	var rules []DomainRule
	for _, rule := range before {
		if rule.Allow {
			granted[rule.Domain] = true
		} else {
			rules = append(rules, rule)
		}
	}
	for _, rule := range after {
		if !rule.Allow || granted[rule.Domain] {
			rules = append(rules, rule)
		}
	}
	return rules
}

// keysForLater lists the keys that differ, that bind a command while it runs, and
// that are settled when it starts.
func keysForLater(before, after *Profile) (later []Key) {
	values := func(p *Profile, key Key) (list []string) {
		for _, s := range p.Settings {
			if s.Key == key && (s.Value != key.info().Default || s.Name != "") {
				list = append(list, s.Name+"="+s.Value)
			}
		}
		slices.Sort(list)
		return slices.Compact(list)
	}
	for _, info := range keys {
		switch section, _ := info.Key.Split(); {
		case section == "commands", section == "elevation":
		case slices.Contains([]Key{KeyAllowedDomains, KeyDeniedDomains, KeyObserve, KeyAgents, KeyCheckpoint, KeyProbes, KeyLocked}, info.Key):
		case !slices.Equal(values(before, info.Key), values(after, info.Key)),
			info.Key == KeyAllowPorts && len(before.Network.AllowPorts) != len(after.Network.AllowPorts): // a denied domain covers one
			later = append(later, info.Key)
		}
	}
	return later
}

// SourcesStamp changes when a file that [Profile.Reread] would read has, or the
// trust in one, so no command can change it. stale names the other files that have
// changed since p was loaded. It opens no policy file.
func (p *Profile) SourcesStamp() (stamp string, stale []string) {
	if p.from == nil {
		return "", nil
	}
	s := p.siteAgain()
	for _, source := range s.sources(p.from.options) {
		if isPipe(source) {
			continue
		}
		found, _ := s.follow(source.Path)
		switch was, fixed := p.fixedLayer(s, source); {
		case !fixed:
			stamp += source.Path + " " + found.Stamp() + "\n"
		case was == nil && found.Exists, was != nil && was[0].stamp != found.Stamp():
			stale = append(stale, source.Path)
		}
	}
	// One directory for each repository, whose time changes with its approvals.
	if info, err := os.Stat(trustDir(s.dirs, repositoryOf(s.dirs, s.workspace))); err == nil {
		stamp += info.ModTime().String()
	}
	return stamp, stale
}

// isPipe goes by the name, as in /dev/stdin: what that leads to can be read only once.
func isPipe(source Source) bool {
	return source.Layer == LayerNamed && (access.Within(source.Path, "/dev") || access.Within(source.Path, "/proc"))
}
