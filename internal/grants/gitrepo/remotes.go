package gitrepo

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// remoteKeys are the settings whose value is a remote's name, URL or path.
var remoteKeys = []string{
	"remote.url", "remote.pushurl", "remote.pushdefault", "branch.remote", "branch.pushremote", "submodule.url", "extensions.partialclone",
}

// promisorKeys name a remote from which any git command fetches the objects that it misses.
var promisorKeys = []string{"extensions.partialclone", "remote.promisor", "remote.partialclonefilter"}

var (
	// networkRemote matches git's own transports. Any other scheme, and the form
	// NAME::ADDRESS, starts the program git-remote-NAME. The user's ssh settings
	// may put the host's name in a shell line.
	networkRemote = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(https?://\S+|(ssh|git)://[\w\[][\w.@:\[\]-]*(/\S*)?|\w[\w.@-]*:([^:/\s-]|/[^/\s])\S*)$`)
	})
	helperRemote = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^/]*:|^-`) })
)

// parseRemote returns the path of a remote on this machine, or "" for one on
// the network. It reports false for any other kind.
func parseRemote(remote string) (path string, known bool) {
	if path, ok := strings.CutPrefix(remote, "file://"); ok {
		return path, strings.HasPrefix(path, "/") && !strings.Contains(path, "%")
	}
	if networkRemote().MatchString(remote) {
		return "", true
	}
	otherHome := strings.HasPrefix(remote, "~") && !strings.HasPrefix(remote, "~/")
	return remote, !helperRemote().MatchString(remote) && !otherHome
}

// remoteNames returns the names that git does not take for a path.
func remoteNames(settings []entry) map[string]bool {
	named := map[string]bool{".": true}
	for _, e := range settings {
		if e.name() == "remote.url" && e.value != "" {
			named[e.subsection] = true
		}
	}
	return named
}

// localRemote returns the path on this machine that a setting may make git push
// to. A submodule's URL is only ever fetched from, which runs nothing there.
func localRemote(e entry, named map[string]bool) string {
	if !matchesKey(remoteKeys, e) || e.section == "submodule" || named[e.value] && !strings.HasSuffix(e.key, "url") {
		return ""
	}
	if path, known := parseRemote(e.value); known {
		return path
	}
	return ""
}

// localRemotes returns the paths of the remotes on this machine. Without a remote
// of that name, "git push origin" goes to the directory origin.
func localRemotes(settings []entry) (paths []string) {
	named := remoteNames(settings)
	for _, e := range append(slices.Clip(settings), entry{section: "branch", key: "remote", value: "origin"}) {
		if path := localRemote(e, named); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// destinations stands for where each of the workspace's remotes leads, and for
// what a push sends there. It holds digests, since a URL may hold a token.
func (r *Repo) destinations() map[string]string {
	found, named := map[string]string{}, remoteNames(r.local)
	for _, e := range r.local {
		if named[e.subsection] && matchesKey([]string{"remote.url", "remote.pushurl", "remote.push", "remote.mirror"}, e) {
			found[e.subsection] += safefile.RecordName(e.key, e.value)
		}
	}
	return found
}

// reviewDestinations names the remotes that changed. That runs nothing, but the
// user's next push would go elsewhere, and past the proxy.
func (v *review) reviewDestinations() {
	now := v.destinations()
	for _, name := range slices.Sorted(maps.Keys(v.before.Destinations)) {
		if now[name] != v.before.Destinations[name] {
			v.tell(v.own+"/config", fmt.Sprintf(`the remote %s was changed or removed during the run; check "git remote -v" before you push or pull outside the sandbox`, name))
		}
	}
}
