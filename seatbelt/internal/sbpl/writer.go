package sbpl

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// maxPath is macOS's PATH_MAX, less the terminator. A longer string breaks
	// the whole profile.
	maxPath = 1023
	// maxRuleBytes keeps the filters of one rule well below the 65,535 bytes
	// that Seatbelt can serialise.
	maxRuleBytes = 16 << 10
	// maxParamBytes is half of what macOS allows for a program's arguments.
	maxParamBytes = 512 << 10
)

// filter is one condition of a rule, and how many bytes it stands for.
type filter struct {
	source string
	size   int
}

func fixed(sources ...string) []filter {
	filters := make([]filter, len(sources))
	for i, source := range sources {
		filters[i] = filter{source, len(source)}
	}
	return filters
}

// writer builds a Program. It keeps the first error, so callers check once.
type writer struct {
	out        strings.Builder
	message    string
	params     []string
	names      map[string]string // the parameter that holds each path
	paramBytes int
	err        error
}

func (w *writer) text(s string) { w.out.WriteString(s) }

func (w *writer) comment(s string) { w.text("\n; " + s + "\n") }

// rule allows or denies operations where any of the filters matches. With no
// filter it writes nothing, since a bare rule would match everything.
func (w *writer) rule(allow bool, operations string, filters []filter) {
	for len(filters) > 0 {
		if allow {
			w.text("(allow " + operations)
		} else {
			w.text("(deny " + operations)
		}
		for size := 0; len(filters) > 0 && size < maxRuleBytes; filters = filters[1:] {
			w.text("\n  " + filters[0].source)
			size += filters[0].size
		}
		if !allow {
			w.text("\n  " + w.message)
		}
		w.text(")\n")
	}
}

func (w *writer) literals(paths ...string) []filter { return w.pathFilters("(literal %s)", paths) }

func (w *writer) pathFilters(format string, paths []string) []filter {
	filters := make([]filter, len(paths))
	for i, path := range paths {
		filters[i] = filter{fmt.Sprintf(format, w.path(path)), len(format) + len(path)}
	}
	return filters
}

// path returns an expression for a path. Nothing is ever escaped: a path is
// either so plain that quotes suffice, or it stays out of the text altogether.
func (w *writer) path(path string) string {
	switch {
	case len(path) > maxPath:
		w.fail(fmt.Errorf("%s is longer than the %d bytes that macOS allows; name a directory above it", path, maxPath))
	case !utf8.ValidString(path) || strings.ContainsRune(path, 0):
		w.fail(fmt.Errorf("%q cannot be a file's name on macOS; spell it in UTF-8", path))
	case !strings.ContainsFunc(path, needsParam):
		return `"` + path + `"`
	}
	name, known := w.names[path]
	if !known {
		name = "PATH_" + strconv.Itoa(len(w.params))
		w.names[path] = name
		w.params = append(w.params, name+"="+path)
		if w.paramBytes += len(name) + len(path); w.paramBytes > maxParamBytes {
			w.fail(fmt.Errorf("the policy's paths with quotes or non-ASCII names add up to over %d KiB, "+
				"too much for sandbox-exec; name their directories instead", maxParamBytes>>10))
		}
	}
	return `(param "` + name + `")`
}

func needsParam(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }

func (w *writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}
