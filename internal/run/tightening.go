package run

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// tightening names a way in which next may let a running process do less than
// previous does, or returns "". A change counts unless it is known to be
// harmless, so a key that this file has never heard of errs towards ending.
//
// It compares what people wrote. The rules that sbx derives, for a repository or
// a file that matches a pattern, come and go as the work goes on.
func tightening(previous, next *profile.Profile) string {
	for _, key := range profile.Keys() {
		before, after := valuesOf(previous, key.Key), valuesOf(next, key.Key)
		if !slices.Equal(before, after) && !isHarmless(key, before, after) {
			return string(key.Key)
		}
	}
	// The same text can come to name another file, as when a link is changed.
	for _, rule := range next.Files.All() {
		op := access.Write
		if rule.Effect == access.DenyRead {
			op = access.Read
		}
		if rule.Purpose == access.Written && !rule.Effect.Allows() && previous.Files.Decide(op, rule.Path).Allowed && !next.Files.Decide(op, rule.Path).Allowed {
			return rule.Effect.String() + " " + rule.Path
		}
	}
	switch before, after := previous.Limits, next.Limits; {
	case previous.NoNamespaces != next.NoNamespaces: // a group has namespaces or has none
		return "--no-namespaces"
	case isLower(before.Timeout, after.Timeout):
		return string(profile.KeyTimeout)
	case isLower(before.Memory, after.Memory):
		return string(profile.KeyMemory)
	case isLower(before.Processes, after.Processes):
		return string(profile.KeyProcesses)
	}
	return ""
}

// isLower compares limits, of which 0 is none.
func isLower[T ~int | ~int64 | ~uint64](before, after T) bool {
	return after != 0 && (before == 0 || after < before)
}

// valuesOf returns the values that were written for a key, sorted.
func valuesOf(p *profile.Profile, key profile.Key) (values []string) {
	for _, setting := range p.Settings {
		if setting.Key == key {
			values = append(values, strings.TrimPrefix(setting.Name+"="+setting.Value, "="))
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// isHarmless reports whether a key's new values take nothing from a running process.
func isHarmless(key profile.KeyInfo, before, after []string) bool {
	section, _ := key.Key.Split()
	switch key.Key {
	case profile.KeyUnrestricted:
		return false // wider or not, a sandbox cannot change its network
	case profile.KeySecrets:
		return false // an earlier process may hold the value that is now to be withheld
	case profile.KeyVersion, profile.KeyAgents, profile.KeyCheckpoint, profile.KeyProbes, profile.KeyLocked:
		return true
	case profile.KeyDenyRead, profile.KeyDenyWrite, profile.KeyDeniedDomains, profile.KeyEnvDeny:
		return holdsAll(before, after)
	}
	switch {
	case section == "commands" || section == "elevation": // they say what may start
		return true
	case section == "limits": // compared as numbers
		return true
	case key.Grants:
		return holdsAll(after, before)
	case key.Shape == profile.Scalar && len(key.Choices) > 0:
		width := func(values []string) int { return slices.Index(key.Choices, append(values, key.Default)[0]) }
		return width(after) >= width(before)
	}
	return false
}

func holdsAll(list, values []string) bool {
	return !slices.ContainsFunc(values, func(value string) bool {
		_, found := slices.BinarySearch(list, value)
		return !found
	})
}
