package denial

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	maxScanBytes = 256 << 10
	maxScanFiles = 16
)

// tool says where a program's need for a variable shows.
type tool struct {
	programs string // separated by spaces, as the other fields are
	prefixes string // of the variables that it reads by itself
	files    string // that it expands variables in
}

var tools = [...]tool{
	{"npm npx pnpm yarn bun", "", ".npmrc .yarnrc.yml bunfig.toml package.json"},
	{"make", "", "Makefile makefile GNUmakefile"},
	{"mvn mvnw", "", "pom.xml"},
	{"gradle gradlew", "", "build.gradle build.gradle.kts settings.gradle settings.gradle.kts"},
	{"dotnet", "", "nuget.config NuGet.Config"},
	{"gh", "GH_ GITHUB_TOKEN", ""},
	{"glab", "GITLAB_", ""},
	{"aws sam cdk", "AWS_", ""},
	{"az", "AZURE_", ""},
	{"gcloud gsutil", "GOOGLE_ CLOUDSDK_", ""},
	{"terraform tofu", "TF_ AWS_ ARM_ GOOGLE_", ""},
	{"psql pg_dump", "PG", ""},
	{"claude", "ANTHROPIC_", ""},
	{"codex", "OPENAI_", ""},
	{"scp sftp", "SSH_AUTH_SOCK", ""},
}

// LikelyNeeded returns the withheld variables that a failed command probably
// wanted: those that its line or its scripts mention, and those that belong to
// a program it names, as NPM_TOKEN does to npm.
func LikelyNeeded(p *profile.Profile, withheld, args []string, dir string) (names []string) {
	if len(withheld) == 0 {
		return nil
	}
	line := strings.Join(args, " ")
	words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\n;&|()<>'\"`", r) })
	var files, prefixes []string
	for _, word := range words {
		program := filepath.Base(word)
		files = append(files, word)
		prefixes = append(prefixes, strings.ToUpper(program)+"_")
		for _, t := range tools {
			if slices.Contains(strings.Fields(t.programs), program) {
				files = append(files, strings.Fields(t.files)...)
				prefixes = append(prefixes, strings.Fields(t.prefixes)...)
			}
		}
	}
	mentioned := strings.FieldsFunc(line+"\n"+readScripts(p, files, dir), func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	for _, name := range withheld {
		if slices.Contains(mentioned, name) || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			names = append(names, name)
		}
	}
	return names
}

// readScripts returns the start of those files that the command could read too.
func readScripts(p *profile.Profile, names []string, dir string) string {
	var content strings.Builder
	read := 0
	for _, name := range names {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if name = resolve(name, true); !access.Within(name, p.Workspace) {
			continue
		}
		content.WriteString(readStart(p, name, maxScanBytes) + "\n")
		if read++; read == maxScanFiles {
			break
		}
	}
	return content.String()
}

// VariableHint returns the line that names withheld variables, or "".
func VariableHint(names []string) string {
	if len(names) == 0 {
		return ""
	}
	shown := names[:min(len(names), 5)]
	hint := "withheld from the environment, and perhaps needed: " + strings.Join(shown, ", ") + "; --env NAME passes one in, unless env.deny covers it"
	if slices.Contains(shown, "SSH_AUTH_SOCK") {
		hint += "; an agent's variable is of no use without a grant for its socket"
	}
	return hint
}
