// Package files answers the calls that name files. Each handler takes the same
// steps: resolve the name, ask for the verdict, and then refuse the call, perform it
// on the resolved descriptor, or let it continue.
//
// A performed call that fails has no effect, as when the kernel makes it.
package files

import (
	"errors"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/decide"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/watch"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

// Config is what a Server works with.
type Config struct {
	Plan   *plan.Supervision
	Policy *decide.Policy
	Log    *report.Log
	// Ask puts a question to sbx, and Notify tells the user something.
	Ask    func(*wire.Question) bool
	Notify func(notice string)
	Budget *trap.Budget
	// OwnFDs is /proc/self/fd, through which descriptors are named and reopened.
	OwnFDs int
	// Inherited are this process's descriptors for the files that the command was given.
	Inherited []int
}

// Server holds what all calls share.
type Server struct {
	Config
	inherited map[resolve.ID]decide.Use
	ptys      ptys
	watched   *watch.Names

	// names is held for reading while a name is moved, removed or linked, and for
	// writing by bind, the one call that cannot be made relative to a descriptor.
	names sync.RWMutex
	// handingOver is held for reading while the command has a new file that is still
	// open for writing here, during which the kernel would refuse to execute the file.
	handingOver sync.RWMutex
}

// New prepares to serve calls.
func New(config Config) *Server {
	s := &Server{Config: config, inherited: map[resolve.ID]decide.Use{}, ptys: ptys{budget: config.Budget, handles: map[uint64]int{}}}
	s.Budget.OnShortage(s.ptys.tidy)
	s.watched = watch.New(s.Plan.WatchNames, s.Policy.Rules.Key, func(path string) {
		s.Ask(&wire.Question{Topic: wire.Touched, Path: path})
	})
	for _, fd := range config.Inherited {
		var stat unix.Stat_t
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && unix.Fstat(fd, &stat) == nil {
			known, use := s.inherited[resolve.IDOf(&stat)], decide.UseOf(flags)
			s.inherited[resolve.IDOf(&stat)] = decide.Use{Read: known.Read || use.Read, Write: known.Write || use.Write}
		}
	}
	return s
}

// Request is one call, with the means to answer it.
type Request struct {
	*Server
	call    *trap.Call
	resolve resolve.Resolver
}

// For begins the handling of a call.
func (s *Server) For(c *trap.Call) Request {
	return Request{s, c, resolve.Resolver{Caller: c, OwnFDs: s.OwnFDs, Notify: s.Notify}}
}

// Path is how a call names a file: a directory descriptor of the caller's, and the
// address of a string in its memory.
type Path struct {
	Dir     int
	Address uint64
}

func (r Request) name(p Path) (resolve.Name, error) {
	text, err := r.call.ReadString(p.Address)
	return resolve.Name{Dir: p.Dir, Text: text}, err
}

// file resolves a path. flags may hold AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
func (r Request) file(p Path, flags int) (resolve.File, error) {
	n, err := r.name(p)
	if err != nil {
		return resolve.File{}, err
	}
	return r.resolve.File(n, flags)
}

// entry resolves a name that a call wants to add or remove.
func (r Request) entry(p Path, how report.How) (resolve.Entry, error) {
	n, err := r.name(p)
	if err != nil {
		return resolve.Entry{}, err
	}
	return r.entryNamed(n, how)
}

func (r Request) entryNamed(n resolve.Name, how report.How) (resolve.Entry, error) {
	e, err := r.resolve.Entry(n)
	if err != nil {
		r.Log.Missing(access.Write, e.Path, how)
	}
	return e, err
}

// facts gathers what a verdict on an existing file depends on.
func (s *Server) facts(f *resolve.File) decide.File {
	id := resolve.IDOf(&f.Stat)
	facts := decide.File{Path: f.Path, Type: f.Type(), Nameless: f.Stat.Nlink == 0, Inherited: s.inherited[id]}
	if f.Type() != unix.S_IFDIR && f.Stat.Nlink > 1 {
		for _, protected := range s.Plan.Linked {
			if other := new(unix.Stat_t); unix.Lstat(protected, other) == nil && resolve.IDOf(other) == id {
				facts.Aliases = append(facts.Aliases, protected)
			}
		}
	}
	return facts
}

func mayExist(path string) bool {
	err := unix.Lstat(path, new(unix.Stat_t))
	return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR)
}

// touch notes, for the watched names, a change to base in a directory or, if base
// is empty, to the place itself.
func (r Request) touch(at resolve.Place, base string) {
	if !at.Deep && r.watched.Match(at.Path) == "" && r.watched.Match("/"+base) == "" {
		return
	}
	r.watched.Lock()
	defer r.watched.Unlock()
	// A rename may have moved it since it was resolved.
	var err error
	if !at.Deep {
		at, err = r.resolve.Identify(at.FD)
	}
	if err != nil || at.Deep {
		r.watched.Lose()
	} else {
		r.watched.Touched(path.Join(at.Path, base))
	}
}
