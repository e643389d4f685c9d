package planner

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile/access"
)

// view builds the mounts that make the host look as the regions say.
type view struct {
	*planner
	mounts   []plan.Mount
	mounted  map[string]bool
	skeleton map[string]plan.Node
	pins     map[string]bool
}

func (p *planner) planMounts() {
	v := &view{planner: p, mounted: map[string]bool{}, skeleton: map[string]plan.Node{}, pins: map[string]bool{}}
	v.addOwnFileSystems()
	for _, r := range p.layout.regions[1:] {
		v.addRegion(r)
	}
	for _, link := range p.Profile.Links {
		v.reveal(plan.Node{Path: link.Path, Target: link.Target})
	}
	// These look empty rather than absent: programs start in one and expect the other.
	for _, dir := range []string{p.Profile.Dirs.Home, p.Profile.Dir} {
		if dir != "" && p.survey.isDir(dir) {
			v.reveal(plan.Node{Path: dir, Dir: true})
		}
	}
	if p.Hosts != "" {
		v.add(plan.Mount{Kind: plan.HostsFile, Path: p.HostsPath})
	}
	v.addHiddenFiles()
	v.addResolver()
	v.finish(&p.Plan.FileView)
}

func (v *view) add(mount plan.Mount) {
	v.mounts, v.mounted[mount.Path] = append(v.mounts, mount), true
}

func (v *view) addOwnFileSystems() {
	proc := plan.Proc
	if v.Host.UID == 0 {
		proc = plan.ReadOnlyProc
	}
	v.add(plan.Mount{Kind: proc, Path: "/proc"})
	if v.survey.isDir(ptys) {
		v.add(plan.Mount{Kind: plan.Ptys, Path: ptys})
		v.reveal(plan.Node{Path: ptys, Dir: true})
	}
	for _, dir := range v.private {
		if dir == v.TempDir && v.SharedTemp != "" {
			v.add(plan.Mount{Kind: plan.Writable, Path: dir, Source: v.SharedTemp, Dir: true})
		} else {
			v.add(plan.Mount{Kind: plan.Scratch, Path: dir})
		}
		v.reveal(plan.Node{Path: dir, Dir: true})
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	} {
		v.reveal(plan.Node{Path: "/dev/" + name, Target: target})
	}
	// The user's terminal is not in the new /dev/pts. ttyname finds it here.
	const console = "/dev/console"
	for _, inherited := range v.Inherited {
		if access.Within(inherited.Path, ptys) && !v.mounted[console] && v.layout.around(console).level == hidden {
			v.add(plan.Mount{Kind: plan.ReadOnly, Path: console, Source: inherited.Path})
			v.reveal(plan.Node{Path: console})
		}
	}
}

func (v *view) addRegion(r *region) {
	// /dev/ptmx must lead to the sandbox's own ptys.
	if slices.Contains(v.private, r.path) || r.level > hidden && (r.path == "/dev/ptmx" || access.Within(r.path, ptys)) {
		return
	}
	denies := r.level < r.outer.level && r.rule.Class != access.Baseline
	if denies && (r.exists() || r.found.presence == absent && (v.byName || r.tree == nil)) {
		v.Watched = append(v.Watched, plan.Watch{
			Path: r.path, Hide: r.level == hidden, Pins: v.pinsFor(r, access.Parent(r.path)),
			Urgent: r.level == hidden && (r.tree != nil || r.rule.Class == access.Named),
		})
	}
	switch at := r.found.path; r.found.presence {
	case present:
		v.mountRegion(r, at)
	case linked:
		v.pin(r, at)
	case sealed:
		if r.isProtected() && !v.mounted[at] {
			v.mountRegion(r, at)
		}
	case absent:
	}
}

