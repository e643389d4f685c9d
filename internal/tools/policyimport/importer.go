package policyimport

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/ruleregexp"
	"github.com/sbx-run/sbx/profile"
)

// importer is one translation in progress.
type importer struct {
	Options
	*settings
	notes  notes
	policy profile.Builder
	paths  []pathEntry
	// globs are the denies that are not literal. The counts go towards maxGlobs and maxGlobMatches.
	globs                  []pathEntry
	globCount, globMatches int
	// expressions is spent by every regular expression that is read, imported or not.
	expressions ruleregexp.Budget
	// err is the first value that has the wrong type or is over a limit. It stops
	// the import, since the value may have been a deny.
	err error
}

// add carries one value over, or says why a policy cannot hold it.
func (im *importer) add(from value, key profile.Key, entry, comment string) (added bool) {
	if im.err != nil {
		return false
	}
	err := im.policy.Add(key, entry, comment)
	switch {
	case errors.Is(err, ruleregexp.ErrTooLarge) && (key != profile.KeyCommandAllow || len(entry) <= ruleregexp.MaxLength):
		im.fail(from, err)
	case err != nil:
		im.leaveOut(from, key, entry, err.Error())
	}
	return err == nil
}

func (im *importer) fail(v value, err error) {
	if im.err == nil {
		im.err = fmt.Errorf("%s: %w", v.place(), err)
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

// texts returns a string or a list of them, which may be absent.
func (im *importer) texts(v value) (texts []string) {
	if v.isNull() {
		return nil
	}
	for _, entry := range v.elements() {
		text, ok := entry.text()
		if !ok {
			im.wrongType(entry, "a list of strings")
		}
		texts = append(texts, text)
	}
	return texts
}

// choice returns a setting that is one of some words, or the first of those if it is not set.
func (im *importer) choice(key string, words ...string) (string, value) {
	from, isSet := im.take(key)
	if !isSet {
		return words[0], from
	}
	if text, ok := from.text(); !ok || !slices.Contains(words, text) {
		im.wrongType(from, "one of "+strings.TrimPrefix(strings.Join(words, ", "), ", "))
	}
	return from.String(), from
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
