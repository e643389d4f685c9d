package agent

import (
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/paths"
)

// maxSpellings is far above what any real file's name gives.
const maxSpellings = 64

// spellings returns the absolute paths that an agent might make of what its model
// typed. Agents repair paths after the hook has seen them, each in its own way,
// so all readings are judged and the strictest verdict holds.
func spellings(typed, cwd, home string, resolve func(string) (string, error)) ([]string, error) {
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return paths.Join(cwd, path)
	}
	readings := []string{strings.ReplaceAll(typed, "\x00", "")}
	var found []string
	for i := 0; i < len(readings); i++ {
		path := readings[i]
		// An agent may take ".." by name where the kernel would first follow a link.
		next := []string{filepath.Clean(absolute(path)), strings.TrimFunc(path, isScriptSpace)}
		if decoded, err := url.PathUnescape(path); err == nil {
			next = append(next, decoded)
		}
		if rest, ok := strings.CutPrefix(path, "@"); ok {
			next = append(next, rest, strings.TrimLeft(rest, `/\`))
		}
		if rest, ok := strings.CutPrefix(path, "file://"); ok {
			rest = strings.TrimPrefix(rest, "localhost")
			next = append(next, rest, rest[:strings.IndexAny(rest+"?", "?#")])
		}
		if path == "~" || strings.HasPrefix(path, "~/") {
			next = append(next, home+path[1:])
		}
		// Gemini decodes a path again after it has followed the links in it.
		if resolved, err := resolve(absolute(path)); err == nil && strings.Contains(resolved, "%") {
			next = append(next, resolved)
		}
		for _, reading := range next {
			if !slices.Contains(readings, reading) {
				readings = append(readings, reading)
			}
		}
		if len(readings) > maxSpellings {
			return nil, errors.New("the path can be read in too many ways; write it plainly")
		}
		if !slices.Contains(found, absolute(path)) {
			found = append(found, absolute(path))
		}
	}
	return found, nil
}