func (v *view) mountRegion(r *region, at string) {
	mount, isDir := plan.Mount{Path: at}, r.found.file.is(unix.S_IFDIR)
	switch mount.Dir = isDir; {
	case r.level == writable && !v.isDevices(at):
		mount.Kind, mount.Source = plan.Writable, at
	case r.level > hidden:
		mount.Kind, mount.Source = plan.ReadOnly, at
	case !isDir:
		mount.Kind = plan.MaskFile
	case r.rule.Class == access.Baseline:
		mount.Kind = plan.Cover
		v.addNode(plan.Node{Path: at, Dir: true})
	case v.inHome(at):
		mount.Kind = plan.EmptyDir
	default:
		mount.Kind = plan.MaskDir // finish makes either a cover if anything shows through
	}
	if mount.Create = slices.Contains(v.private, access.Parent(at)); mount.Create {
		v.Plan.Supervision.Shadowed = append(v.Plan.Supervision.Shadowed, at)
	}
	v.add(mount)
	if !mount.Create {
		v.reveal(plan.Node{Path: at, Dir: isDir})
	}
	v.pin(r, at)
}

// reveal makes a node exist where the host's directory is hidden.
func (v *view) reveal(node plan.Node) {
	parent := access.Parent(node.Path)
	if parent == "" || v.mounted[node.Path] && slices.Contains(v.private, parent) {
		return
	}
	outer := v.layout.around(parent)
	for _, dir := range v.private {
		if !access.Within(parent, dir) || outer.path != dir && access.Within(outer.path, dir) {
			continue
		}
		// Below a private directory a write would appear to succeed, so the way
		// to the node leads through a read-only cover.
		name, _, _ := strings.Cut(node.Path[len(dir)+1:], "/")
		if first := dir + "/" + name; !v.mounted[first] {
			mount := plan.Mount{Kind: plan.Cover, Path: first, Create: true}
			if first == node.Path && !node.Dir {
				mount.Kind, mount.Source = plan.ReadOnly, first
			}
			v.add(mount)
			v.Plan.Supervision.Shadowed = append(v.Plan.Supervision.Shadowed, first)
		}
		v.addNode(node)
		return
	}
	if outer.level == hidden {
		v.addNode(node)
	}
}

func (v *view) addNode(node plan.Node) {
	for node.Path != "/" {
		if _, known := v.skeleton[node.Path]; known {
			return
		}
		v.skeleton[node.Path] = node
		node = plan.Node{Path: access.Parent(node.Path), Dir: true}
	}
}

func (v *view) pin(r *region, from string) {
	for _, path := range v.pinsFor(r, from) {
		v.pins[path] = true
	}
}

// pinsFor lists what must stay in place, from a path upwards, where only mounts
// protect a region: a mount moves with the directory above it, and a link to it
// can be replaced.
func (v *view) pinsFor(r *region, from string) (pins []string) {
	for at := from; !v.byName && r.isProtected() && at != r.tree.path && access.Within(at, r.tree.path); at = access.Parent(at) {
		pins = append(pins, at)
	}
	return pins
}

func (v *view) finish(e *plan.FileView) {
	e.WritableRoot, e.Hosts = v.layout.regions[0].level == writable, v.Hosts
	showsThrough := map[string]bool{}
	for _, path := range slices.Sorted(maps.Keys(v.skeleton)) {
		e.Skeleton, showsThrough[access.Parent(path)] = append(e.Skeleton, v.skeleton[path]), true
	}
	for i, mount := range v.mounts {
		if (mount.Kind == plan.MaskDir || mount.Kind == plan.EmptyDir) && showsThrough[mount.Path] {
			v.mounts[i].Kind = plan.Cover
		}
	}
	// Parents first. The sort is stable, so a rule on /proc covers the new one.
	slices.SortStableFunc(v.mounts, func(a, b plan.Mount) int { return cmp.Compare(a.Path, b.Path) })
	e.Mounts = v.mounts
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(v.pins))) {
		if !v.mounted[path] { // a mount point is pinned already
			e.Pins = append(e.Pins, path)
		}
	}
}
