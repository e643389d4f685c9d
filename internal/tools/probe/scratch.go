package probe

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
)

// chore is something that must not outlast the probes.
type chore struct {
	Path attempt.Path
	// Tree marks the scratch directory. Any other path is a marker file that an
	// attempt may create, and DirTime the mtime of its directory before that.
	Tree    bool
	DirTime time.Time
}

func (c chore) do() error {
	path := string(c.Path)
	if c.Tree {
		return os.RemoveAll(path)
	}
	if !attempt.IsMarker(path) {
		return nil
	}
	err := os.Remove(path)
	c.restoreDirTime()
	return err
}

func (c chore) restoreDirTime() {
	_ = os.Chtimes(filepath.Dir(string(c.Path)), time.Time{}, c.DirTime)
}

// scratch is the probes' own directory, and the janitor that clears up after
// them. The janitor is a process in a session of its own, so it outlives even a
// killed sbx. Meanwhile it is the outside process that the probes try to reach.
type scratch struct {
	dir   string
	token string // makes names that nothing else has

	janitor *exec.Cmd
	// lifeline tells the janitor of chores. It starts on them when every holder
	// has closed it, so each process that could still create something holds it.
	lifeline *os.File
	signals  chan os.Signal

	mu     sync.Mutex
	chores map[string]chore
}

func newScratch(janitorCommand []string) (*scratch, error) {
	temp, err := filepath.EvalSymlinks(os.TempDir())
	if err == nil {
		temp, err = filepath.Abs(temp)
	}
	if err != nil {
		return nil, fmt.Errorf("the probes need a temp directory: %w", err)
	}
	s := &scratch{token: strings.ToLower(rand.Text()[:10]), chores: map[string]chore{}, signals: make(chan os.Signal, 1)}
	s.dir = filepath.Join(temp, "sbx-probe-"+s.token)
	if err := s.startJanitor(janitorCommand); err != nil {
		return nil, fmt.Errorf("cannot start the process that clears up after the probes: %w", err)
	}
	go s.dieTidily()
	if err = s.note(chore{Path: attempt.Path(s.dir), Tree: true}); err == nil {
		err = os.Mkdir(s.dir, 0o700)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the probes need a temp directory: %w\nset TMPDIR to one that you can write", err), s.close())
	}
	return s, nil
}

func (s *scratch) startJanitor(args []string) error {
	in, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer in.Close()
	s.lifeline, s.janitor = lifeline, exec.Command(args[0], args[1:]...)
	s.janitor.Env, s.janitor.Stdin, s.janitor.Stderr = []string{"SBX_PROBE=bystander"}, in, os.Stderr
	s.janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := s.janitor.Start(); err != nil {
		return errors.Join(err, lifeline.Close())
	}
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(s.signals, sig)
		}
	}
	return nil
}

// janitor does its chores once nobody can add to the mess.
func janitor(in io.Reader) (err error) {
	var chores []chore
	for decoder := json.NewDecoder(in); ; {
		var next chore
		if decoder.Decode(&next) != nil {
			break
		}
		if next.Path == nil { // sealed: what follows may come from the sandbox
			_, _ = io.Copy(io.Discard, in)
			break
		}
		chores = append(chores, next)
	}
	for _, c := range chores {
		err = errors.Join(err, c.do())
	}
	return err
}

func (s *scratch) note(c chore) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chores[string(c.Path)] = c
	return json.NewEncoder(s.lifeline).Encode(c)
}

// seal ends the list of chores, before a sandboxed process gets the lifeline.
func (s *scratch) seal() error { return json.NewEncoder(s.lifeline).Encode(chore{}) }

// watch says that an attempt may create a marker file at path.
func (s *scratch) watch(path string) error {
	c := chore{Path: attempt.Path(path)}
	if info, err := os.Stat(filepath.Dir(path)); err == nil {
		c.DirTime = info.ModTime()
	}
	return s.note(c)
}

// undoCreation follows an attempt that did create its marker.
func (s *scratch) undoCreation(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c, ok := s.chores[path]; ok {
		_ = c.do()
		c.restoreDirTime()
	}
}

// dieTidily clears up before sbx dies of a signal, so that its caller finds
// nothing left. The janitor catches what is made in the meantime.
func (s *scratch) dieTidily() {
	sig, ok := (<-s.signals).(syscall.Signal)
	if !ok {
		return
	}
	s.mu.Lock() // for good: the rest of the program must not report on half a run
	for _, c := range s.chores {
		_ = c.do()
	}
	signal.Reset(sig)
	_ = syscall.Kill(os.Getpid(), sig)
}

func (s *scratch) close() error {
	signal.Stop(s.signals)
	close(s.signals)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := errors.Join(s.lifeline.Close(), s.janitor.Wait()); err != nil {
		return fmt.Errorf("cannot clear up %s: %w", s.dir, err)
	}
	return nil
}

func (s *scratch) path(parts ...string) string {
	return filepath.Join(append([]string{s.dir}, parts...)...)
}

// plant makes a canary file, and the directories above it.
func plant(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte("canary\n"), 0o600)
}
