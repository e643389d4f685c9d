// Package stage is the second process of a run. It is PID 1 of the enclosure
// or, without one, a subreaper. It applies the plan, starts the command,
// supervises it, and ends everything when the command or sbx does.
package stage

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/birth"
	"github.com/sbx-run/sbx/landlock/internal/enclosure"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Main returns at once, unless this process is a stage.
func Main() {
	if len(os.Args) > 2 && os.Args[0] == birth.Name {
		runtime.LockOSThread()
		syscall.Exit(serve(os.Args[1], os.Args[2], os.Args[len(os.Args)-1]))
	}
	inheritedIgnored = readIgnoredSignals()
	initialised = true
}

var initialised bool

// Ready fails if executing this program again would run its main, and not a stage.
func Ready() error {
	if !initialised {
		return errors.New("this program cannot start a sandbox: call sbx.Init or landlock.Init first in main")
	}
	return nil
}

// stage is the state of the second process. Its methods run on the main
// thread, which init has locked, unless they say otherwise.
type stage struct {
	conn *wire.Conn
	wire.Resume
}

func serve(modeDigit, channel, state string) (status int) {
	fd, err := strconv.Atoi(channel)
	if err != nil || len(modeDigit) != 1 {
		return 125
	}
	mode := Mode(modeDigit[0] - '0')
	s := &stage{conn: &wire.Conn{FD: fd}}
	ignoreSignals()
	if mode == resumed {
		err = s.resume(state)
	} else {
		err = s.setUp(mode)
	}
	var end *wire.Status
	if err == nil {
		end, err = s.run()
	}
	s.cleanUp()
	// With sbx gone there is nobody to tell.
	switch {
	case err == nil:
		_ = s.conn.Send(end)
	case !errors.Is(err, io.EOF):
		_ = s.conn.Send(&wire.Failed{Reason: err.Error()})
	}
	return 0
}

// ignoreSignals keeps the stage alive through anything but SIGKILL. Left to the
// Go runtime, these would end it, even as PID 1.
func ignoreSignals() {
	for _, sig := range []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT, unix.SIGPIPE,
		unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU,
	} {
		sys.SignalAction(sig, &sys.Sigaction{Handler: sys.HandlerIgnore})
	}
}

// setUp takes the stage from its start to the point where the command can be forked.
func (s *stage) setUp(mode Mode) error {
	var enclosed *enclosure.Enclosure
	if mode != Bare {
		var err error
		if enclosed, err = s.prepare(mode); err != nil {
			return err
		}
	}
	if err := confineEarly(); err != nil {
		return err
	}
	if enclosed != nil {
		enclosed.Anticipate()
	}
	rulesets, err := s.awaitPlan()
	if err != nil {
		return err
	}
	built := &enclosure.Built{}
	if s.Plan.Enclosed {
		if built, err = enclosed.Build(&s.Plan.Enclosure, s.Plan.Capabilities != 0); err != nil {
			return err
		}
		if err := s.conn.Send(&wire.Masks{}, built.Masks...); err != nil {
			return err
		}
	}
	if s.Plan.OwnTemp != "" {
		if err := unix.Mkdir(s.Plan.OwnTemp, 0o700); err != nil {
			err = sys.Wrap("creating the temp directory "+s.Plan.OwnTemp, err)
			s.Plan.OwnTemp = "" // not ours to remove
			return err
		}
	}
	if err := errors.Join(s.boundCapabilities(), rulesets.Grant(s.Plan.StageGrants)); err != nil {
		return err
	}
	if err := s.awaitStart(built.Reopened, rulesets); err != nil {
		return err
	}
	return s.confineSelf(rulesets.Supervisor)
}

func (s *stage) prepare(mode Mode) (*enclosure.Enclosure, error) {
	enclosed, err := enclosure.Prepare()
	if err != nil {
		return nil, err
	}
	var fds []int
	if mode == Enclosed {
		listener, err := enclosure.OpenNetwork()
		if err != nil {
			return nil, err
		}
		defer sys.Close(listener)
		fds = append(fds, listener)
	}
	return enclosed, s.conn.Send(&wire.Prepared{}, fds...)
}

// awaitPlan receives the plan and the rulesets, which sbx is still filling.
func (s *stage) awaitPlan() (ruleset.Pair, error) {
	setup, fds, err := receive[*wire.Setup](s.conn)
	if err != nil {
		return ruleset.Pair{}, err
	}
	if len(fds) == 0 || setup.Plan.Supervised != (len(fds) == 2) {
		return ruleset.Pair{}, errLostDescriptors()
	}
	s.Plan, s.Ruleset = setup.Plan, fds[0]
	return ruleset.Pair{Command: fds[0], Supervisor: append(fds, -1)[1], ABI: s.Plan.LandlockABI}, nil
}

// awaitStart receives the command, which means that sbx has added its rules.
func (s *stage) awaitStart(reopened map[int]enclosure.Reopened, rulesets ruleset.Pair) error {
	start, fds, err := receive[*wire.Start](s.conn)
	if err != nil {
		return err
	}
	s.Command, s.Cgroup = start.Command, -1
	if s.Command.HasCgroup && len(fds) > 0 {
		s.Cgroup, fds = fds[0], fds[1:]
	}
	if len(fds) != len(s.Command.KeepFDs) || s.Command.HasCgroup && s.Cgroup < 0 {
		return errLostDescriptors()
	}
	return s.adoptFiles(fds, reopened, rulesets)
}

func errLostDescriptors() error { return sys.Wrap("receiving descriptors", unix.EMFILE) }

// receive waits for a message of one type, and serves requests for sockets meanwhile.
func receive[M wire.Message](conn *wire.Conn) (wanted M, fds []int, err error) {
	for {
		message, fds, err := conn.Receive()
		if err != nil {
			return wanted, nil, err
		}
		if request, ok := message.(*wire.OpenSocket); ok {
			openSocket(conn, request.Family)
			continue
		}
		wanted, ok := message.(M)
		if !ok {
			err = errors.New("unexpected message from sbx")
		}
		return wanted, fds, err
	}
}

func openSocket(conn *wire.Conn, family int) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		_ = conn.Send(&wire.Socket{Errno: sys.Errno(err)})
		return
	}
	_ = conn.Send(&wire.Socket{}, fd) // a dead sbx shows at the next receive
	sys.Close(fd)
}

// cleanUp runs before the last message, since sbx exits on that and whoever
// waits for sbx expects its temp directory gone and its pipes closed.
func (s *stage) cleanUp() {
	if s.Plan.OwnTemp != "" {
		_ = sys.RemoveAll(unix.AT_FDCWD, s.Plan.OwnTemp) // sbx tries again, and can say why it fails
	}
	s.releaseFiles()
}
