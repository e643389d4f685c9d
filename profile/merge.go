package profile

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// merged is the outcome of applying the layers (system, user, workspace and so on)
// in order. Lists add up, and the last layer to set a scalar wins. A setting that
// would widen the policy is ignored if its file is untrusted, and is an error if
// an earlier layer has locked its key. Merging reads no file.
type merged struct {
	// entries are those of lists, in the order of their layers.
	entries []entry
	// latest holds the winning scalars and mapping entries.
	latest map[slot]Setting
	// earlier is latest as it stood before the current layer.
	earlier map[slot]Setting
	// defaultFrom is the layer that set commands.default.
	defaultFrom *layer
	// locks are those of the layers before the current one, once for each key.
	locks []Setting
	// granted is the set of entries[:indexed]. It is built only when a lock or an
	// untrusted file makes it matter whether an entry is new.
	granted map[Setting]bool
	indexed int

	ignored []Setting
	notices []string
}

// entry is a list's entry and the layer that it came from.
type entry struct {
	Setting
	from *layer
}

// slot is the place of a scalar, or of one name in a mapping such as env.set.
type slot struct {
	key  Key
	name string
}

func merge(layers []layer) (*merged, error) {
	m := &merged{latest: make(map[slot]Setting), granted: make(map[Setting]bool)}
	for i := range layers {
		if err := m.addLayer(&layers[i]); err != nil {
			return nil, err
		}
	}
	m.dropUntrustedQuestions()
	return m, nil
}

// dropUntrustedQuestions keeps an untrusted file's ask rules from softening a
// "default: block" that a later layer set.
func (m *merged) dropUntrustedQuestions() {
	if m.value(KeyCommandDefault) != "block" {
		return
	}
	var files []*layer
	dropped := map[*layer][]Setting{}
	m.entries = slices.DeleteFunc(m.entries, func(e entry) bool {
		softens := e.Key == KeyCommandAsk && !e.from.Trusted && m.defaultFrom != e.from
		if softens {
			files, dropped[e.from] = append(files, e.from), append(dropped[e.from], e.Setting)
		}
		return softens
	})
	for _, from := range slices.Compact(files) {
		m.ignore(from, dropped[from])
	}
}

// ignore records settings of an untrusted file that do not apply, with one notice.
func (m *merged) ignore(from *layer, settings []Setting) {
	if len(settings) > 0 {
		m.ignored = append(m.ignored, settings...)
		m.notices = append(m.notices, ignoredNotice(from, settings))
	}
}

func (m *merged) addLayer(from *layer) error {
	var locks, ignored []Setting
	m.earlier = maps.Clone(m.latest)
	m.entries = slices.Grow(m.entries, len(from.settings))
	settings, err := withSecretRules(from, withPresets(from.settings))
	if err != nil {
		return err
	}
	for _, s := range settings {
		if s.Key == KeyLocked {
			if from.Layer != LayerSystem && from.Layer != LayerUser {
				return fmt.Errorf("%s: only the system's and the user's policy can lock keys; move \"locked\" there", s.Origin)
			}
			locks = append(locks, s)
		}
		if !from.Trusted && m.widens(s) {
			ignored = append(ignored, s)
			continue
		}
		if lock, ok := m.lockOn(s); ok && m.widens(s) && !from.carries(s) {
			return fmt.Errorf("%s: %s would widen %s, which %s has locked; remove it, or have that policy changed", s.Origin, s, lock.Value, lock.Origin)
		}
		if shape := s.Key.info().Shape; shape == Scalar || shape == Mapping {
			m.latest[slot{s.Key, s.Name}] = s
			if s.Key == KeyCommandDefault {
				m.defaultFrom = from
			}
		} else {
			m.entries = append(m.entries, entry{s, from})
		}
	}
	for _, lock := range locks {
		if !slices.ContainsFunc(m.locks, func(known Setting) bool { return known.Value == lock.Value }) {
			m.locks = append(m.locks, lock)
		}
	}
	m.ignore(from, ignored)
	return nil
}

func ignoredNotice(from *layer, ignored []Setting) string {
	const shown = 5
	var list []string
	for _, s := range ignored[:min(shown, len(ignored))] {
		list = append(list, fmt.Sprintf("%.120s", s))
	}
	if len(ignored) > shown {
		list = append(list, fmt.Sprintf("and %d more", len(ignored)-shown))
	}
	what := strings.Join(list, ", ")
	if from.Layer == LayerNested {
		return fmt.Sprintf("%s is below the workspace root and can only tighten; ignored %s (move them to the root's %s)", from.name, what, FileName)
	}
	return fmt.Sprintf("%s is not trusted and can only tighten; ignored %s (review it, then run \"sbx trust\")", from.name, what)
}

