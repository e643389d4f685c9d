package denial

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

const (
	credentialNote  = "it may hold credentials, so sbx suggests no grant"
	writtenDenyNote = "no flag overrides a written deny"
	runsOutsideNote = "what is written there later runs outside the sandbox"
	sharedTempNote  = "use $TMPDIR if you can, since this grant lets the command read and change what your other programs keep there"
)

// sharedTemps are the host's temp directories, in which programs use fixed names.
var sharedTemps = []string{"/tmp", "/var/tmp", "/private/tmp", "/private/var/tmp"}

// runnerGrants are the values of --allow-runner that lift a rule.
var runnerGrants = map[access.Purpose]remedy{
	access.RunnerEnv:       {Grant{AllowRunner, "env"}, steersLaterSteps},
	access.RunnerPath:      {Grant{AllowRunner, "path"}, steersLaterSteps},
	access.RunnerArtifacts: {Grant{AllowRunner, "artifacts"}, "the runner then opens and hashes any file that the step names"},
}

const steersLaterSteps = "the step could then run code in every later step"

func opOf(kind sandbox.Kind) access.Op {
	if kind == sandbox.KindWrite {
		return access.Write
	}
	return access.Read
}

// decide prefers the profile's verdict, which also knows the credential paths
// that are absent, but that one follows a link in the last name.
func (x explainer) decide(d sandbox.Denial) access.Verdict {
	if d.Entry {
		return x.Files.Decide(opOf(d.Kind), d.Target)
	}
	return x.DecidePath(opOf(d.Kind), d.Target)
}

// fileRemedy finds the narrowest grant that lifts a denial of rule.
func (x explainer) fileRemedy(d sandbox.Denial, rule access.Rule) remedy {
	switch {
	case rule.Class == access.Named:
		return remedy{note: writtenDenyNote}
	case rule.Credential || x.isCredential(d.Target):
		return remedy{note: credentialNote}
	case x.isOwnFile(d.Target):
		return remedy{note: "it is one of sbx's own files, so sbx suggests no grant"}
	}
	if fix, ok := runnerGrants[rule.Purpose]; ok {
		// The file's name changes with every step, so no grant could spell it.
		return fix
	}
	if d.Kind == sandbox.KindWrite && !userMayChange(d) {
		return remedy{note: "you cannot write it outside the sandbox either"}
	}
	fix := x.narrowestGrant(d)
	for _, skipped := range x.Missing {
		if access.Within(d.Target, skipped.Path) || d.Directory && access.Within(skipped.Path, d.Target) {
			fix.note = skipped.Effect.String() + " " + Abbreviate(skipped.Path, x.Dirs.Home) + " (" + skipped.Origin + ") was skipped because nothing is there"
			break
		}
	}
	if fix.grant.Flag == AllowWrite && (protectsAutoRun(rule) || x.userAutoRunAt(d.Target) != nil) {
		fix.note = strings.TrimSuffix(runsOutsideNote+"; "+fix.note, "; ")
		// A checkout removes a file first, and goes on without it if it cannot. For
		// a program of git's, the warning after the run has the command.
		if name, ok := strings.CutPrefix(d.Target, x.Workspace+"/"); ok && d.Entry && rule.Purpose != access.GitProgram && safefile.Exists(d.Target) && !strings.Contains("/"+name, "/.git/") {
			fix.note += "; if git switched branches without it, \"git restore " + text.ShellQuote(":/"+name) + "\" finishes that"
		}
	}
	return fix
}

// UserAutoRunAt returns the denials of files such as ~/.bashrc that cover a path,
// which the profile holds only where a grant would open the file.
func UserAutoRunAt(p *profile.Profile, path string) []access.Rule {
	return newExplainer(p).userAutoRunAt(resolve(path, true))
}

