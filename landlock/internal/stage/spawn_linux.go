package stage

import (
	"cmp"
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/birth"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Mode says which namespaces a stage starts in.
type Mode = birth.Mode

// The modes.
const (
	Enclosed    = birth.Enclosed
	HostNetwork = birth.HostNetwork
	Bare        = birth.Bare
	// resumed is the mode of a stage that has executed itself again.
	resumed = Enclosed + 1
)

// Stage is the parent's handle on a second stage.
type Stage struct {
	PID  int
	Conn *wire.Conn

	reaped sync.Once
}

// birthing is a stage that has been forked, or the reason why not.
type birthing struct {
	child *birth.Child
	err   error
}

// Spawn starts a second stage. It runs until its connection is closed or its
// command ends, and the caller reaps it.
func Spawn(mode Mode) (*Stage, error) { return begin(mode).finish() }

func begin(mode Mode) *birthing {
	child, err := birth.Fork(mode)
	if err == nil && mode != Bare {
		if err = child.FailedYet(); err == nil {
			err = mapIDs(child.PID)
		}
	}
	return &birthing{child, err}
}

func (b *birthing) finish() (*Stage, error) {
	if b.child == nil {
		return nil, b.err
	}
	stage := &Stage{PID: b.child.PID, Conn: &wire.Conn{FD: b.child.Channel}}
	if err := cmp.Or(b.child.Wait(), b.err); err != nil {
		stage.Abandon()
		return nil, err
	}
	return stage, nil
}

// Abandon ends a stage that has started nothing, and reaps it in the background.
func (s *Stage) Abandon() {
	sys.Close(s.Conn.FD)
	go s.Reap()
}

// Reap waits until the stage is gone.
func (s *Stage) Reap() {
	s.reaped.Do(func() {
		for {
			if _, err := unix.Wait4(s.PID, nil, 0, nil); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	})
}
