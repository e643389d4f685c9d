package enclosure

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/landlock/internal/plan"
)

func TestTheSkeletonIsThePlansWhateverWasAnticipated(t *testing.T) {
	for name, nodes := range map[string][]plan.Node{
		"empty": nil,
		"other kinds": {
			{Path: "/dev", Dir: true}, {Path: "/dev/null"}, {Path: "/dev/ptmx"}, {Path: "/dev/stdin", Target: "elsewhere"},
			{Path: "/home", Target: "var/home"}, {Path: "/var", Dir: true}, {Path: "/var/home", Dir: true},
		},
	} {
		for _, anticipate := range []bool{false, true} {
			props, err := os.Open(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			e := &Enclosure{props: int(props.Fd())}
			if anticipate {
				if e.Anticipate(); len(e.anticipated) != len(usualNodes) {
					t.Errorf("made %d of the %d usual nodes", len(e.anticipated), len(usualNodes))
				}
			}
			if err := e.makeSkeleton(slices.Clone(nodes)); err != nil {
				t.Fatal(err)
			}
			if got := nodesBelow(t, filepath.Join(props.Name(), skeletonRoot)); !slices.Equal(got, nodes) {
				t.Errorf("%s, anticipating %t: got %v, want %v", name, anticipate, got, nodes)
			}
			props.Close()
		}
	}
}

func nodesBelow(t *testing.T, root string) (nodes []plan.Node) {
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root {
			target, _ := os.Readlink(path) // "" if it is no link
			nodes = append(nodes, plan.Node{Path: strings.TrimPrefix(path, root), Dir: entry.IsDir(), Target: target})
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return nodes
}