// value returns a scalar as it stands.
func (m *merged) value(key Key) string { return scalar(m.latest, key) }

func scalar(settings map[slot]Setting, key Key) string {
	if s, ok := settings[slot{key: key}]; ok {
		return s.Value
	}
	return key.info().Default
}

// widens reports whether s allows something that the earlier layers do not. An ask
// rule does where the default is to block, since it turns a refusal into a question.
func (m *merged) widens(s Setting) bool {
	switch info := s.Key.info(); {
	case tightensSecret(s):
		return false
	case info.Shape == Scalar:
		return width(info, s.Value) > width(info, scalar(m.earlier, s.Key))
	case info.Shape == Mapping:
		current, ok := m.earlier[slot{s.Key, s.Name}]
		return !ok || current.Value != s.Value
	case info.Grants, s.Key == KeyUse && Preset(s.Value).opens() != "",
		s.Key == KeyCommandAsk && scalar(m.earlier, KeyCommandDefault) == "block":
		for _, e := range m.entries[m.indexed:] {
			if !e.from.carries(e.Setting) {
				m.granted[Setting{Key: e.Key, Name: e.Name, Value: e.Value}] = true
			}
		}
		m.indexed = len(m.entries)
		return !m.granted[Setting{Key: s.Key, Name: s.Name, Value: s.Value}]
	default:
		return false
	}
}

// Widens reports whether the setting allows something that the built-in
// defaults do not.
func (s Setting) Widens() bool { return s.Key.info() != nil && new(merged).widens(s) }

// width orders the values of a scalar: a greater one allows more.
func width(info *KeyInfo, value string) int64 {
	switch info.Type {
	case TypeDuration, TypeSize, TypeCount:
		if limit, _ := parseLimit(info.Type, value); limit != 0 {
			return limit
		}
		return math.MaxInt64
	default:
		return int64(slices.Index(info.Choices, value))
	}
}

// lockOn finds a lock on the setting's key, or on a key that it would get around.
func (m *merged) lockOn(s Setting) (Setting, bool) {
	for _, lock := range m.locks {
		for _, key := range append(m.sidestepped(s), s.Key) {
			if section, _ := key.Split(); lock.Value == string(key) || lock.Value == section {
				return lock, true
			}
		}
	}
	return Setting{}, false
}

// sidestepped lists the other keys whose effect a setting can widen. A lock on
// allowedDomains would be worthless if "unrestricted: true" could still be set.
func (m *merged) sidestepped(s Setting) []Key {
	switch s.Key {
	case KeyAllowWrite:
		return []Key{KeyAllowRead}
	case KeyUnrestricted:
		return []Key{KeyAllowedDomains, KeyDeniedDomains, KeyAllowAddresses, KeyAllowPorts, KeyPublish}
	case KeyObserve:
		return []Key{KeyAllowedDomains}
	case KeyAllowPorts:
		if strings.Contains(s.Value, ":") {
			return []Key{KeyAllowedDomains, KeyAllowAddresses}
		}
	case KeySecrets:
		return secretSidesteps(s)
	case KeyAgents:
		field, _ := s.field()
		return map[string][]Key{fieldRead: {KeyAllowRead}, fieldState: {KeyEnvSet}}[field]
	case KeyLocalServers:
		return []Key{KeyAllowPorts, KeyPublish}
	case KeyEnvInherit:
		return []Key{KeyEnvAllow}
	case KeyEnvAllow:
		if strings.Contains(s.Value, "*") {
			return []Key{KeyEnvInherit}
		}
	case KeyCommandAllow:
		if scalar(m.earlier, KeyCommandDefault) != "allow" {
			return []Key{KeyCommandDefault}
		}
	case KeyCommandAsk:
		return []Key{KeyCommandAllow, KeyCommandDefault}
	case KeyCommandDefault:
		return []Key{KeyCommandAllow}
	case KeyCommandMode:
		return []Key{KeyCommandAllow, KeyCommandAsk, KeyCommandDefault}
	case KeyElevateAll:
		return []Key{KeyElevateNetwork}
	case KeyUse:
		return []Key{Preset(s.Value).opens(), KeyAllowRead}
	}
	return nil
}
