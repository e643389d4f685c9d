package gitrepo

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
)

// settings returns the user's and the repository's settings, in git's order.
func (r *Repo) settings() []entry { return slices.Concat(r.global, r.local) }

// ExcludesFile returns the path of the global ignore file, which may be absent.
// The conditions of includes are not evaluated.
func (r *Repo) ExcludesFile() string {
	if named := values(r.settings(), "core.excludesfile"); len(named) > 0 {
		return r.expand(named[len(named)-1], r.options.Workspace)
	}
	return r.userDir() + "/ignore"
}

// WantsAgent reports whether a command line, split into words, has git sign or
// connect through SSH.
func (r *Repo) WantsAgent(words []string) bool {
	says := func(options ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(options, word) })
	}
	if !slices.ContainsFunc(words, func(word string) bool { return filepath.Base(word) == "git" }) {
		return false
	}
	settings := r.settings()
	return says("commit", "tag", "merge", "rebase") && slices.Contains(values(settings, "gpg.format"), "ssh") ||
		says("clone", "fetch", "pull", "push", "ls-remote", "submodule") &&
			slices.ContainsFunc(slices.Concat(words, values(settings, "remote.url"), values(settings, "remote.pushurl")), isSSHURL)
}

// isSSHURL also knows the form user@host:path.
func isSSHURL(url string) bool {
	host, path, ok := strings.Cut(url, ":")
	return host == "ssh" || ok && strings.Contains(host, "@") && !strings.HasPrefix(path, "//")
}

// HooksGuarded reports whether the rules keep a tool from setting up hooks.
func (r *Repo) HooksGuarded(files *access.Rules) bool {
	for config := range r.gitDirs {
		if !files.Decide(access.Write, config).Allowed || !files.Decide(access.Write, access.Parent(config)+"/hooks").Allowed {
			return true
		}
	}
	return false
}

// ConfigParameters returns settings for GIT_CONFIG_PARAMETERS. proxy is the
// sandbox's host:port, or "".
func (r *Repo) ConfigParameters(proxy string) string {
	// Housekeeping in the background would be killed with the run, locks and all.
	parameters := []string{"'gc.autoDetach=false'", "'maintenance.autoDetach=false'"}
	for _, e := range r.settings() {
		// A proxy named in the config outranks the proxy variables.
		if proxy != "" && e.key == "proxy" && (e.section == "http" || e.section == "remote") && !strings.ContainsAny(e.subsection, "'=") {
			key := strings.TrimSuffix(e.section+"."+e.subsection, ".") + ".proxy"
			parameters = append(parameters, "'"+key+"=http://"+proxy+"'")
		}
	}
	return strings.Join(parameters, " ")
}
