package policyimport

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/sbx-run/sbx/internal/base/ruleregexp"
	"github.com/sbx-run/sbx/profile"
)

// importer is one translation in progress.
type importer struct {
	Options
	*settings
	result Result
	policy profile.Builder
	paths  []pathEntry
	// globs and globMatches count towards maxGlobs and maxGlobMatches.
	globs, globMatches int
	// expressions is spent by every regular expression that is read, imported or not.
	expressions ruleregexp.Budget
	// err is the first value that has the wrong type or is over a limit. It stops
	// the import, since the value may have been a deny.
	err error
}

// note records something about a value that the user should know.
func (im *importer) note(about value, format string, args ...any) {
	im.result.Notes = append(im.result.Notes, im.locate(about)+": "+fmt.Sprintf(format, args...))
}

func (im *importer) locate(v value) string {
	return fmt.Sprintf("%s:%d: %s", filepath.Base(im.Path), im.line(v), v.key)
}

// skip records that one entry of a list was left out.
func (im *importer) skip(about value, entry, reason string) {
	if profile.IsSecretValue(entry) {
		entry = "(hidden)"
	}
	im.note(about, `"%.1000s" was not imported: %s`, entry, reason)
}

// add carries one value over, or says why a policy cannot hold it.
func (im *importer) add(from value, key profile.Key, entry, comment string) {
	if im.err != nil {
		return
	}
	switch err := im.policy.Add(key, entry, comment); {
	case errors.Is(err, ruleregexp.ErrTooLarge) && (key != profile.KeyCommandAllow || len(entry) <= ruleregexp.MaxLength):
		im.fail(from, err)
	case err != nil:
		im.skip(from, entry, err.Error())
	}
}

func (im *importer) fail(v value, err error) {
	if im.err == nil {
		im.err = fmt.Errorf("%s: %w", im.locate(v), err)
	}
}

func (im *importer) wrongType(v value, want string) {
	im.fail(v, fmt.Errorf("expected %s; correct the value", want))
}

// list returns the entries of a list of strings or numbers, under any of its names.
func (im *importer) list(keys ...string) []value {
	var entries []value
	for _, key := range keys {
		v, ok := im.take(key)
		if !ok {
			continue
		}
		for _, entry := range v.elements() {
			if _, ok := entry.text(); !ok {
				im.wrongType(entry, "a list of strings")
				return nil
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

// flag returns a switch and where it was set, or fallback if it is not.
func (im *importer) flag(key string, fallback bool) (on bool, from value, isSet bool) {
	from, isSet = im.take(key)
	if !isSet {
		return fallback, from, false
	}
	on, ok := from.boolean()
	if !ok {
		im.wrongType(from, "true or false")
	}
	return on, from, true
}

// copyFlag carries a switch over if it is set.
func (im *importer) copyFlag(key string, to profile.Key) {
	if on, from, isSet := im.flag(key, false); isSet {
		im.add(from, to, fmt.Sprint(on), "")
	}
}
