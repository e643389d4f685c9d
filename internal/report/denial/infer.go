package denial

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

const (
	// maxLookups bounds the paths that a command can make sbx look at.
	maxLookups = 2000
	maxDirs    = 8
)

// Programs whose arguments are mere text, and those that change the files they name.
var (
	talkers = []string{"echo", "printf", "export", "dirname", "basename", "true", "false", ":"}
	writers = []string{"touch", "mkdir", "rm", "rmdir", "unlink", "tee", "chmod", "truncate"}
)

// Infer adds the file denials that the backend did not report, since seeing a
// read costs a trap for every open. It takes the paths in the command's errors and
// arguments, and keeps those that the user can use and the policy refuses. It
// also marks the denials that those errors name, which then come first.
func (c *Collector) Infer(p *profile.Profile, evidence Evidence) {
	in := inference{explainer: newExplainer(p), Evidence: evidence, collector: c, dirs: []string{evidence.Dir}, tried: map[string]bool{}}
	in.readCalls()
	in.followMkdir()
	for _, complaint := range evidence.complaints() {
		for _, name := range complaint.names {
			in.consider(name, &complaint)
		}
	}
	for _, name := range in.arguments {
		in.consider(name, nil)
	}
	if evidence.Failed && !evidence.SawReads {
		in.findHiddenPrograms()
	}
	c.blameOthers(evidence.Printed.Content)
	c.inferPorts(p, evidence)
}

type inference struct {
	explainer
	Evidence
	collector *Collector

	// dirs are those that a relative name may start at.
	dirs      []string
	arguments []string
	// changed has the program or redirection, by name, that is to change a path.
	changed map[string]string
	// named are the paths of the arguments.
	named, tried map[string]bool
}

func (in *inference) readCalls() {
	in.changed, in.named = map[string]string{}, map[string]bool{}
	note := func(name, changer string) {
		// An argument starts at the directory of the latest cd before it.
		if paths := in.spellings(name); len(paths) > 0 {
			path := paths[len(paths)-1]
			in.arguments, in.named[path] = append(in.arguments, path), true
			if changer != "" {
				in.changed[path] = changer
			}
		}
	}
	for _, call := range in.Calls {
		note(call.Reads, "")
		note(call.Writes, ">")
		program := call.program()
		if program == "" || slices.Contains(talkers, program) {
			continue
		}
		if strings.Contains(call.Words[0], "/") {
			note(call.Words[0], "")
		}
		for _, word := range call.Words[1:] {
			if _, value, found := strings.Cut(word, "="); found {
				note(value, "")
			}
			if slices.Contains(writers, program) && !strings.HasPrefix(word, "-") {
				note(word, program)
			} else {
				note(word, "")
			}
		}
		if (program == "cd" || program == "pushd") && len(call.Words) == 2 && len(in.dirs) < maxDirs {
			in.enter(call.Words[1])
		}
	}
}

// followMkdir is for "mkdir -p ~/.config/tool", which stops at the hidden ~/.config.
// The denial moves down to the directory that a grant should name.
func (in *inference) followMkdir() {
	in.collector.mu.Lock()
	defer in.collector.mu.Unlock()
	for i := range in.collector.records[:min(len(in.collector.records), maxComplaints)] {
		r := &in.collector.records[i]
		for path, changer := range in.changed {
			for changer == "mkdir" && r.Directory && strings.HasPrefix(path, r.Target+"/") && IsTooWide(in.Profile, r.Target) && safefile.Exists(r.Target) {
				next, _, _ := strings.Cut(path[len(r.Target)+1:], "/")
				in.tried[r.Target] = true
				r.Target, r.blamed = r.Target+"/"+next, in.Failed
			}
		}
	}
}

// enter leaves out a directory that the command could not have entered.
func (in *inference) enter(name string) {
	if paths := in.spellings(name); len(paths) > 0 && in.DecidePath(access.Read, paths[len(paths)-1]).Allowed {
		in.dirs = append(in.dirs, paths[len(paths)-1])
	}
}

