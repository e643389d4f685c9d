package stage

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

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

type spawned struct {
	stage *Stage
	err   error
}

// earlyEnclosed and earlyBare are stages that were spawned before anybody asked.
// The second is spawned only if the first could not be.
var earlyEnclosed, earlyBare atomic.Pointer[chan spawned]

// spawnEarly overlaps the stage's start, and the kernel's slow making of a
// network namespace, with sbx's own start.
func spawnEarly() {
	enclosed, bare := make(chan spawned, 1), make(chan spawned, 1)
	earlyEnclosed.Store(&enclosed)
	go func() {
		stage, err := start(Enclosed)
		if err != nil {
			earlyBare.Store(&bare)
		}
		enclosed <- spawned{stage, err}
		if err != nil {
			stage, err = start(Bare)
			bare <- spawned{stage, err}
		}
	}()
}

// Spawn starts a second stage. It runs until its connection is closed or its
// command ends, and the caller reaps it.
func Spawn(mode Mode) (*Stage, error) {
	early := &earlyEnclosed
	if mode == Bare {
		early = &earlyBare
	}
	if result := early.Swap(nil); result != nil {
		ready := <-*result
		if mode != HostNetwork {
			return ready.stage, ready.err
		}
		if ready.err == nil {
			ready.stage.Abandon()
		}
	}
	stage, err := start(mode)
	// A host may refuse only network namespaces.
	if err == nil {
		if result := earlyBare.Swap(nil); result != nil {
			if ready := <-*result; ready.err == nil {
				ready.stage.Abandon()
			}
		}
	}
	return stage, err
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

func start(mode Mode) (*Stage, error) {
	child, err := birth.Fork(mode)
	if err != nil {
		return nil, err
	}
	stage := &Stage{PID: child.PID, Conn: &wire.Conn{FD: child.Channel}}
	if mode != Bare {
		err = mapIDs(child.PID)
	}
	if err = cmp.Or(child.Wait(), err); err != nil {
		stage.Abandon()
		return nil, err
	}
	return stage, nil
}
