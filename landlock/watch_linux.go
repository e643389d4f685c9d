package landlock

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	// watchDelay spares the shortest commands the cost of watching.
	watchDelay = 5 * time.Millisecond
	// watchInterval is for changes that no notification reports.
	watchInterval = 250 * time.Millisecond
	// promptRounds is how many changes in a row are acted on at once.
	promptRounds = 16
	// maxNotifying bounds the descriptors that notifications take.
	maxNotifying = 256
)

// masks are the directory and the file that hide denied paths in the enclosure.
type masks struct {
	renewing sync.Mutex
	maskFDs  []int
}

func (m *masks) setMasks(fds []int) {
	m.renewing.Lock()
	defer m.renewing.Unlock()
	sys.Close(m.maskFDs...)
	m.maskFDs = fds
}

// watch renews mounts until the run is over. When a file is replaced from
// outside, as editors and git do on saving, the kernel detaches the mount on it;
// and a denied path that appears during the run never had one.
func (s *session) watch() {
	watched := s.planned.Watched
	if len(watched) == 0 {
		return
	}
	var delay time.Duration
	if !slices.ContainsFunc(watched, func(w planner.Watch) bool { return w.Urgent }) {
		delay = watchDelay
	}
	select {
	case <-s.over:
		return
	case <-time.After(delay):
	}
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, unix.SIGIO)
	notifying := map[string]int{}
	defer func() {
		for _, fd := range notifying {
			sys.Close(fd)
		}
		go signal.Stop(changed) // slow, and nobody need wait for it
	}()
	for rounds := 0; ; rounds++ {
		began := time.Now()
		for _, w := range watched {
			notifyOnChange(notifying, w.Path)
		}
		s.renewAll()
		// A command that keeps changing a watched directory gets only a small share of the CPU spent on it.
		var pause time.Duration
		if rounds >= promptRounds {
			pause = min(20*time.Since(began), watchInterval)
		}
		select {
		case <-s.over:
			return
		case <-time.After(pause):
		}
		select {
		case <-s.over:
			return
		case <-changed:
		case <-time.After(watchInterval):
			rounds = 0
		}
	}
}

func (s *session) renewAll() {
	s.renewing.Lock()
	defer s.renewing.Unlock()
	for _, w := range s.planned.Watched {
		s.renew(w, s.maskFDs)
	}
}

// notifyOnChange asks for SIGIO when a name appears in a path's directory. Unlike
// inotify this has no limit per user, and closing it does not stall the exit.
func notifyOnChange(notifying map[string]int, path string) {
	const created, renamed, repeatedly = 0x4, 0x10, 0x80000000
	dir := access.Parent(path)
	if _, done := notifying[dir]; done || len(notifying) >= maxNotifying {
		return
	}
	if fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		notifying[dir] = fd
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_NOTIFY, created|renamed|repeatedly) // the interval still applies
	}
}

func (s *session) renew(w planner.Watch, masks []int) {
	var stat unix.Statx_t
	inside := sys.ProcPath(s.stage.PID, "root") + w.Path
	if unix.Statx(unix.AT_FDCWD, inside, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &stat) != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return
	}
	mask := -1
	if w.Hide && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		mask = masks[0]
	} else if w.Hide {
		mask = masks[1]
	}
	err := mountInside(s.stage.PID, w, mask, masks[0])
	// The path may be gone again, or now lead through a link to something that has no rule.
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ELOOP) && !s.isOver() {
		s.notify(fmt.Sprintf("ended the command: %s changed outside the sandbox and could not be protected again: %v", w.Path, err))
		_ = s.stage.Conn.Send(&wire.Signal{Number: unix.SIGKILL, Everyone: true}) // fails only if the stage is gone, and the command with it
	}
}

func (s *session) isOver() bool {
	select {
	case <-s.over:
		return true
	case <-time.After(watchInterval): // the stage may be on its way out
		return false
	}
}
