package gitrepo

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
)

// settings returns the user's and the repository's settings, in git's order.
func (r *Repo) settings() []entry { return r.withGlobal(r.local) }

// ExcludesFile returns the path of the global ignore file, which may be absent.
// The conditions of includes are not evaluated.
func (r *Repo) ExcludesFile() string {
	if named := values(r.settings(), "core.excludesfile"); len(named) > 0 {
		return r.expand(named[len(named)-1], r.site.Workspace)
	}
	return r.userDir() + "/ignore"
}

// AuthorityFiles returns the bundles of certificate authorities that git's settings name.
func (r *Repo) AuthorityFiles() (paths []string) {
	for _, path := range values(r.settings(), "http.sslcainfo") {
		paths = append(paths, r.expand(path, r.site.Workspace))
	}
	return paths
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

// ProtectedHooks returns the workspace's directories of hooks as a message would
// spell them, or nil unless the rules keep a tool from setting up hooks.
func (r *Repo) ProtectedHooks(files *access.Rules) []string {
	var dirs []string
	protected := false
	for config := range r.repositories {
		hooks := access.Parent(config) + "/hooks"
		protected = protected || !files.Decide(access.Write, config).Allowed || !files.Decide(access.Write, hooks).Allowed
	}
	if !protected {
		return nil
	}
	for _, dir := range slices.Concat([]string{".git/hooks", r.hooks}, values(r.settings(), "core.hookspath")) {
		dir = strings.TrimSuffix(strings.TrimPrefix(filepath.Clean(dir), r.site.Workspace+"/"), "/_")
		if len(dir) > 2 && dir != "/dev/null" && !strings.Contains(dir, ":") && !strings.HasSuffix(dir, "/.git/hooks") && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// ConfigParameters returns settings for GIT_CONFIG_PARAMETERS. proxy is the
// sandbox's host:port, or "". hidesFiles says that there are [Repo.HiddenFiles].
func (r *Repo) ConfigParameters(proxy string, hidesFiles bool) string {
	// Housekeeping in the background would be killed with the run, locks and all.
	parameters := []string{"'gc.autoDetach=false'", "'maintenance.autoDetach=false'"}
	if hidesFiles {
		parameters = append(parameters, "'core.checkStat=minimal'", "'core.trustCtime=false'") // only size and time can be shown
	}
	// git's own monitor is a daemon. The host's is out of reach, and git would say so at every command.
	if monitor := values(r.settings(), "core.fsmonitor"); len(monitor) > 0 && slices.Contains([]string{"", "true", "yes", "on", "1"}, strings.ToLower(monitor[len(monitor)-1])) {
		parameters = append(parameters, "'core.fsmonitor=false'")
	}
	for _, e := range r.settings() {
		// A proxy named in the config outranks the proxy variables.
		if proxy != "" && e.key == "proxy" && (e.section == "http" || e.section == "remote") && !strings.ContainsAny(e.subsection, "'=") {
			key := strings.TrimSuffix(e.section+"."+e.subsection, ".") + ".proxy"
			parameters = append(parameters, "'"+key+"=http://"+proxy+"'")
		}
	}
	return strings.Join(parameters, " ")
}
