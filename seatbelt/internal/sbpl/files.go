package sbpl

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Allowing and denying use the same names, or the more specific side would win
// whatever the order. A clone is a way to read a file, and a hard link a way to
// write it.
const (
	readOperations  = "file-read* file-clone process-exec"
	writeOperations = "file-write* file-link"
)

// tiocsti is the ioctl that types into a terminal. macOS 13 and 14 do not know its name.
const tiocsti = "2147578994"

// descriptors is the directory in which a process finds its own open files.
const descriptors = "/dev/fd"

// maxTracked bounds Run.Tracked, since each filter adds to the time that a start takes.
const maxTracked = 1000

// layer is a set of trees, none inside another, whose verdict differs from that of
// the directories that hold them. For writing, the workspace is in the first
// layer, which allows, and .git/hooks in the second, which denies.
type layer struct {
	allow bool
	roots []string
}

// filePlan is the file half of a program, as data.
type filePlan struct {
	// read and write go from the outermost layer inwards, so that the last
	// match is the nearest.
	read, write []layer
	// passable are unreadable paths that may be looked at but not opened.
	passable []string
	// pinned are writable paths that may not be removed, renamed or made.
	pinned       []string
	rootIsClosed bool
}

func planFiles(rules *access.Rules, links []profile.Link, run Run) filePlan {
	plan := filePlan{
		read:         layers(rules, access.Read),
		write:        layers(rules, access.Write),
		rootIsClosed: !rules.Decide(access.Read, "/").Allowed,
	}
	plan.passable = passable(rules, plan.read, links, run)
	plan.pinned = pinned(rules, plan.write)
	return plan
}

// layers finds where the verdict on op changes. It can change only at a rule's
// path, so asking Decide there reproduces it everywhere, and this package needs
// to know nothing about precedence.
func layers(rules *access.Rules, op access.Op) []layer {
	paths := make([]string, 0, len(rules.All()))
	for _, rule := range rules.All() {
		paths = append(paths, rule.Path)
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })

	var found []layer
	depths := map[string]int{} // how many layers hold each root, its own included
	for _, path := range paths {
		key, depth := rules.Key(path), 0
		for at := key; at != "" && depth == 0; at = access.Parent(at) {
			depth = depths[at]
		}
		// Layers alternate, and the outermost allows.
		allowed := rules.Decide(op, path).Allowed
		if allowed == (depth%2 == 1) {
			continue
		}
		if depth == len(found) {
			found = append(found, layer{allow: allowed})
		}
		found[depth].roots = append(found[depth].roots, path)
		depths[key] = depth + 1
	}
	for _, l := range found {
		slices.Sort(l.roots)
	}
	return found
}

// passable lists what must answer to stat: the links and directories on the way
// to each readable tree, which realpath visits, the files that git tracks, and
// those that the command already holds open, since fstat is checked by path.
func passable(rules *access.Rules, read []layer, links []profile.Link, run Run) []string {
	ends := []string{"/dev/stdin", "/dev/stdout", "/dev/stderr", "/etc", "/tmp", "/var"}
	for _, link := range links {
		ends = append(ends, canonical(link.Path))
	}
	for _, file := range run.Tracked[:min(len(run.Tracked), maxTracked)] {
		if len(file) <= maxPath && !strings.ContainsFunc(file, needsParam) { // an odd name in the index must not stop the run
			ends = append(ends, canonical(file))
		}
	}
	for _, l := range read {
		if l.allow {
			ends = append(ends, l.roots...)
		}
	}
	var paths []string
	for _, end := range ends {
		for at := end; at != ""; at = access.Parent(at) {
			paths = append(paths, at)
		}
	}
	for _, file := range run.Inherited {
		paths = append(paths, canonical(file))
	}
	return slices.DeleteFunc(sortedSet(paths), func(path string) bool { return rules.Decide(access.Read, path).Allowed })
}

// pinned lists the writable paths at or above each root, which a command may not
// rename, remove or make. Seatbelt's rules follow names, not files. If .git could be
// renamed to x, then x/hooks would be writable, and x could be renamed back.
func pinned(rules *access.Rules, write []layer) []string {
	var paths []string
	for _, l := range write {
		for _, root := range l.roots {
			for at := root; at != ""; at = access.Parent(at) {
				paths = append(paths, at)
			}
		}
	}
	return slices.DeleteFunc(sortedSet(paths), func(path string) bool { return !rules.Decide(access.Write, path).Allowed })
}

func (w *writer) layers(layers []layer, operations, format string) {
	for _, l := range layers {
		w.rule(l.allow, operations, w.pathFilters(format, l.roots))
	}
}

func (w *writer) files(plan filePlan) {
	w.comment("Reading, from the outermost trees inwards.")
	w.layers(plan.read, readOperations, "(subpath %s)")
	if plan.rootIsClosed {
		w.comment("No program starts unless it can open the root.")
		w.rule(true, "file-read*", w.literals("/"))
	}
	w.comment("The way to readable paths: stat works, listing does not.")
	w.rule(true, "file-read-metadata", w.literals(plan.passable...))
	w.comment("Writing, from the outermost trees inwards.")
	write, onlyData := withoutDescriptors(plan.write)
	w.layers(write, writeOperations, "(subpath %s)")
	if onlyData {
		w.comment("Through these names, chmod and touch would reach a file that is open only for reading.")
		w.rule(true, "file-write-data", w.pathFilters("(subpath %s)", []string{descriptors}))
	}
}

// withoutDescriptors takes /dev/fd out of the outermost layer, and reports whether
// it was there. It stays if a rule lies below it, which must be able to overrule it.
func withoutDescriptors(write []layer) ([]layer, bool) {
	isBelow := func(root string) bool { return access.Within(root, descriptors) }
	if len(write) == 0 || !slices.Contains(write[0].roots, descriptors) || len(write) > 1 && slices.ContainsFunc(write[1].roots, isBelow) {
		return write, false
	}
	outermost := layer{allow: true, roots: slices.DeleteFunc(slices.Clone(write[0].roots), isBelow)}
	return append([]layer{outermost}, write[1:]...), true
}

func (w *writer) pins(plan filePlan) {
	w.comment("Writable roots, and directories above protected paths, stay where they are.")
	w.rule(false, "file-write-unlink file-write-create", w.literals(plan.pinned...))
}

func (w *writer) terminals(plan filePlan, run Run) {
	const pty = `(regex #"^/dev/ttys[0-9]+$")`
	w.comment("The command's own terminal and the ptys that it makes, but no other.")
	w.text("(allow pseudo-tty)\n")
	made := fixed(`(require-all ` + pty + ` (extension "com.apple.sandbox.pty"))`)
	w.rule(true, "file-read* file-write*", append(made, w.literals(run.Terminals...)...))

	var devices []string
	if len(plan.write) > 0 {
		devices = slices.DeleteFunc(slices.Clone(plan.write[0].roots), func(root string) bool {
			return !access.Within(root, "/dev") && root != "/"
		})
	}
	w.comment("Terminals and writable devices can be controlled, but not made to type.")
	w.rule(true, "file-ioctl", slices.Concat(fixed(pty), w.literals(run.Terminals...), w.pathFilters("(subpath %s)", devices)))
	w.rule(false, "file-ioctl", fixed("(ioctl-command "+tiocsti+")"))
}
