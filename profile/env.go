package profile

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
)

// The values of env.inherit.
const (
	inheritMinimal  = "minimal"
	inheritFiltered = "filtered"
	inheritAll      = "all"
)

// Env says which variables a command gets. [Profile.FilterEnv] applies it.
type Env struct {
	// Inherit is minimal, filtered or all.
	Inherit string
	// Allow and Deny hold names, in which * matches any text.
	Allow []string
	Deny  []string
	// Set holds NAME=VALUE, once for each name.
	Set []string
}

// essentialVariables are all that "inherit: minimal" passes on.
var essentialVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES",
	"LANG", "LANGUAGE", "LC_*", "TZ", "CI", "SBX_SESSION",
}

// agentVariables point at services of the host that act for whoever reaches them.
var agentVariables = []string{
	"SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_ASKPASS", "GIT_ASKPASS", "SUDO_ASKPASS", "GPG_AGENT_INFO",
	"GNOME_KEYRING_*", "KRB5CCNAME", "DBUS_*_ADDRESS", "XDG_RUNTIME_DIR", "DOCKER_HOST", "CONTAINER_HOST",
	"DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "SESSION_MANAGER", "SWAYSOCK", "I3SOCK", "PULSE_SERVER",
	"TMUX", "STY", "KITTY_LISTEN_ON", "WEZTERM_UNIX_SOCKET", "NVIM", "NVIM_LISTEN_ADDRESS",
	"VSCODE_IPC_HOOK*", "VSCODE_GIT_*", "WSL_INTEROP",
}

// FilterEnv returns the part of environ that the command inherits, followed by
// the policy's own settings, and the sorted names of the variables withheld.
// A variable that points at an allowed socket is kept.
func (p *Profile) FilterEnv(environ []string) (kept, withheld []string) {
	kept = make([]string, 0, len(environ)+len(p.Env.Set))
	for _, entry := range environ {
		name, value, ok := strings.Cut(entry, "=")
		switch {
		case !ok || p.Env.Sets(name):
		case name == "OLDPWD" && p.hides(value):
			// bash looks it up at every start, which would be reported as a denial.
		case p.inherits(name, value) && !p.holdsCancelled(environ, value):
			kept = append(kept, entry)
		default:
			withheld = append(withheld, name)
		}
	}
	// git refuses to run if one of the values that it was told to count is missing.
	if slices.ContainsFunc(withheld, func(name string) bool { return strings.HasPrefix(name, "GIT_CONFIG_VALUE_") }) {
		if i := slices.IndexFunc(kept, func(entry string) bool { return strings.HasPrefix(entry, "GIT_CONFIG_COUNT=") }); i >= 0 {
			kept, withheld = slices.Delete(kept, i, i+1), append(withheld, "GIT_CONFIG_COUNT")
		}
	}
	slices.Sort(withheld)
	return append(kept, p.Env.Set...), slices.Compact(withheld)
}

// Sets reports whether the policy gives the variable a value.
func (e Env) Sets(name string) bool {
	return slices.ContainsFunc(e.Set, func(entry string) bool {
		return len(entry) > len(name) && entry[len(name)] == '=' && entry[:len(name)] == name
	})
}

// Denies reports whether env.deny covers the variable.
func (e Env) Denies(name string) bool { return matchesAny(e.Deny, name) }

func (p *Profile) inherits(name, value string) bool {
	switch {
	case p.Env.Denies(name), slices.ContainsFunc(p.Secrets, func(s Secret) bool { return s.Name == name }):
		return false
	case p.Env.Inherit == inheritAll, matchesAny(p.Env.Allow, name):
		return true
	case matchesAny(essentialVariables, name):
		// sshd accepts any LC_ name, so people forward tokens under one.
		return !strings.HasPrefix(name, "LC_") || !LooksSecret(name, value)
	case matchesAny(agentVariables, name):
		return p.allowsSocket(value)
	default:
		return p.Env.Inherit != inheritMinimal && !LooksSecret(name, value)
	}
}

// hides follows no links, so that it costs a run no system call.
func (p *Profile) hides(path string) bool {
	return filepath.IsAbs(path) && !p.Files.Decide(access.Read, filepath.Clean(path)).Allowed
}

// allowsSocket reports whether a variable's value names an allowed socket, as a
// path, a unix:// URL or a D-Bus address.
func (p *Profile) allowsSocket(value string) bool {
	if len(p.Network.AllowSockets) == 0 {
		return false
	}
	path, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(value, "unix://"), "unix:path="), ",")
	target, err := filepath.EvalSymlinks(path)
	return err == nil && slices.Contains(p.Network.AllowSockets, target)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, name) })
}

// matches reports whether name fits a pattern in which * stands for any text.
func matches(pattern, name string) bool {
	first, pattern, found := strings.Cut(pattern, "*")
	if !found {
		return first == name
	}
	name, found = strings.CutPrefix(name, first)
	for found {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(name, part)
		}
		_, name, found = strings.Cut(name, part)
		pattern = rest
	}
	return false
}

// lookupEnv returns a variable's value as os.Getenv would.
func lookupEnv(environ []string, name string) string {
	for _, entry := range environ {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}
