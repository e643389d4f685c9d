package policylint

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

func (l *linter) namedGrants() []access.Rule {
	return slices.DeleteFunc(slices.Clone(l.Files.All()), func(rule access.Rule) bool {
		return rule.Class != access.Named || !rule.Effect.Allows()
	})
}

func (l *linter) shadowedPaths() {
	for _, grant := range append(l.namedGrants(), l.Missing...) {
		op := access.Read
		if grant.Effect == access.AllowWrite {
			op = access.Write
		}
		if verdict := l.Files.Decide(op, grant.Path); !verdict.Allowed && verdict.Rule.Class == access.Named {
			l.warn("shadowed", grant.Origin, "%s %s is shadowed by %s, and a deny always wins; deny narrower paths instead", grant.Effect, grant.Path, verdict.Rule)
		}
	}
}

func (l *linter) missingPaths() {
	for _, grant := range l.Missing {
		remedy := "correct the path"
		if grant.Effect == access.AllowWrite {
			remedy += ", or end it in / to have a directory created"
		}
		l.warn("missing", grant.Origin, "%s %s does not exist and is skipped; %s", grant.Effect, grant.Path, remedy)
	}
}

func (l *linter) wideGrants() {
	for _, grant := range l.namedGrants() {
		if access.Within(l.Dirs.Home, grant.Path) {
			l.warn("home", grant.Origin, "%s %s opens all of your home directory, apart from the credentials that sbx knows of; name the directories that are needed", grant.Effect, grant.Path)
		}
	}
}

// hostSockets goes by what is written, so that it also warns on a machine where
// the service is not running.
func (l *linter) hostSockets() {
	for _, s := range l.Settings {
		if s.Key != profile.KeyAllowSockets {
			continue
		}
		target, _ := l.ResolvePath(fromWorkspace(l.Profile, s.Value))
		if service := cmp.Or(denial.HostAccess(s.Value), denial.HostAccess(target)); service != "" {
			l.warn("socket", s.Origin, "allowSockets %s equals full host access: %s runs commands outside the sandbox", s.Value, service)
		}
	}
}

func fromWorkspace(p *profile.Profile, path string) string {
	if strings.ContainsRune("/~$", rune(path[0])) {
		return path
	}
	return filepath.Join(p.Workspace, path)
}

func (l *linter) writableSearchPath(searchPath string) {
	seen := make(map[string]bool)
	for _, dir := range filepath.SplitList(searchPath) {
		if dir == "" {
			dir = "."
		}
		if verdict := l.DecidePath(access.Write, dir); verdict.Allowed && !seen[dir] {
			seen[dir] = true
			l.warn("path", verdict.Rule.Origin, "%s is on PATH and writable, so a command can plant a program that you later run unsandboxed; take it off PATH, or add it to denyWrite", dir)
		}
	}
}

// gitTokens looks for secrets in the git configuration that a command can read.
func (l *linter) gitTokens() {
	files := []string{filepath.Join(l.Workspace, ".git", "config")}
	for _, rule := range l.Files.All() {
		if rule.Purpose == access.GitConfig {
			files = append(files, rule.Path)
		}
	}
	slices.Sort(files)
	for _, path := range slices.Compact(files) {
		if !l.DecidePath(access.Read, path).Allowed {
			continue
		}
		const limit = 1 << 20
		content, _ := safefile.ReadFollowing(path, limit)
		if line := lineWithSecret(string(content)); line > 0 {
			l.warn("git-token", path, "line %d of this git configuration seems to hold a token or password, which commands can read; move it to a credential helper", line)
		}
	}
}

func lineWithSecret(config string) int {
	number := 0
	for line := range strings.Lines(config) {
		number++
		name, value, _ := strings.Cut(strings.ToLower(line), "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch {
		case name == "helper" && strings.Contains(value, "$"):
			// A helper that reads its password from a variable.
		case profile.IsSecretValue(line),
			value != "" && (strings.HasSuffix(name, "token") || strings.HasSuffix(name, "password") || name == "smtppass"):
			return number
		}
	}
	return 0
}
