package denial

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// isHarmless recognises denials that never explain a failure: the call would
// have failed without the sandbox too, or programs carry on without it.
func (x explainer) isHarmless(d sandbox.Denial) bool {
	switch d.Kind {
	case sandbox.KindSocket:
		return !safefile.Exists(d.Target) || isSystemLookup(d.Target) && !isOnlySourceOfUser(d.Target)
	case sandbox.KindWrite:
		if parent := filepath.Dir(d.Target); !d.Directory && IsTooWide(x.Profile, parent) && !safefile.Exists(parent) {
			return true
		}
		// Gradle tries to open its read-only cache for writing first.
		return strings.Contains(d.Target, "/caches/modules-2/metadata-") && x.Files.Decide(access.Read, d.Target).Allowed ||
			d.Directory && safefile.Exists(d.Target) || slices.Contains(strings.Split(d.Target, "/"), "__pycache__")
	}
	return !safefile.Exists(d.Target)
}

// isSystemLookup recognises the sockets that the C library tries by itself.
func isSystemLookup(socket string) bool {
	path := strings.TrimPrefix(socket, "/var")
	return path == "/dev/log" || slices.ContainsFunc(
		[]string{"/run/nscd", "/run/systemd/userdb", "/run/systemd/journal", "/lib/sss/pipes"},
		func(dir string) bool { return access.Within(path, dir) })
}

// isOnlySourceOfUser recognises SSSD's socket when the user comes from LDAP or Active
// Directory. Without it they have no name, and ssh, for one, refuses to start.
func isOnlySourceOfUser(socket string) bool {
	if !strings.HasSuffix(socket, "/lib/sss/pipes/nss") {
		return false
	}
	_, err := user.LookupId(strconv.Itoa(os.Geteuid())) // a static binary reads /etc/passwd alone
	return err != nil
}

// isRoutine recognises what programs try on every start and do without.
func (x explainer) isRoutine(d sandbox.Denial) bool {
	name := filepath.Base(d.Target)
	if strings.HasSuffix(name, "_history") || strings.HasPrefix(name, ".zcompdump") ||
		slices.Contains([]string{".lesshst", "lesshst", ".wget-hsts", ".viminfo"}, name) ||
		containsAny(d.Target, "/go/telemetry", "/.config/turborepo", "/fontconfig", "/.fontconfig") ||
		d.Kind == sandbox.KindWrite && access.Within(d.Target, x.Dirs.Home+"/.npm") { // its log, under a task runner that drops variables
		return true
	}
	if d.Kind == sandbox.KindSocket && isSystemLookup(d.Target) {
		return true
	}
	if x.isOwnFile(d.Target) { // an sbx inside the sandbox looks for them
		return d.Kind == sandbox.KindRead || d.Directory || name == "audit.jsonl"
	}
	if d.Kind != sandbox.KindRead {
		return strings.Contains(d.Target, "dotnet/metadata") // dotnet tests whether its install is writable
	}
	// Build tools search every directory above the project.
	return access.Within(x.Workspace, d.Target) || x.isStartupFile(d.Target) ||
		slices.Contains([]string{".inputrc", ".curlrc", ".wgetrc", ".terminfo", ".npmrc", ".yarnrc", ".netrc"}, name) &&
			filepath.Dir(d.Target) == x.Dirs.Home
}

// isStartupFile recognises the files in home that a shell runs when it starts.
func (x explainer) isStartupFile(path string) bool {
	return filepath.Dir(path) == x.Dirs.Home && slices.Contains([]string{
		".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
		".zshenv", ".zshrc", ".zprofile", ".zlogin", ".zlogout",
	}, filepath.Base(path))
}
