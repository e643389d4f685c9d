package checkpoint

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

const maxPatchedFile = 4 << 20

// addPatch fills in the line counts and a patch that git apply accepts.
func (c *Change) addPatch(d difference, before, after []byte) {
	from, to := d.before, d.after
	if !from.hasContent() && from.kind != unsaved {
		from = node{}
	}
	if !to.hasContent() && to.kind != unsaved {
		to = node{}
	}
	switch {
	case isGitDir(d.path), from == to:
	case from.kind != absent && to.kind != absent && (from.kind == symlink) != (to.kind == symlink):
		c.addSection(from, node{}, before, nil)
		c.addSection(node{}, to, nil, after)
	default:
		c.addSection(from, to, before, after)
	}
}

// addSection uses an anchored diff, which takes n log n time on any input.
func (c *Change) addSection(from, to node, before, after []byte) {
	var out strings.Builder
	oldName, newName := gitQuote("a/"+c.Path), gitQuote("b/"+c.Path)
	fmt.Fprintf(&out, "diff --git %s %s\n", oldName, newName)
	switch {
	case from.kind == absent:
		oldName = "/dev/null"
		fmt.Fprintf(&out, "new file mode %s\n", gitMode(to))
	case to.kind == absent:
		newName = "/dev/null"
		fmt.Fprintf(&out, "deleted file mode %s\n", gitMode(from))
	case from.mode != to.mode:
		fmt.Fprintf(&out, "old mode %s\nnew mode %s\n", gitMode(from), gitMode(to))
	}
	if c.NoPatch != "" {
		fmt.Fprintf(&out, "Binary files %s and %s differ\n", oldName, newName)
	} else if unified := diff.Diff("a", before, "b", after); unified != nil {
		hunks := unified[bytes.Index(unified, []byte("\n@@")):]
		c.Insertions += bytes.Count(hunks, []byte("\n+"))
		c.Deletions += bytes.Count(hunks, []byte("\n-"))
		fmt.Fprintf(&out, "--- %s\n+++ %s%s", oldName, newName, hunks)
	}
	c.Patch += out.String()
}

func gitMode(n node) string {
	if n.kind == symlink {
		return "120000"
	}
	return fmt.Sprintf("10%04o", n.mode)
}

// gitQuote spells a path as git's patches do, so that no name can pass for a
// line of the patch.
func gitQuote(path string) string {
	var out strings.Builder
	for _, c := range []byte(path) {
		switch {
		case c == '"' || c == '\\':
			out.WriteString(`\` + string(rune(c)))
		case c < ' ' || c > '~':
			fmt.Fprintf(&out, `\%03o`, c)
		default:
			out.WriteByte(c)
		}
	}
	if out.Len() == len(path) && !strings.Contains(path, " ") {
		return path
	}
	return `"` + out.String() + `"`
}
