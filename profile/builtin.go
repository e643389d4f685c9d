package profile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/profile/access"
)

// homeCredentials stay unreadable under a grant of all of home.
var homeCredentials = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".oci", ".docker/config.json", ".netrc", ".git-credentials",
	".npmrc", ".yarnrc.yml", ".pypirc", ".pgpass", ".my.cnf", ".vault-token", ".password-store", ".pki", ".mozilla",
	".terraform.d/credentials.tfrc.json", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
	".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".nuget/NuGet/NuGet.Config",
	".bash_history", ".zsh_history", ".claude.json", ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json",
	".config/gcloud", ".config/gh", ".config/glab-cli", ".config/git/credentials", ".config/github-copilot", ".config/op",
	".config/rclone", ".config/sops", ".config/containers/auth.json", ".config/NuGet/NuGet.Config",
	".config/google-chrome", ".config/chromium", ".local/share/keyrings", ".local/share/kwalletd",
	".local/share/opencode/auth.json", ".cache/huggingface/token",
}

// systemSecrets matter to a command that runs as root.
var systemSecrets = []string{
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab",
	"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key", "/etc/ssh/ssh_host_dsa_key",
	"/etc/ssl/private", "/etc/pki/tls/private", "/etc/letsencrypt", "/etc/wireguard", "/etc/NetworkManager/system-connections",
}

var harmlessDevices = []string{"null", "zero", "full", "random", "urandom", "tty", "ptmx", "shm"}

// builtin makes one rule for each name in dir, or for each path if dir is "".
func builtin(effect access.Effect, origin, dir string, names []string) []access.Rule {
	rules := make([]access.Rule, len(names))
	for i, name := range names {
		if dir != "" {
			name = paths.Join(dir, name)
		}
		rules[i] = access.Rule{Path: name, Effect: effect, Class: access.Builtin, Origin: origin}
	}
	return rules
}

func credentials(origin, dir string, names []string) []access.Rule {
	rules := builtin(access.DenyRead, origin, dir, names)
	for i := range rules {
		rules[i].Credential = true
	}
	return rules
}

// builtinRules are the grants and denies of every policy, not yet resolved.
func (s *site) builtinRules(sources []Source) []access.Rule {
	own := []string{systemDir, s.written.Config, s.written.Config + "/" + policyName, s.written.Cache, paths.Join(s.workspace, FileName), paths.Join(s.workspace, StagingName)}
	for _, source := range sources {
		// A pipe is gone once it has been read.
		if source.Layer != LayerAllowed && !access.Within(source.Path, "/dev") && !access.Within(source.Path, "/proc") && !slices.Contains(own, source.Path) {
			own = append(own, source.Path)
		}
	}
	var binary []string
	if path, err := os.Executable(); err == nil {
		binary = []string{path}
	}
	return slices.Concat(
		builtin(access.AllowRead, "built-in: sbx itself", "", binary),
		builtin(access.DenyWrite, "built-in: sbx itself", "", binary),
		builtin(access.DenyWrite, "built-in: sbx's own files", "", own),
		credentials("built-in: sbx's own files", "", []string{s.written.State}),
		credentials("built-in: credentials", s.written.Home, homeCredentials),
		s.movedCredentials(),
	)
}

// hostRules are the built-in rules that depend on the operating system.
func (s *site) hostRules() (active, dormant []access.Rule) {
	if s.darwin {
		return credentials("built-in: credentials", s.written.Home, darwinHomeCredentials), nil
	}
	secrets, dormant := s.systemSecretRules()
	return slices.Concat(secrets,
		builtin(access.AllowWrite, "built-in: device", "/dev", harmlessDevices),
		builtin(access.AllowRead, "built-in: system file", "", s.systemFilesInRun()),
	), dormant
}

// movedDirs are the variables that move a directory of home, and its credentials with it.
var movedDirs = []struct{ variable, dir string }{
	{"XDG_CONFIG_HOME", ".config/"}, {"XDG_DATA_HOME", ".local/share/"},
	{"CLAUDE_CONFIG_DIR", ".claude/"}, {"CODEX_HOME", ".codex/"},
}

func (s *site) movedCredentials() (rules []access.Rule) {
	for _, moved := range movedDirs {
		base := lookupEnv(s.environ, moved.variable)
		for _, path := range homeCredentials {
			if name, ok := strings.CutPrefix(path, moved.dir); ok && filepath.IsAbs(base) {
				rules = append(rules, credentials("built-in: credentials", filepath.Clean(base), []string{name})...)
			}
		}
	}
	return rules
}

// systemFilesInRun are the parts of the system that some distributions keep in
// a hidden directory.
func (s *site) systemFilesInRun() []string {
	return slices.DeleteFunc([]string{"/etc/resolv.conf", "/run/current-system", "/run/opengl-driver"}, func(path string) bool {
		found, err := s.follow(path)
		return err != nil || len(found.Links) == 0
	})
}

// systemSecretRules returns denies for the secrets that exist. Those that the
// user cannot open anyway are dormant, which saves a mount each.
func (s *site) systemSecretRules() (active, dormant []access.Rule) {
	const canRead, canSearch = 4, 1
	for _, rule := range credentials("built-in: system secret", "", systemSecrets) {
		found, err := s.follow(rule.Path)
		switch {
		case err != nil || !found.Exists:
		case int(found.Owner) == s.self || syscall.Access(found.Path, canRead) == nil ||
			found.Is(syscall.S_IFDIR) && syscall.Access(found.Path, canSearch) == nil:
			active = append(active, rule)
		default:
			rule.Path = found.Path
			dormant = append(dormant, rule)
		}
	}
	return active, dormant
}
