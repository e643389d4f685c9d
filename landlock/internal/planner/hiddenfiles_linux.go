package planner

import (
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile/access"
)

// addHiddenFiles replaces a mask with a cover in which each file has the size and
// time that was asked for. Nothing in such a cover can be opened either.
func (v *view) addHiddenFiles() {
	masks := map[string]*plan.Mount{}
	for i, mount := range v.mounts {
		if _, showsThrough := v.skeleton[mount.Path]; !showsThrough && (mount.Kind == plan.MaskFile || mount.Kind == plan.MaskDir) {
			masks[mount.Path] = &v.mounts[i]
		}
	}
	for _, file := range v.HiddenFiles {
		if _, isMasked := v.MaskedTexts[file.Path]; isMasked { // that one can be opened
			v.Plan.FileView.MaskedLike = append(v.Plan.FileView.MaskedLike, file)
			continue
		}
		var way []plan.Node
		for node := (plan.Node{Path: file.Path, Closed: true, Like: file}); node.Path != ""; node = (plan.Node{Path: access.Parent(node.Path), Dir: true, Closed: true}) {
			if known, ok := v.skeleton[node.Path]; ok && (!known.Dir || !node.Dir) {
				break // an index may list a name twice, or as a file and a directory
			}
			way = append(way, node)
			mask := masks[node.Path]
			if mask == nil {
				continue
			}
			// A link cannot be mounted.
			if (mask.Kind == plan.MaskFile) != node.Dir && !node.Like.Link {
				for i := len(way) - 1; i >= 0; i-- {
					v.addNode(way[i])
				}
				mask.Kind = plan.Cover
			}
			break
		}
	}
}
