package denial

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// Causes returns the likely reasons for a failure that no denial shows, or whose
// denials would lead to the wrong fix. Each needs evidence: most commands fail for
// reasons of their own. It marks as incidental the entries that a cause says better.
func Causes(p *profile.Profile, evidence Evidence, files []toolchain.Credentials, entries []Entry) (lines []string) {
	f := failure{newExplainer(p), evidence, strings.ToLower(evidence.Printed.Content), entries}
	network := f.strictTurborepo()
	if network == "" {
		network = f.unreachableService()
	}
	for i, entry := range entries {
		entries[i].Incidental = entry.Incidental || network != "" && entry.Note == noDNSNote
	}
	lines = append([]string{network, f.unopenedPort(), f.mockBehindProxy(), f.closedBrowser(), f.noNewPrivileges(), f.unseenCall()}, f.closedCredentials(files)...)
	lines = append(lines, f.closedOnMacOS()...)
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

// failure is a failed run. Each of its causes returns a line, or "".
type failure struct {
	explainer
	Evidence
	// output is what was printed, in lower case.
	output  string
	entries []Entry
}

// blind reports whether the command's errors went where sbx could not see them,
// as they do on a terminal. Some tools print theirs on standard output.
func (e Evidence) blind() bool {
	return !e.Printed.HasErrors || !e.Printed.HasOutput && !containsAny(strings.ToLower(e.Printed.Content), "err", "fatal", "fail")
}

func (f failure) denied(matches func(Entry) bool) bool {
	return slices.ContainsFunc(f.entries, matches)
}

func refusedByProxy(entry Entry) bool { return strings.HasPrefix(entry.Fix, AllowDomain) }

func (f failure) foundNoNetwork() bool {
	if f.Network.Unrestricted || f.denied(func(entry Entry) bool { return entry.Kind == KindLookup }) { // that has its own fix
		return false
	}
	lookedUp := f.denied(func(entry Entry) bool { return entry.Note == noDNSNote })
	if containsAny(f.output, unreachablePhrases...) {
		return lookedUp || !f.SawWrites
	}
	return lookedUp && (f.blind() || !f.Printed.HasOutput)
}

// names reports whether the command's words, or its project's package.json, hold name.
func (f failure) names(name string) bool {
	return slices.ContainsFunc(f.Calls, func(call Call) bool { return strings.Contains(strings.Join(call.Words, " "), name) }) ||
		strings.Contains(readScripts(f.Profile, []string{"package.json", f.Workspace + "/package.json"}, f.Dir), `"`+name)
}

func (f failure) strictTurborepo() string {
	ran := containsAny(f.output, "run failed: command", "turbo") || f.blind() && f.names("turbo")
	configured := safefile.Exists(f.Workspace+"/turbo.json") || safefile.Exists(f.Workspace+"/turbo.jsonc")
	loose := f.Env.Sets("TURBO_ENV_MODE") || f.getenv("TURBO_ENV_MODE") == "loose" || f.names("env-mode")
	// Without a supervisor, and with the tasks' output unseen, nothing shows what they lacked.
	if !ran || !configured || loose || !f.foundNoNetwork() && (f.SawWrites || f.Printed.HasOutput) {
		return ""
	}
	const line = "Turborepo's strict mode keeps sbx's proxy variables from its tasks; allow with --env TURBO_ENV_MODE=loose"
	if containsAny(f.output, unreachablePhrases...) {
		return line
	}
	return "if a task could not reach a host: " + line
}

// mockBehindProxy: axios addresses the proxy, so nock does not see the host that it mocks.
func (f failure) mockBehindProxy() string {
	broke := containsAny(f.output, "invalid url", `net connect for "127.0.0.1`, `net connect for "null`) ||
		f.denied(refusedByProxy) && (f.blind() || containsAny(f.output, "axios", "establish tunnel", "status code 403"))
	if !broke || f.Network.Unrestricted || f.Env.Sets("no_proxy") || !f.names(`nock"`) || f.asksRegistry("npm", "pnpm", "yarn", "bun") {
		return ""
	}
	if !slices.ContainsFunc([]string{f.Dir, f.Workspace}, func(dir string) bool { return safefile.Exists(dir + "/node_modules/axios") }) {
		return ""
	}
	return "nock cannot mock what axios sends to sbx's proxy, so run such tests without it; allow with --env 'no_proxy=*'"
}

// closedBrowser: these tools look in the workspace's own cache, or in a closed home.
func (f failure) closedBrowser() string {
	for _, tool := range [][2]string{{"Playwright", "ms-playwright"}, {"Puppeteer", "puppeteer"}, {"Cypress", "Cypress"}} {
		name, dir := tool[0], tool[1]
		missed := strings.Contains(f.Printed.Content, "/"+dir) && containsAny(f.output, "doesn't exist", "could not find", "is installed in", "permission denied") ||
			f.blind() && f.names(strings.ToLower(name))
		for _, cache := range []string{".cache", "Library/Caches"} {
			path := filepath.Join(f.Dirs.Home, cache, dir)
			if missed && !f.Uses(profile.PresetBrowser) && safefile.Exists(path) && f.DecidePath(access.Read, path).Rule.Class != access.Named {
				return name + " cannot see its browsers in " + Abbreviate(path, f.Dirs.Home) + "; allow with --use browser"
			}
		}
	}
	return ""
}

func (f failure) noNewPrivileges() string {
	if !containsAny(f.output, `"no new privileges" flag`, "sudo: effective uid is not 0", "sudo.conf is owned by uid", "must be owned by uid 0") {
		return ""
	}
	return "nothing in the sandbox can gain privileges; " + runOutside
}

// unseenCall stands in for the denials of system calls that no supervisor saw:
// there is none, or a container's own filter refused the call first.
func (f failure) unseenCall() string {
	switch {
	case f.denied(func(entry Entry) bool { return entry.Kind == sandbox.KindCall }):
	case containsAny(f.output, "no usable sandbox", "unshare failed", "create new namespace", "move to new namespace", "creating new namespace"):
		return nestedSandboxNote
	case f.SawWrites || f.Seatbelt || f.denied(func(entry Entry) bool { return !entry.Incidental }):
	case f.BadCall || strings.Contains(f.output, "bad system call"):
		return "a program was ended for a system call that the sandbox cannot check, as those of 32-bit programs are; " + foreignNote
	case strings.Contains(f.output, "operation not permitted"):
		return "the sandbox may have refused a system call, such as one for mounts or raw sockets; " + runOutside
	}
	return ""
}

// registryVerbs are the subcommands with which package managers ask a registry.
var registryVerbs = strings.Fields("install i ci add update upgrade publish view info outdated audit whoami dlx download restore sync fetch get mod lock")

func (e Evidence) asksRegistry(programs ...string) bool {
	return slices.ContainsFunc(e.Calls, func(call Call) bool {
		at := slices.IndexFunc(call.Words, func(word string) bool { return slices.Contains(programs, filepath.Base(word)) })
		if at < 0 {
			return false
		}
		rest := call.Words[at+1:]
		return len(rest) == 0 || slices.Contains([]string{"mvn", "mvnw", "gradle", "gradlew"}, filepath.Base(call.Words[at])) ||
			!slices.Contains(rest, "run") && slices.ContainsFunc(rest, func(word string) bool { return slices.Contains(registryVerbs, word) })
	})
}

// refusedLogin also takes npm's answer for a private package, which is that there is none.
func (e Evidence) refusedLogin() bool {
	return regexp.MustCompile(`(?i)\bE40[13]\b|(?:status|code|error|http|response|got|fetch)[\s:=_("]*40[13]\b|40[13]\W+(?:forbidden|client error)|unauthori[sz]ed|` +
		`ENEEDAUTH|unable to authenticate|authentication (?:failed|required|is required)|invalid authentication|404 +(?:The requested resource )?'@| - 40[13]\b`).
		MatchString(e.Printed.Content)
}

func (f failure) closedCredentials(files []toolchain.Credentials) (lines []string) {
	if len(files) == 0 || f.denied(func(entry Entry) bool { return refusedByProxy(entry) && entry.blamed }) {
		return nil // the proxy's own refusal is a 403
	}
	certain := f.refusedLogin()
	online := f.Network.Unrestricted || len(f.Network.Domains)+len(f.Network.AllowPorts) > 0
	for _, file := range files {
		line := file.Program + " ran without the credentials in " + Abbreviate(file.Path, f.Dirs.Home)
		switch {
		case !online || !file.Closed:
			continue
		case certain:
			line += ", and the registry wants some"
		case f.blind() && f.asksRegistry(file.Program) && !f.denied(refusedByProxy):
			line = "if a registry answered 401 or 403: " + line
		default:
			continue
		}
		if verdict := f.DecidePath(access.Read, file.Path); verdict.Rule.Class == access.Named {
			lines = append(lines, line+" ["+verdict.Rule.String()+"]; "+writtenDenyNote)
			continue
		}
		lines = append(lines, line+"; a grant shows them to every install script; allow with "+Grant{AllowRead, file.Path}.Shell(f.Dirs.Home))
	}
	return lines
}

const (
	runOutside        = "no grant allows that, so run this step outside the sandbox"
	nestedSandboxNote = "a sandbox or container cannot start inside sbx; turn the program's own off (Chromium: --no-sandbox), or run this step outside the sandbox"
	foreignNote       = "use a 64-bit build, or run it outside the sandbox"
)

// callRemedy has no grant: no policy allows these calls.
func callRemedy(name string) remedy {
	switch {
	case strings.HasPrefix(name, sandbox.ForeignProgram):
		return remedy{note: foreignNote}
	case slices.Contains([]string{"unshare", "clone", "setns", "mount", "chroot", "pivot_root"}, name):
		return remedy{note: nestedSandboxNote}
	}
	return remedy{note: runOutside}
}
