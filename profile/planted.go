package profile

import (
	"fmt"
	"slices"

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

// checkPlantedLinks keeps a link that one run made from widening the next.
//
// A grant that goes through a link in a writable tree must end in that tree,
// and even then it does not lift a built-in guard, since the command may have
// chosen where it ends. A written grant that leaves the tree is an error; a
// built-in one is dropped.
func (f *fileRules) checkPlantedLinks() error {
	// An earlier run may have written to a workspace that is read-only now.
	writable := trees{f.workspace: true}
	for _, grant := range f.grants {
		if grant.Effect == access.AllowWrite {
			writable[grant.to.path] = true
		}
	}
	plantable := func(link Link) bool { return writable.outermost(access.Parent(link.Path)) != "" }

	// A tree that is writable only by way of such a link vouches for nothing: a
	// link to / would otherwise stay within its own tree.
	sound := trees{f.workspace: true}
	for _, grant := range f.grants {
		if grant.Effect == access.AllowWrite && !slices.ContainsFunc(grant.to.links, plantable) {
			sound[grant.to.path] = true
		}
	}

	kept := f.grants[:0]
	for _, grant := range f.grants {
		escape := slices.IndexFunc(grant.to.links, func(link Link) bool {
			tree := sound.outermost(access.Parent(link.Path))
			return plantable(link) && (tree == "" || !access.Within(grant.to.path, tree))
		})
		switch {
		case escape < 0:
			if slices.ContainsFunc(grant.to.links, plantable) {
				grant.Class, grant.create = access.Builtin, false
			}
			kept = append(kept, grant)
		case grant.Class == access.Named:
			return fmt.Errorf("%s: %s leads out of a writable directory through the link %s, which an earlier run may have planted; remove the link, or name %s itself if you mean it",
				grant.Origin, grant.Effect, grant.to.links[escape].Path, grant.to.path)
		}
	}
	f.grants = kept
	return nil
}
