package profile

import (
	"fmt"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// trees is a set of directories.
type trees map[string]bool

// outermost returns the highest of the trees that holds path, or "".
func (t trees) outermost(path string) (tree string) {
	for at := path; at != ""; at = access.Parent(at) {
		if t[at] {
			tree = at
		}
	}
	return tree
}

// isPlanted reports whether a link lies in the workspace, or a run could have made it.
func (f *fileRules) isPlanted(link safefile.Link) bool { return f.Tainted(link.Path) }

// checkPlantedLinks keeps a link that one run made from widening another. One
// run could do "ln -s ~/.ssh dist", and wait for a policy that grants dist.
//
// A grant may pass through such a link only if both the link and its end lie in
// one tree that this run can write anyway. Even then it lifts no built-in deny,
// since the command may have chosen where it ends. Otherwise a written grant is
// an error, and a built-in one is dropped.
func (f *fileRules) checkPlantedLinks() error {
	// Links in these count as planted whatever their age. The workspace is among
	// them even if it is read-only now, since it may be somebody else's repository.
	writable := trees{f.workspace: true, f.dirs.Cache: true}
	for _, grant := range f.grants {
		if grant.Effect == access.AllowWrite {
			writable[grant.to.Path] = true
		}
	}
	planted := func(link safefile.Link) bool {
		return writable.outermost(access.Parent(link.Path)) != "" || f.Planted(link.Path)
	}

	// A tree that is writable only by way of such a link vouches for nothing: a
	// link to / would otherwise stay within its own tree.
	sound := trees{f.workspace: true}
	for _, grant := range f.grants {
		if grant.Effect == access.AllowWrite && !slices.ContainsFunc(grant.to.Links, planted) {
			sound[grant.to.Path] = true
		}
	}

	kept := f.grants[:0]
	for _, grant := range f.grants {
		escape := slices.IndexFunc(grant.to.Links, func(link safefile.Link) bool {
			tree := sound.outermost(access.Parent(link.Path))
			return planted(link) && (tree == "" || !access.Within(grant.to.Path, tree))
		})
		switch {
		case escape < 0:
			if slices.ContainsFunc(grant.to.Links, planted) {
				grant.Class, grant.create = access.Builtin, false
			}
			kept = append(kept, grant)
		case grant.Class == access.Named:
			return fmt.Errorf("%s: %s leads out of a writable directory through the link %s, which an earlier run may have planted; remove the link, or name %s itself if you mean it",
				grant.Origin, grant.Effect, grant.to.Links[escape].Path, grant.to.Path)
		}
	}
	f.grants = kept
	return nil
}
