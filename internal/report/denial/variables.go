package denial

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/grants/toolchain"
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

// secretHosts are where well-known tokens go, which a header carries as they are.
var secretHosts = map[string][]string{
	"GH_TOKEN": {"api.github.com", "github.com"}, "GITHUB_TOKEN": {"api.github.com", "github.com"},
	"ANTHROPIC_API_KEY": {"api.anthropic.com"}, "OPENAI_API_KEY": {"api.openai.com"},
}

// Variable is a withheld variable that a failed command probably wanted.
type Variable struct {
	Name string
	// Hosts are those that it seems to be sent to over HTTP.
	Hosts []string
	// Denied says that env.deny covers it.
	Denied bool
}

// LikelyNeeded returns the withheld variables that the command's output, line or
// scripts mention. Those that merely belong to one of its programs, as NPM_TOKEN
// does to npm, count only if the failure may have been about credentials. settings
// are its programs' files in home.
func LikelyNeeded(p *profile.Profile, withheld, args []string, evidence Evidence, settings []toolchain.Credentials) (needed []Variable) {
	if len(withheld) == 0 {
		return nil
	}
	line := strings.Join(args, " ")
	words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\n;&|()<>'\"`", r) })
	scripts := line + "\n" + readScripts(p, words, evidence.Dir)
	var prefixes []string
	if evidence.mayLackCredentials() {
		var files []string
		for _, word := range words {
			program := filepath.Base(word)
			prefixes = append(prefixes, strings.ToUpper(program)+"_")
			for _, t := range tools {
				if slices.Contains(strings.Fields(t.programs), program) {
					files = append(files, strings.Fields(t.files)...)
					prefixes = append(prefixes, strings.Fields(t.prefixes)...)
				}
			}
		}
		scripts += readScripts(p, files, evidence.Dir)
		for _, file := range settings {
			scripts += "\n" + file.References
		}
	}
	mentioned := strings.FieldsFunc(scripts+"\n"+evidence.Printed.Content, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	for _, name := range withheld {
		if slices.ContainsFunc(p.Secrets, func(secret profile.Secret) bool { return secret.Name == name }) {
			continue
		}
		if slices.Contains(mentioned, name) || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			needed = append(needed, Variable{name, hostsOf(p, name, scripts), p.Env.Denies(name)})
		}
	}
	return needed
}

func (e Evidence) mayLackCredentials() bool {
	return e.blind() && !e.runsOwnScript() || e.refusedLogin() ||
		containsAny(strings.ToLower(e.Printed.Content), "credentials", "password", "login", "log in", "api key", "publickey")
}

// runsOwnScript recognises "npm test" and the like, which need no token of npm's.
func (e Evidence) runsOwnScript() bool {
	managers := strings.Fields(tools[0].programs)
	return slices.ContainsFunc(e.Calls, func(call Call) bool { return slices.Contains(managers, call.program()) }) && !e.asksRegistry(managers...)
}

// hostsOf takes the host from a line that holds both the variable and a URL, as
// those of .npmrc and of curl do. The command may have written that line, so it
// counts only if the policy already allows the host.
func hostsOf(p *profile.Profile, name, scripts string) []string {
	if hosts, known := secretHosts[name]; known {
		return hosts
	}
	for line := range strings.Lines(scripts) {
		if !strings.Contains(line, name) {
			continue
		}
		host, err := profile.ParseHost(firstGroup(`(?:https:|^\s*)//(?:[^/\s@]*@)?([\w.-]+)(?:[/\s"']|$)`, line))
		if err == nil && !p.Network.Unrestricted && p.DecideConnect(host, 443).Allowed {
			return []string{host.String()}
		}
	}
	return nil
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

// VariableHints returns the lines that name withheld variables. They offer a
// secret first, with which the command never holds the value.
func VariableHints(variables []Variable) (lines []string) {
	var names, denied, secretFlags, envFlags []string
	brokered := true
	for _, variable := range variables[:min(len(variables), 5)] {
		if variable.Denied {
			denied = append(denied, variable.Name)
			continue
		}
		names, envFlags = append(names, variable.Name), append(envFlags, Grant{"--env", variable.Name}.Shell(""))
		brokered = brokered && len(variable.Hosts) > 0
		for _, host := range variable.Hosts {
			secretFlags = append(secretFlags, Grant{"--secret", variable.Name + "@" + host}.Shell(""))
		}
	}
	const withheld = "withheld from the environment, and perhaps needed: "
	line, env := withheld+strings.Join(names, ", "), "allow with "+strings.Join(envFlags, " ")
	switch {
	case len(names) == 0:
	case slices.Equal(names, []string{"SSH_AUTH_SOCK"}):
		lines = []string{line + `; the agent signs with your keys; allow with --allow-socket "$SSH_AUTH_SOCK"`}
	case brokered:
		lines = []string{line + "; allow with " + strings.Join(secretFlags, " "), "only if the command must hold the value itself, " + env}
	default:
		lines = []string{line + "; for a token in HTTPS requests prefer --secret NAME@HOST, which hides it; otherwise " + env}
	}
	if len(denied) > 0 {
		lines = append(lines, withheld+strings.Join(denied, ", ")+"; env.deny covers that, and "+writtenDenyNote)
	}
	return lines
}
