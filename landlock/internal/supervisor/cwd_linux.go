package supervisor

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// workingDir spares a process that creates file after file the look in /proc for
// where it is, which is a tenth of each call. No verdict rests on it being right:
// the path that is judged is the path that is opened.
//
// It holds until anybody changes directory, or moves or removes one. Such a call
// takes effect some time after it passes, so it is kept only for a process with
// no other thread that could be in the middle of one.
type workingDir struct {
	tid uint32
	// moves is Supervisor.moves when the streak began.
	moves uint64
	// streak counts the caller's calls since then.
	streak int
	path   string
	read   time.Duration
}

// worthRemembering is the streak that pays for counting the caller's threads.
const worthRemembering = 32

// directoryOf returns the path of one of the caller's directories, unless it has been removed.
func (c *call) directoryOf(dirfd int) (string, bool) {
	if dirfd != unix.AT_FDCWD {
		return c.readDirectory(dirfd)
	}
	w, moves, now := &c.cwd, c.moves.Load(), time.Since(started)
	if w.tid != c.tid || w.moves != moves || w.path != "" && now > w.read+callerLifetime {
		*w = workingDir{tid: c.tid, moves: moves}
	}
	if w.path != "" {
		return w.path, true
	}
	w.streak++
	remember := w.streak == worthRemembering && c.hasOneThread()
	path, ok := c.readDirectory(dirfd)
	if remember {
		w.path, w.read = path, now
	}
	return path, ok
}

func (c *call) readDirectory(dirfd int) (string, bool) {
	var size int
	err := c.inProc(func(dir int) (err error) {
		size, err = unix.Readlinkat(dir, procLink(dirfd), c.buffer[:])
		return err
	})
	if err != nil || bytes.HasSuffix(c.buffer[:size], []byte(deletedSuffix)) {
		return "", false
	}
	return string(c.buffer[:size]), true
}

func (c *call) hasOneThread() bool {
	status, _ := sys.ReadFile(c.proc("status")) // a process that is gone has none
	threads, _ := sys.Field(status, "Threads", 10)
	return threads == 1
}

// changeDirectory handles chdir and fchdir.
func (c *call) changeDirectory() outcome {
	c.moves.Add(1)
	if c.number == unix.SYS_CHDIR && c.Explain && c.Enclosed {
		return c.observeLookup(unix.AT_FDCWD, c.arg(0))
	}
	return pass
}
