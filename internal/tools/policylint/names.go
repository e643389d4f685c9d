package policylint

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// exposedEnvFiles looks where "sbx init" would mask.
func (l *linter) exposedEnvFiles() {
	var list names.List
	for _, pattern := range profile.EnvPatterns() {
		list = append(list, names.Pattern{Text: pattern})
	}
	found, err := names.Policy{Root: l.Workspace, FoldCase: l.Files.FoldsCase(), Mask: []names.List{list}}.Compile().Search(nil)
	if err != nil {
		l.warn("env-file", l.Workspace, "cannot look for readable .env files: %v", err)
	}
	for _, file := range found.Rules {
		// A grant that names the file was made on purpose.
		if verdict := l.DecidePath(access.Read, file.Path); verdict.Allowed && verdict.Rule.Path != file.Path {
			name := l.relative(file.Path)
			l.warn("env-file", name, "the file is readable, and such files often hold secrets; add %q to maskNames or denyNames", names.Literal(name[strings.LastIndexByte(name, '/')+1:]))
		}
	}
}

func (l *linter) relative(path string) string { return strings.TrimPrefix(path, l.Workspace+"/") }

func (l *linter) unsearchedDirectories() {
	for _, rule := range l.Files.All() {
		if rule.Purpose == access.Unsearched {
			l.warn("unsearched", l.relative(rule.Path), "the directory is denied whole, since %s; make it readable if commands need it", rule.Origin)
		}
	}
}

// trackedSecrets warns where hiding a file hides little.
func (l *linter) trackedSecrets() {
	var files []string
	for _, rule := range l.Files.All() {
		if rule.Purpose == access.DeniedName || rule.Purpose == access.MaskedName {
			files = append(files, rule.Path)
		}
	}
	texts := l.MaskedTexts(nil)
	for _, path := range effective.Tracked(files) {
		// Many projects commit a .env of plain defaults.
		if text, masked := texts[path]; !masked || strings.Contains(text, profile.MaskedPrefix) {
			l.warn("tracked", l.relative(path), "git tracks the file, so \"git show\" gives a command what was committed; keep secrets in a file that git ignores")
		}
	}
}

// idleExceptions finds the exceptions that do not do what they would seem to.
func (l *linter) idleExceptions() {
	policy := l.Names()
	for _, list := range slices.Concat(policy.Deny, policy.Mask) {
		for i, pattern := range list {
			earlier := slices.DeleteFunc(slices.Clone(list[:i]), names.Pattern.IsException)
			switch {
			case !pattern.IsException():
			case len(earlier) == 0:
				l.warn("exception", pattern.Origin, "%q has no effect, since an exception lifts only the patterns before it in its own list; move it after them", pattern.Text)
			case strings.HasSuffix(pattern.Text, "/") && !slices.ContainsFunc(earlier, matchesDirectories):
				l.warn("exception", pattern.Origin, "%q spares the directory but not the files in it; write %q", pattern.Text, pattern.Inside())
			}
		}
	}
}

// matchesDirectories reports whether a pattern was probably written to match them.
func matchesDirectories(p names.Pattern) bool {
	return strings.HasSuffix(p.Text, "/") || strings.HasSuffix(p.Text, "*")
}
