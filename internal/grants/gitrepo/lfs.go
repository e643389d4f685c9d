package gitrepo

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// Git LFS uploads a push's objects from a pre-push hook, which it installs the
// first time that it is used in a repository. It says nothing if it cannot, and
// the push then succeeds without the objects. So sbx installs that hook for it.

// lfsPrePush is a form that every version of Git LFS takes for its own.
const lfsPrePush = "#!/bin/sh\ngit lfs pre-push \"$@\"\n"

// lfsHook matches the hooks that Git LFS writes. Only their message varies.
var lfsHook = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^#!/bin/sh\n(command -v git-lfs >/dev/null 2>&1 \|\| \{ (echo|printf) >&2( "([\w .,'/()%-]|\\n)*")+; exit 2; \}\n)?` +
		`git lfs (pre-push|post-checkout|post-commit|post-merge) "\$@"\n?$`)
})

// missingLFSHook returns where the workspace's pre-push hook belongs, if Git LFS
// is set up and the hook is not there.
func (r *Repo) missingLFSHook() string {
	settings, dir := r.settings(), r.hooks
	if named := values(settings, "core.hookspath"); len(named) > 0 {
		dir = r.expand(named[len(named)-1], r.site.Workspace)
	}
	filters := strings.Join(append(values(settings, "filter.process"), values(settings, "filter.clean")...), "\n")
	if !r.hasRepository || r.site.ReadOnly || dir == "" || !strings.Contains(filters, "git-lfs") {
		return ""
	}
	to, err := r.paths.Resolve(dir)
	if err != nil || !r.inReach(to.Path) || safefile.Exists(to.Path+"/pre-push") {
		return ""
	}
	return to.Path + "/pre-push"
}

// InstallLFSHook installs the hook if the repository uses Git LFS and lacks it,
// and reports whether it did.
func (w *Rewriter) InstallLFSHook() bool {
	if w.lfsHook == "" || safefile.Exists(w.lfsHook) {
		return false
	}
	attributes, _ := safefile.Read(w.repo.site.Workspace+"/.gitattributes", maxConfigSize)
	if !safefile.IsDir(filepath.Dir(w.repo.hooks)+"/lfs") && !strings.Contains(string(attributes), "filter=lfs") {
		return false
	}
	dir := filepath.Dir(w.lfsHook)
	if safefile.MakeDirs(dir, 0o777) != nil {
		return false
	}
	owner, _ := os.Stat(w.repo.own) // without one, the file is the user's
	return safefile.Write(w.lfsHook, safefile.NewFile{Content: []byte(lfsPrePush), Mode: 0o755, Like: owner}) == nil
}
