package agent

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/sbx-run/sbx/profile/access"
)

// maxSkipped keeps a search's arguments, and what the model reads of them, short.
const maxSkipped = 200

// skippedPath is a denied file or directory below the root of a search.
type skippedPath struct {
	path string
	// endings are how its path ends, seen from the root and from the current
	// directory. A search tool's globs may start at either.
	endings []string
}

// below judges what lies below the root of a search. It goes by the rules and
// never by a file's content, or its answer would tell the model what is there.
// No agent's search follows a link below its root.
func (j *judge) below(spelled string) (worst finding) {
	root, err := j.files.Follow(spelled)
	if err != nil || !root.Is(syscall.S_IFDIR) {
		return finding{}
	}
	if root.Path == "/" {
		return finding{denied, "a search of / would read the agent's own processes; search a directory, or use a shell command"}
	}
	cwd, _ := j.files.Follow(j.cwd)
	files, extensions := j.policy.Files, j.call.searchedExtensions()
	for _, rule := range files.All() {
		if rule.Effect != access.DenyRead || files.Key(rule.Path) == files.Key(root.Path) || !access.Within(files.Key(rule.Path), files.Key(root.Path)) {
			continue
		}
		// A rule that passes through a link has a twin for where the link leads.
		at, err := j.files.Follow(rule.Path)
		if err != nil || !at.Exists || len(at.Links) > 0 {
			continue
		}
		if extensions != nil && !at.Is(syscall.S_IFDIR) && !slices.ContainsFunc(extensions, func(e string) bool { return strings.HasSuffix(strings.ToLower(at.Path), e) }) {
			continue
		}
		found := j.path(access.Read, at.Path)
		if found.standing != denied {
			worst = stricter(worst, found)
			continue
		}
		skipped := skippedPath{path: at.Path}
		for _, dir := range []string{root.Path, cwd.Path} {
			if depth := strings.Count(dir, "/"); access.Within(files.Key(filepath.Dir(at.Path)), files.Key(dir)) && len(dir) >= len(root.Path) {
				skipped.endings = append(skipped.endings, strings.Join(strings.Split(at.Path, "/")[depth+1:], "/"))
			}
		}
		if access.Within(files.Key(cwd.Path), files.Key(at.Path)) || len(skipped.endings) == 0 {
			return found
		}
		if j.skipped = append(j.skipped, skipped); len(j.skipped) > maxSkipped {
			break
		}
	}
	return worst
}

// filterKey names the argument that limits a search to some files.
func (c call) filterKey() string {
	switch c.agent {
	case Gemini:
		return "include_pattern"
	case VSCode:
		return "includePattern"
	case OpenCode:
		return "include"
	}
	return "glob"
}

// searchedExtensions returns the endings, in lower case, to which a filter such as
// "src/**/*.{ts,tsx}" limits the search. It is nil for any other filter.
func (c call) searchedExtensions() (extensions []string) {
	match := regexp.MustCompile(`^(?:(?:[\w.-]+|\*\*?)/)*\*\.(?:(\w+)|\{(\w+(?:,\w+)*)\})$`).FindStringSubmatch(c.input.text(c.filterKey()))
	if match == nil || c.tool == "read_many_files" || c.tool == "semantic_search" {
		return nil
	}
	for extension := range strings.SplitSeq(match[1]+match[2], ",") {
		extensions = append(extensions, "."+strings.ToLower(extension))
	}
	return extensions
}

// narrowSearch makes the search leave the denied paths out, where the agent hands
// its filter to ripgrep. Otherwise the search is denied.
func (j *judge) narrowSearch() (answer, finding) {
	var globs, shown []string
	for _, skipped := range j.skipped {
		shown = append(shown, skipped.path)
		for _, ending := range skipped.endings {
			globs = append(globs, "**/"+coveringGlob(ending, j.policy.Files.FoldsCase()))
		}
	}
	globs, shown = slices.Compact(slices.Sorted(slices.Values(globs))), slices.Compact(slices.Sorted(slices.Values(shown)))
	if len(shown) > 3 {
		shown = append(shown[:3], "others")
	}
	names, filter := strings.Join(shown, ", "), j.call.input.text(j.call.filterKey())
	switch agent := j.call.agent; {
	case len(j.skipped) > maxSkipped:
		filter = ""
	// Claude Code takes several globs, of which the last wins. An open brace or a
	// backslash could swallow those that are added.
	case agent == Claude && regexp.MustCompile(`^(?:[\pL\pN_./*?!@+, -]|\{[\pL\pN_./*,-]*\})*$`).MatchString(filter):
		filter = strings.TrimSpace(filter + " !" + strings.Join(globs, " !"))
	case (agent == Copilot || agent == OpenCode) && filter == "":
		filter = "!{" + strings.Join(globs, ",") + "}"
	default:
		filter = ""
	}
	if filter == "" {
		return answer{}, finding{denied, fmt.Sprintf(`this search would read %s, which the policy denies; run rg or grep -r as a shell command, search a subdirectory, or set %s to other files' extensions, such as "*.{c,h}"`, names, j.call.filterKey())}
	}
	return answer{
		changes: map[string]string{j.call.filterKey(): filter},
		context: "sbx: the search leaves out " + names + ", which the policy denies, and any path that ends alike; a shell command's search is exact",
	}, finding{}
}

// coveringGlob matches a relative path, and perhaps more. Agents split a filter at
// spaces and commas, so any unusual character becomes a wildcard.
func coveringGlob(path string, foldCase bool) string {
	glob := regexp.MustCompile(`[^\w./-]+`).ReplaceAllString(path, "*")
	if !foldCase {
		return glob
	}
	var folded strings.Builder
	for _, r := range glob {
		if unicode.IsLetter(r) {
			fmt.Fprintf(&folded, "[%c%c]", unicode.ToLower(r), unicode.ToUpper(r))
		} else {
			folded.WriteRune(r)
		}
	}
	return folded.String()
}
