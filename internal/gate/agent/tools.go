package agent

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// useKind is what a tool does outside the sandbox.
type useKind uint8

const (
	reading useKind = iota + 1
	writing
	// listing reads the names at and below a path, and searching the content too.
	listing
	searching
	patching
	fetching
)

// use is one thing that a tool call is about to do. The model chose its target,
// a path or a URL.
type use struct {
	kind   useKind
	target string
}

// useKindOf knows the tools of all agents by their names in lower case. Where two
// agents share a name, it means the same.
func useKindOf(tool string) useKind {
	switch strings.ToLower(tool) {
	case "read", "readfile", "read_file", "view", "view_image", "notebookread", "read_notebook_cell_output", "lsp":
		return reading
	case "write", "write_file", "create", "create_file", "create_directory", "delete", "edit", "multiedit", "editfiles",
		"notebookedit", "edit_notebook_file", "replace", "str_replace", "str_replace_editor", "replace_string_in_file",
		"multi_replace_string_in_file", "insert_edit_into_file":
		return writing
	case "glob", "ls", "list", "list_dir", "list_directory", "file_search":
		return listing
	case "grep", "rg", "grep_search", "search_file_content", "semantic_search", "read_many_files":
		return searching
	case "apply_patch", "patch":
		return patching
	case "webfetch", "web_fetch", "fetch_webpage":
		return fetching
	}
	return 0
}

// pathKeys are the arguments that hold a path or a list of them, in any agent.
var pathKeys = []string{
	"file_path", "filePath", "path", "paths", "files", "notebook_path", "absolute_path", "target_file",
	"dir_path", "dirPath", "target_directory",
}

// readUses returns all that a call would do. A tool whose target cannot be found
// is an error, since the agent may have renamed an argument. An agent ignores the
// arguments that it does not know, so those may add a use but never replace one.
func (c call) readUses(kind useKind) ([]use, error) {
	var uses []use
	switch kind {
	case patching:
		uses = patchUses(strings.Join(c.input.texts("command", "patchText", "input", "patch"), "\n"))
	case fetching:
		uses = usesOf(fetching, c.urls())
	case listing, searching:
		uses = usesOf(kind, c.searchRoots(kind))
	default:
		if strings.EqualFold(c.tool, "str_replace_editor") && c.input.text("command") == "view" {
			kind = reading
		}
		uses = usesOf(kind, c.input.paths())
	}
	if len(uses) == 0 {
		return nil, fmt.Errorf("the input of %s names no file or URL where sbx expects one; correct the call, or upgrade sbx if the agent is new", c.tool)
	}
	return uses, nil
}

func usesOf(kind useKind, targets []string) (uses []use) {
	for _, target := range targets {
		uses = append(uses, use{kind, target})
	}
	return uses
}

// paths includes those of the edits that one call bundles.
func (o object) paths() []string {
	paths := o.texts(pathKeys...)
	for _, key := range []string{"replacements", "edits"} {
		var edits []object
		_ = json.Unmarshal(o[key], &edits)
		for _, edit := range edits {
			paths = append(paths, edit.texts(pathKeys...)...)
		}
	}
	return paths
}

// searchRoots adds where a glob leads, which may be absolute or climb with "..".
func (c call) searchRoots(kind useKind) []string {
	dirs := c.input.paths()
	if len(dirs) == 0 || kind == searching && len(c.input.texts(c.rootKeys()...)) == 0 {
		dirs = append(dirs, ".")
	}
	var globs []string
	switch {
	case kind == listing:
		globs = c.input.texts("pattern", "glob_pattern", "query")
	case c.tool == "read_many_files":
		dirs, globs = []string{"."}, append(c.input.texts("include"), c.input.paths()...)
	case c.agent == Gemini || c.agent == VSCode: // their filter can do more than narrow
		globs = c.input.texts(c.filterKey())
	}
	if len(globs) == 0 {
		return dirs
	}
	var roots []string
	for _, glob := range globs {
		start := globStart(glob)
		for _, dir := range dirs {
			switch {
			case start == "/" && kind == listing: // the root itself is readable, but not all below it
				roots = append(roots, "~")
			case filepath.IsAbs(start) || strings.HasPrefix(start, "~/"):
				roots = append(roots, start)
			case kind == searching && c.tool != "read_many_files" && !strings.Contains(start, ".."):
				roots = append(roots, dir) // such a filter may match at any depth
			default:
				roots = append(roots, dir+"/"+start)
			}
		}
	}
	return roots
}

// rootKeys name the argument without which a search starts at the current directory.
func (c call) rootKeys() []string {
	switch c.agent {
	case Gemini:
		return []string{"dir_path"}
	case Copilot:
		return []string{"paths"}
	case VSCode:
		return nil
	}
	return []string{"path"}
}

// globStart returns the path below which all matches of a glob lie.
func globStart(glob string) string {
	i := strings.IndexAny(glob, `*?[{(\:`)
	if i < 0 {
		return glob
	}
	cut := strings.LastIndexByte(glob[:i], '/') + 1
	// A choice such as {src,/etc}, or a pathspec of git's, may lead anywhere.
	if rest := glob[cut:]; glob[0] == ':' || regexp.MustCompile(`(?:^|[/{,(|])\.\.(?:$|[/},)|])|[{,(|][/~]`).MatchString(rest) {
		return "/"
	}
	return glob[:cut]
}

// urls finds those in Gemini's prompt as Gemini does.
func (c call) urls() []string {
	var socket object
	_ = json.Unmarshal(c.input["ws"], &socket)
	urls := append(c.input.texts("url", "urls"), socket.texts("url")...)
	if c.agent == Gemini {
		for word := range strings.FieldsFuncSeq(c.input.text("prompt"), isScriptSpace) {
			if strings.Contains(word, "://") {
				urls = append(urls, word)
			}
		}
	}
	return urls
}
