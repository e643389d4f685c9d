package profile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/unicode/norm"

	"github.com/sbx-run/sbx/profile/access"
)

func effectOf(key Key) access.Effect {
	switch key {
	case KeyAllowRead, KeyAllowSockets:
		return access.AllowRead
	case KeyAllowWrite:
		return access.AllowWrite
	case KeyDenyRead:
		return access.DenyRead
	case KeyDenyWrite:
		return access.DenyWrite
	default:
		return 0
	}
}

func (f *fileRules) addWritten(e entry) error {
	effect := effectOf(e.Key)
	if effect == 0 {
		return nil
	}
	path := e.Value
	if e.Key == KeyAllowSockets && path == "$SSH_AUTH_SOCK" {
		// The agent's socket moves with each login, so a file cannot name it.
		if path = lookupEnv(f.environ, "SSH_AUTH_SOCK"); path == "" {
			return nil
		}
	}
	var readings []pathRule
	for _, reading := range f.readingsOf(path, e) {
		rule := access.Rule{Path: reading, Effect: effect, Class: access.Named, Origin: e.Origin, Purpose: access.Written}
		to, err := f.follow(rule.Path)
		if err != nil {
			return fmt.Errorf("cannot resolve %q: %w; repair the path or remove the rule", path, err)
		}
		readings = append(readings, pathRule{rule, to, e.Key, e.Key == KeyAllowWrite && strings.HasSuffix(path, "/")})
	}
	// Where a deny can be read in several ways, those that name a file count.
	if slices.ContainsFunc(readings, func(r pathRule) bool { return r.to.Exists }) {
		readings = slices.DeleteFunc(readings, func(r pathRule) bool { return !r.to.Exists })
	} else if err := CheckLiteral(path); err != nil {
		return err
	} else if e.Key == KeyAllowSockets && (path[0] == '@' || strings.HasPrefix(path, "unix:")) {
		return fmt.Errorf("%q is not a path; name the socket's file (an abstract socket cannot be allowed)", path)
	}
	for _, rule := range readings {
		if e.Key == KeyAllowSockets && rule.to.Exists {
			if !rule.to.Is(syscall.S_IFSOCK) {
				return fmt.Errorf("%q is not a Unix socket; name the socket itself", path)
			}
			f.profile.Network.AllowSockets = appendNew(f.profile.Network.AllowSockets, rule.to.Path)
		}
		f.add(rule)
	}
	return nil
}

// readingsOf returns the absolute paths that an entry may mean. A grant has
// one. A deny that missed its file would fail silently, so it also counts from
// where it was written, and with its accents composed in the other way.
func (f *fileRules) readingsOf(path string, e entry) []string {
	readings := []string{absolute(path, f.workspace, f.written.Home)}
	if effectOf(e.Key).Allows() {
		return readings
	}
	for _, spelling := range []string{path, norm.NFC.String(path), norm.NFD.String(path)} {
		for _, base := range []string{f.workspace, e.from.near} {
			if base != "" && (spelling != path || base != f.workspace) {
				readings = appendNew(readings, absolute(spelling, base, f.written.Home))
			}
		}
	}
	return readings
}

// runTogether is what a list leaves in one value when its syntax is wrong.
var runTogether = []string{", .", ", /", ", ~", ",./", ",~/", " - .", " - /", " - ~", " -./", " -/", " -~"}

// CheckLiteral refuses a path that was probably not meant literally. [Load]
// applies it to paths that name no file, since their rules would do nothing.
func CheckLiteral(path string) error {
	first, rest, _ := strings.Cut(path, "/")
	if first == "~" || first == "$HOME" || first == "${HOME}" {
		first = ""
	}
	switch {
	case path == "":
		return errors.New("the path is empty; give one or remove it")
	case strings.Contains(path, "*"):
		return fmt.Errorf("%q looks like a glob, but paths are literal; name each file, or the directory that holds them, or hide files by pattern with denyNames", path)
	case strings.HasPrefix(first, "~"), strings.HasPrefix(first, "$"), strings.Contains("/"+rest, "/$"), strings.Contains(first+rest, "${"):
		return fmt.Errorf("%q is taken literally, since only a leading ~ or $HOME is expanded; write the path out", path)
	case strings.Contains(path, `\`):
		return fmt.Errorf("%q holds a backslash; separate directories with /", path)
	case strings.HasPrefix(path, "-."), strings.HasPrefix(path, "-/"), strings.HasPrefix(path, "-~"),
		slices.ContainsFunc(runTogether, func(joint string) bool { return strings.Contains(path, joint) }):
		return fmt.Errorf("%q looks like a list read as one path; write [a, b], or repeat the flag", path)
	case strings.HasPrefix(path, "“"), strings.HasPrefix(path, "‘"):
		return fmt.Errorf("%q starts with a typographic quote; use a straight one", path)
	case path != strings.TrimSpace(path):
		return fmt.Errorf("%q starts or ends with white space; remove it", path)
	default:
		return nil
	}
}
