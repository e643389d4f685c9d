package policyimport

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/sbx-run/sbx/internal/formats/jsonc"
	"github.com/sbx-run/sbx/profile"
)

const (
	// MaxFileSize is the size in bytes of the largest settings file.
	MaxFileSize = 1 << 20
	// maxTOMLSize is lower, since the parser compares each key of a table with every other.
	maxTOMLSize = 256 << 10
	// maxKeyLength bounds the cost of joining nested keys. No known key is near it.
	maxKeyLength = 200
)

// settings is a file's values by dotted key, so that {"a": {"b": 1}} and
// {"a.b": 1} are the same. As in JSON, the last of a repeated key counts.
type settings struct {
	byKey  map[string]value
	root   value
	isTOML bool
}

// source is a file of settings.
type source struct {
	name string
	// hasLines is false where a line's number is not known or would not help.
	hasLines bool
	// lineEnds holds the offset of each newline.
	lineEnds []int
}

// value is a JSON value and the key that holds it.
type value struct {
	key    string
	json   hujson.Value
	source *source
	// inherited are elements that another file adds to this list.
	inherited []value
}

// place says where a value was written.
func (v value) place() string {
	if v.source == nil {
		return v.key
	}
	place := v.source.name
	if before, _ := slices.BinarySearch(v.source.lineEnds, v.json.StartOffset); v.source.hasLines && v.json.Value != nil {
		place += ":" + strconv.Itoa(before+1)
	}
	return strings.TrimSuffix(place+": "+v.key, ": ")
}

// with returns another value that is written under the same key.
func (v value) with(json hujson.Value) value { return value{key: v.key, json: json, source: v.source} }

// saying returns a string in v's place, for notes to quote.
func (v value) saying(text string) value {
	return v.with(hujson.Value{StartOffset: v.json.StartOffset, Value: hujson.String(text)})
}

func (v value) isNull() bool { return v.json.Value == nil || v.json.Value.Kind() == 'n' }

// parseSettings reads JSON, with or without comments, or else TOML.
func parseSettings(file source, content []byte) (*settings, error) {
	if len(content) > MaxFileSize {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB; copy the sandbox settings to a file of their own", MaxFileSize>>20)
	}
	text, err := profile.DecodeText(content)
	if err != nil {
		return nil, err
	}
	s := &settings{byKey: make(map[string]value)}
	root, err := jsonc.Read(text)
	if err != nil {
		converted, tomlErr := tomlAsJSON(text)
		if s.isTOML = strings.HasSuffix(file.name, ".toml") || tomlErr == nil && string(converted) != "{}"; !s.isTOML {
			return nil, fmt.Errorf("not valid JSON, even with comments and trailing commas: %w", err)
		}
		if tomlErr != nil {
			return nil, tomlErr
		}
		if root, err = jsonc.Read(converted); err != nil {
			return nil, err
		}
		file.hasLines = false
	}
	if root.Value.Kind() != '{' {
		return nil, errors.New("expected settings in braces; check that this is the right file")
	}
	for i, c := range text {
		if c == '\n' {
			file.lineEnds = append(file.lineEnds, i)
		}
	}
	s.root = value{json: root, source: &file}
	s.flatten("", s.root)
	return s, nil
}

func tomlAsJSON(text []byte) ([]byte, error) {
	if len(text) > maxTOMLSize {
		return nil, fmt.Errorf("the file is larger than the limit of %d KiB for TOML; copy the sandbox settings to a file of their own", maxTOMLSize>>10)
	}
	tables := map[string]any{}
	err := toml.Unmarshal(text, &tables)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return nil, fmt.Errorf("not valid TOML: line %d: %w", line, err)
	} else if err != nil {
		return nil, fmt.Errorf("not valid TOML: %w", err)
	}
	return json.Marshal(tables)
}

func (s *settings) flatten(prefix string, object value) {
	for _, m := range object.members() {
		m.key = prefix + m.name
		switch {
		case m.key == "settings", m.key == "customizations.vscode.settings":
			// A .code-workspace file, or a devcontainer.json.
			s.flatten("", m.value)
		case m.json.Value.Kind() == '{' && len(m.key) < maxKeyLength && !holdsPatterns(m.key):
			s.flatten(m.key+".", m.value)
		default:
			s.byKey[m.key] = m.value
		}
	}
}

// holdsPatterns reports whether an object's keys are data, not more settings.
func holdsPatterns(key string) bool {
	return strings.HasSuffix(key, ".autoApprove") || strings.HasSuffix(key, ".allowList") || strings.HasSuffix(key, ".denyList")
}

// take returns a setting and marks it as handled. null counts as not set.
func (s *settings) take(key string) (value, bool) {
	v, ok := s.byKey[key]
	delete(s.byKey, key)
	return v, ok && v.json.Value.Kind() != 'n'
}

// rest returns the unhandled settings below the prefixes, in the file's order.
func (s *settings) rest(prefixes []string) []value {
	var values []value
	for key, v := range s.byKey {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			values = append(values, v)
		}
	}
	slices.SortFunc(values, func(a, b value) int {
		return cmp.Or(a.json.StartOffset-b.json.StartOffset, strings.Compare(a.key, b.key))
	})
	return values
}

func (s *settings) hasAny(prefixes ...string) bool { return len(s.rest(prefixes)) > 0 }

type member struct {
	name string
	value
}

// members returns an object's members in order, without those that a later one replaces.
func (v value) members() []member {
	object, ok := v.json.Value.(*hujson.Object)
	if !ok {
		return nil
	}
	var members []member
	seen := make(map[string]bool)
	for _, m := range slices.Backward(object.Members) {
		if name, _ := (value{json: m.Name}).text(); !seen[name] {
			seen[name] = true
			members = append(members, member{name, v.with(m.Value)})
		}
	}
	slices.Reverse(members)
	return members
}

func (v value) field(name string) (value, bool) {
	for _, m := range v.members() {
		if m.name == name {
			return m.value, true
		}
	}
	return value{}, false
}

// elements returns a list's elements. Any other value is a list of itself.
func (v value) elements() []value {
	array, ok := v.json.Value.(*hujson.Array)
	if !ok {
		return append(slices.Clip(v.inherited), v.with(v.json))
	}
	elements := make([]value, len(array.Elements))
	for i, element := range array.Elements {
		elements[i] = v.with(element)
	}
	return append(slices.Clip(v.inherited), elements...)
}

// text returns a string or a number.
func (v value) text() (string, bool) {
	literal, ok := v.json.Value.(hujson.Literal)
	if !ok || literal.Kind() != '"' && literal.Kind() != '0' {
		return "", false
	}
	return literal.String(), true
}

func (v value) String() string {
	text, _ := v.text()
	return text
}

func (v value) boolean() (on, ok bool) {
	literal, ok := v.json.Value.(hujson.Literal)
	return ok && literal.Kind() == 't', ok && (literal.Kind() == 't' || literal.Kind() == 'f')
}

func (v value) isEmpty() bool {
	kind := v.json.Value.Kind()
	return kind == 'n' || len(v.elements()) == 0 || kind == '{' && len(v.members()) == 0
}
