package enclosure

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
)

var rootNode = plan.Node{Dir: true}

// usualNodes is the part of the skeleton that nearly every plan has, parents first.
var usualNodes = [...]plan.Node{
	rootNode, {Path: "/dev", Dir: true}, {Path: "/dev/pts", Dir: true}, {Path: "/dev/shm", Dir: true},
	{Path: "/dev/full"}, {Path: "/dev/null"}, {Path: "/dev/random"}, {Path: "/dev/tty"}, {Path: "/dev/urandom"}, {Path: "/dev/zero"},
	{Path: "/dev/ptmx", Target: "pts/ptmx"}, {Path: "/dev/fd", Target: "/proc/self/fd"},
	{Path: "/dev/stdin", Target: "/proc/self/fd/0"}, {Path: "/dev/stdout", Target: "/proc/self/fd/1"}, {Path: "/dev/stderr", Target: "/proc/self/fd/2"},
	{Path: "/home", Dir: true}, {Path: "/media", Dir: true}, {Path: "/root", Dir: true}, {Path: "/run", Dir: true},
	{Path: "/var", Dir: true}, {Path: "/var/tmp", Dir: true},
}

// Anticipate makes the usual nodes while the plan is still on its way. Build
// removes those that the plan lacks and makes the rest, so a wrong guess costs
// only time. So does a failure: sbx may not have mapped the user's ID yet.
func (e *Enclosure) Anticipate() {
	defer unix.Umask(unix.Umask(0))
	for _, node := range usualNodes {
		if makeNode(e.props, skeletonRoot+node.Path, node) == nil {
			e.anticipated = append(e.anticipated, node)
		}
	}
}

// makeSkeleton leaves exactly the given nodes.
func (e *Enclosure) makeSkeleton(nodes []plan.Node) error {
	nodes = slices.Insert(nodes, 0, rootNode)
	for _, node := range slices.Backward(e.anticipated) {
		if slices.Contains(nodes, node) {
			continue
		}
		flags := 0
		if node.Dir {
			flags = unix.AT_REMOVEDIR
		}
		if err := unix.Unlinkat(e.props, skeletonRoot+node.Path, flags); err != nil {
			return err
		}
	}
	for _, node := range nodes {
		if slices.Contains(e.anticipated, node) {
			continue
		}
		if err := makeNode(e.props, skeletonRoot+node.Path, node); err != nil {
			return err
		}
	}
	return nil
}

func makeNode(dirfd int, name string, node plan.Node) error {
	switch {
	case node.Dir:
		return unix.Mkdirat(dirfd, name, 0o755)
	case node.Target != "":
		return unix.Symlinkat(node.Target, dirfd, name)
	default:
		return unix.Mknodat(dirfd, name, unix.S_IFREG|0o444, 0)
	}
}