// userAutoRunAt returns those of userAutoRun that cover a resolved path.
func (x explainer) userAutoRunAt(path string) (rules []access.Rule) {
	for _, rule := range x.userAutoRun() {
		if access.Within(x.Files.Key(path), x.Files.Key(rule.Path)) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// protectsAutoRun tells the rules for auto-run files from a preset's, which cover the workspace.
func protectsAutoRun(rule access.Rule) bool {
	return rule.Class == access.Builtin && rule.Purpose != access.Preset
}

func (x explainer) narrowestGrant(d sandbox.Denial) remedy {
	flag, path, parent := AllowRead, d.Target, filepath.Dir(d.Target)
	if d.Kind == sandbox.KindWrite {
		flag = AllowWrite
	}
	switch present := safefile.Exists(path); {
	case flag == AllowWrite && slices.Contains(sharedTemps, parent) && (d.Entry || !present):
		// Such a name is often new in each run, and the next step is to rename or remove it.
		return remedy{Grant{flag, parent}, sharedTempNote}
	case present && !d.Entry && IsTooWide(x.Profile, path):
		return remedy{note: "grant the files it needs, not this whole directory"}
	case present && !d.Entry:
		return remedy{grant: Grant{flag, path}}
	case present && x.Files.Decide(access.Write, parent).Allowed: // only a built-in deny is in the way
		return remedy{grant: Grant{flag, path}}
	case !present && d.Directory && IsTooWide(x.Profile, path):
		return remedy{note: "run mkdir -p " + shellPath(path, x.Dirs.Home) + " outside the sandbox, and sbx will name what it needs in there"}
	case !present && d.Directory:
		return remedy{grant: Grant{flag, path + "/"}} // sbx creates it
	case !IsTooWide(x.Profile, parent) && x.lifts(parent, d):
		if !safefile.Exists(parent) {
			parent += "/"
		}
		return remedy{grant: Grant{flag, parent}}
	case present:
		return remedy{note: "removing or renaming it takes a grant for all of " + Abbreviate(parent, x.Dirs.Home) + ", so do that outside the sandbox"}
	}
	return remedy{grant: Grant{flag, path}, note: "create it first (touch " + shellPath(path, x.Dirs.Home) + "), since a grant for a missing file is skipped"}
}

// userMayChange reports whether a grant could help. An owner can always change a file's mode.
func userMayChange(d sandbox.Denial) bool {
	path := d.Target
	if d.Entry {
		path = filepath.Dir(path)
	}
	var stat unix.Stat_t
	for unix.Stat(path, &stat) != nil && path != "/" {
		path = filepath.Dir(path)
	}
	return int(stat.Uid) == os.Geteuid() || unix.Access(path, unix.W_OK) == nil
}

// shareGrants gives an entry the fix of another that lifts it too, so that
// "mkdir -p" or a series of lock files gets one line.
func (x explainer) shareGrants(entries []Entry) {
	offers := map[string]Entry{}
	for _, entry := range entries {
		if entry.offered.Flag == AllowWrite && !entry.Incidental {
			offers[filepath.Clean(entry.offered.Value)] = entry
		}
	}
	for i := range entries {
		entry := &entries[i]
		if entry.offered.Flag != AllowWrite && entry.offered.Flag != AllowRead {
			continue
		}
		for dir := filepath.Dir(filepath.Clean(entry.offered.Value)); dir != "/"; dir = filepath.Dir(dir) {
			if wider, found := offers[dir]; found && x.lifts(dir, sandbox.Denial{Kind: entry.Kind, Target: entry.Target}) {
				entry.Fix, entry.Note, entry.Grant = wider.Fix, wider.Note, wider.Grant
			}
		}
	}
}

// lifts reports whether a write grant for dir would allow what was denied.
func (x explainer) lifts(dir string, d sandbox.Denial) bool {
	grant := access.Rule{Path: dir, Effect: access.AllowWrite, Class: access.Named}
	return x.Files.With(append(x.userAutoRunAt(d.Target), grant)...).Decide(opOf(d.Kind), d.Target).Allowed
}

// IsTooWide reports whether dir holds so much besides what one program needs
// that sbx never proposes it: a top-level directory, a hidden tree, or one of
// the places in home that all programs share.
func IsTooWide(p *profile.Profile, dir string) bool {
	if strings.Count(dir, "/") == 1 || access.Within(p.Dirs.Home, dir) {
		return true
	}
	switch Abbreviate(dir, p.Dirs.Home) {
	case "~/.config", "~/.local", "~/.local/share", "~/.local/state", "~/.cache", "~/Library":
		return true
	}
	return slices.ContainsFunc(p.Files.All(), func(rule access.Rule) bool {
		return rule.Class == access.Baseline && rule.Path == dir
	})
}

func (x explainer) isOwnFile(path string) bool {
	return access.Within(path, x.Dirs.Config) || access.Within(path, x.Dirs.State) || access.Within(path, x.Dirs.Cache)
}

// isCredential goes by the built-in list and, since no list is complete, by name.
func (x explainer) isCredential(path string) bool {
	for _, rule := range x.Files.All() {
		if rule.Credential && access.Within(x.Files.Key(path), x.Files.Key(rule.Path)) {
			return true
		}
	}
	return looksLikeCredential(filepath.Base(path))
}

func looksLikeCredential(name string) bool {
	name = strings.ToLower(name)
	switch filepath.Ext(name) {
	case ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".kdbx", ".env", ".netrc", ".npmrc", ".pypirc":
		return true
	}
	for _, prefix := range []string{".env.", "id_rsa", "id_ecdsa", "id_ed25519", "id_dsa"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return slices.ContainsFunc(strings.FieldsFunc(name, isSeparator), func(word string) bool {
		return slices.Contains([]string{"credential", "credentials", "token", "tokens", "password", "passwords", "secrets"}, word)
	})
}

func isSeparator(r rune) bool { return r == '.' || r == '-' || r == '_' || r == ' ' }

// resolve follows the links in as much of path as exists, and in its last name
// only if followLast is set.
func resolve(path string, followLast bool) string {
	path = filepath.Clean(path)
	if path == "/" || access.Within(path, "/proc") { // its links would be sbx's own
		return path
	}
	if followLast {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return resolved
		}
	}
	return filepath.Join(resolve(filepath.Dir(path), true), filepath.Base(path))
}
