package policyimport

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

const maxPathLength = 4096

// pathEntry is a path rule that waits to be compared with the others.
type pathEntry struct {
	from value
	key  profile.Key
	path string
}

func isDeny(key profile.Key) bool { return key == profile.KeyDenyRead || key == profile.KeyDenyWrite }

// filesystem reads the four lists that sandbox-runtime and its relatives share.
// Their relative paths start at base, or at the workspace if it is "".
func (im *importer) filesystem(prefix, base string) {
	for _, key := range []profile.Key{profile.KeyAllowRead, profile.KeyAllowWrite, profile.KeyDenyRead, profile.KeyDenyWrite} {
		_, name := key.Split()
		im.pathList(prefix+name, key, base)
	}
}

func (im *importer) pathList(name string, key profile.Key, base string) {
	list, ok := im.take(name)
	if !ok {
		return
	}
	for _, entry := range list.elements() {
		marker, _ := entry.field("literal")
		isLiteral, _ := marker.boolean()
		if inner, ok := entry.field("path"); ok {
			entry = inner
		}
		path, ok := entry.text()
		switch {
		case !ok:
			im.wrongType(entry, "a list of paths")
		case isLiteral:
			im.literalPath(entry, key, rebase(path, base))
		default:
			im.globPath(entry, key, rebase(path, base))
		}
	}
}

func rebase(path, base string) string {
	if base == "" || path == "" || strings.ContainsRune("/~$", rune(path[0])) {
		return path
	}
	if path = filepath.Join(base, path); base[0] == '.' && path[0] != '.' {
		return "./" + path
	}
	return path
}

func (im *importer) literalPath(from value, key profile.Key, path string) {
	if len(path) > maxPathLength {
		im.leaveOut(from, key, path, fmt.Sprintf("the path is longer than the limit of %d bytes", maxPathLength))
		return
	}
	if err := profile.CheckLiteral(path); err != nil {
		im.leaveOut(from, key, path, err.Error())
		return
	}
	// A trailing slash would make sbx create the directory.
	if trimmed := strings.TrimRight(path, "/"); trimmed != "" && (key == profile.KeyAllowWrite || trimmed == "." || trimmed == "~") {
		path = trimmed
	}
	if strings.HasPrefix(path, "//") {
		path = filepath.Clean(path)
	}
	im.paths = append(im.paths, pathEntry{from, key, path})
}

func (im *importer) absolute(path string) string {
	switch first, rest, _ := strings.Cut(path, "/"); first {
	case "":
		return filepath.Clean(path)
	case "~", "$HOME", "${HOME}":
		return filepath.Join(im.Home, rest)
	default:
		return filepath.Join(im.Workspace, path)
	}
}

// writesWorkspace reports whether the other tool was told to make all of the
// workspace writable.
func (im *importer) writesWorkspace() bool {
	return slices.ContainsFunc(im.paths, func(e pathEntry) bool {
		return e.key == profile.KeyAllowWrite && im.absolute(e.path) == im.Workspace
	})
}

// finishPaths adds the path rules. In the other tools a grant reopens part of a
// denied directory; in sbx a deny always wins.
func (im *importer) finishPaths() {
	im.finishGlobs()
	denials := make(map[string][]pathEntry)
	hidesHome := false
	for _, e := range im.paths {
		path := im.absolute(e.path)
		switch {
		case !isDeny(e.key):
		case e.key == profile.KeyDenyRead && path == "/":
			im.leaveOut(e.from, e.key, e.path, "nothing could run, since in sbx no grant reopens part of a deny; the system stays readable, though home is not")
			hidesHome = true
		case e.key == profile.KeyDenyRead && filepath.Clean(e.path) != "." && (path == im.Home || path == "/home" || path == "/Users"):
			im.skip(e.from, e.path, "sbx hides homes already, apart from toolchains, and a written deny would hide the workspace too")
			hidesHome = true
		default:
			if !slices.ContainsFunc(denials[path], func(known pathEntry) bool { return known.key == e.key }) {
				denials[path] = append(denials[path], e)
			}
			im.add(e.from, e.key, e.path, "")
		}
	}
	for _, e := range im.paths {
		if isDeny(e.key) || filepath.Clean(e.path) == "." {
			continue
		}
		path := im.absolute(e.path)
		denial, denied := covering(denials, path, e.key)
		switch {
		case denied:
			im.skip(e.from, e.path, fmt.Sprintf(`it lies inside the denied "%.200s", and in sbx a deny always wins; deny narrower paths instead`, denial.path))
		case hidesHome && access.Within(im.Home, path):
			im.skip(e.from, e.path, "it would open the home directory, which these settings deny")
		case e.key == profile.KeyAllowWrite && alwaysProtected(path):
			im.skip(e.from, e.path, "the other tool protects it whatever the settings say, and in sbx naming it would open it")
		default:
			im.add(e.from, e.key, e.path, "")
		}
	}
}

// covering finds a denial that leaves nothing of a grant.
func covering(denials map[string][]pathEntry, path string, grant profile.Key) (pathEntry, bool) {
	for at := path; at != ""; at = access.Parent(at) {
		for _, denial := range denials[at] {
			if denial.key == profile.KeyDenyRead || grant == profile.KeyAllowWrite {
				return denial, true
			}
		}
	}
	return pathEntry{}, false
}

// alwaysProtected reports whether sandbox-runtime, on which the other tools are
// built or modelled, never lets path be written.
func alwaysProtected(path string) bool {
	return slices.ContainsFunc([]string{
		".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".gitconfig", ".gitmodules", ".ripgreprc",
		".mcp.json", ".vscode", ".idea", ".claude/commands", ".claude/agents", ".git/hooks", ".git/config",
	}, func(name string) bool { return strings.Contains(path+"/", "/"+name+"/") })
}