// spellings returns the absolute paths that a name may stand for. A pattern that
// a shell could not expand stands for the directory that it could not list.
func (in *inference) spellings(name string) (paths []string) {
	if star := strings.IndexByte(name, '*'); star >= 0 {
		name = name[:strings.LastIndexByte(name[:star], '/')+1]
	}
	switch rest, inHome := strings.CutPrefix(name, "~/"); {
	case strings.Trim(name, "/") == "" || len(name) > maxTarget:
		return nil
	case inHome:
		return []string{filepath.Join(in.Dirs.Home, rest)}
	case filepath.IsAbs(name):
		return []string{filepath.Clean(name)}
	}
	for _, dir := range in.dirs {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// consider takes a name from a complaint, or from the arguments if that is nil.
func (in *inference) consider(name string, from *complaint) {
	for _, path := range in.spellings(name) {
		if in.tried[path] || len(in.tried) >= maxLookups || in.isSandboxOwn(path, from != nil) {
			continue
		}
		if from != nil && in.isRoutine(sandbox.Denial{Kind: sandbox.KindRead, Target: path}) && !in.named[path] {
			continue // a shell complains of ~/.bashrc, and goes on
		}
		in.tried[path] = true
		target := resolve(path, true)
		if in.collector.claim(from != nil, path, target) || in.SawReads {
			continue
		}
		if denial, found := in.judge(target, in.changed[path], from); found {
			in.collector.add(record{Denial: denial, inferred: true, blamed: from != nil})
		}
	}
}

// isSandboxOwn recognises the paths that mean another thing to sbx than they did
// to the command, or that the sandbox opens although no rule does.
func (in *inference) isSandboxOwn(path string, complained bool) bool {
	if rest, isDevice := strings.CutPrefix(path, "/dev/"); isDevice {
		name, _, _ := strings.Cut(rest, "/")
		return !complained || slices.Contains([]string{"fd", "stdin", "stdout", "stderr", "tty", "pts", "ptmx", "shm", "mqueue"}, name)
	}
	if in.isPrivate(path) && (in.changed[path] != "" || !complained && (!in.Failed || in.Printed.HasErrors)) {
		return true // the host may have a file of the same name
	}
	// A run's or a session's temp directory.
	return access.Within(path, "/proc") || slices.ContainsFunc([]string{in.getenv("TMPDIR"), "/tmp", "/private/tmp"}, func(temp string) bool {
		return temp != "" && strings.HasPrefix(path, filepath.Join(temp, "sbx-")) && !access.Within(in.Dirs.Home, filepath.Dir(path))
	})
}

func (in *inference) isPrivate(path string) bool {
	return in.PrivateTmp && !access.Within(path, in.Dirs.Home) && (access.Within(path, "/tmp") || access.Within(path, "/var/tmp"))
}

// judge returns the denial that using target must have met.
func (in *inference) judge(target, changer string, from *complaint) (sandbox.Denial, bool) {
	info, err := os.Stat(target)
	exists := err == nil
	refuses := func(op access.Op) bool { return !in.DecidePath(op, target).Allowed }
	write := sandbox.Denial{
		Kind: sandbox.KindWrite, Target: target, Directory: changer == "mkdir" || from != nil && from.directory,
		Entry: slices.Contains([]string{"rm", "rmdir", "unlink"}, changer),
	}
	switch {
	case exists && info.Mode()&fs.ModeSocket != 0:
		granted := slices.ContainsFunc(in.Network.AllowSockets, func(socket string) bool { return access.Within(target, socket) })
		return sandbox.Denial{Kind: sandbox.KindSocket, Target: target}, !in.SawWrites && from != nil && !granted && refuses(access.Write)
	case changer != "" || from != nil && from.writing:
		// A write that the backend would have seen and did not, never happened,
		// unless the program gave up at a look that failed.
		unseen := !in.SawWrites && in.Failed || from != nil
		return write, unseen && (exists || !write.Entry) && !in.isPrivate(target) && refuses(access.Write) && userMayWrite(target, exists)
	case exists && refuses(access.Read):
		// The command reads a masked file with placeholders in it.
		masked := in.DecidePath(access.Read, target).Rule.Purpose == access.MaskedName
		return sandbox.Denial{Kind: sandbox.KindRead, Target: target}, !masked && unix.Access(target, unix.R_OK) == nil
	}
	// With namespaces a refused write says "Read-only file system", and was taken above.
	return write, from != nil && from.refused && !in.SawWrites && !in.PrivateTmp && refuses(access.Write) && userMayWrite(target, exists)
}

// userMayWrite says whether a write would work without the sandbox.
func userMayWrite(path string, exists bool) bool {
	if !exists {
		path = filepath.Dir(path)
	}
	return unix.Access(path, unix.W_OK) == nil
}

// findHiddenPrograms is for the programs of a line, which a shell could not start.
func (in *inference) findHiddenPrograms() {
	var seen []string
	for _, call := range in.Calls[:min(len(in.Calls), maxComplaints)] {
		if name := call.program(); name != "" && !slices.Contains(seen, name) && strings.Contains(in.Printed.Content, name+": ") {
			seen = append(seen, name)
			if path := hiddenProgram(in.Profile, call.Words[0], in.getenv("PATH"), in.Dir); path != "" && !in.collector.claim(true, path) {
				in.collector.add(record{Denial: sandbox.Denial{Kind: sandbox.KindRead, Target: path}, inferred: true, blamed: true})
			}
		}
	}
}

// claim reports whether there already is a denial of one of the spellings of a
// path, or one of making a directory above it. If blame is set, it marks those.
func (c *Collector) claim(blame bool, spellings ...string) (found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.records {
		r := &c.records[i]
		if slices.ContainsFunc(spellings, func(path string) bool { return path == r.Target || r.Directory && access.Within(path, r.Target) }) {
			found = true
			r.blamed = r.blamed || blame
		}
	}
	return found
}

// unreachablePhrases are how programs say that they could not go around the proxy.
var unreachablePhrases = []string{
	"could not resolve host", "could not translate host", "getaddrinfo", "eai_again", "name resolution", "no such host", "unknownhost",
	"server misbehaving", "unknown server host", "name or service not known", "network is unreachable", "enetunreach",
}

// blameOthers marks the refused connections and system calls that the output speaks of.
func (c *Collector) blameOthers(output string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lower := sync.OnceValue(func() string { return strings.ToLower(output) })
	for i := range c.records[:min(len(c.records), maxComplaints)] {
		switch r := &c.records[i]; {
		case r.Kind == sandbox.KindCall:
			r.blamed = containsAny(lower(), "not permitted", "eperm", "namespace")
		case r.Kind != sandbox.KindConnect:
		case r.Incidental:
			r.blamed = containsAny(lower(), unreachablePhrases...)
		default:
			port := strings.LastIndexByte(r.Target, ':')
			r.blamed = port > 0 && strings.Contains(output, r.Target[:port])
		}
	}
}
