package run

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/tempdir"
)

// sessionLifetime is how long a session's temp directory is kept unused.
const sessionLifetime = 7 * 24 * time.Hour

// sessionTemp is the temp directory that the runs of one session share.
type sessionTemp struct {
	path string
	// inUse holds a shared lock, which keeps other runs from pruning it.
	inUse *os.File
}

// sessionsRoot avoids the TMPDIR of macOS, whose length leaves no room in a socket's path.
func sessionsRoot() string {
	if runtime.GOOS == "darwin" {
		return "/private/tmp"
	}
	return os.TempDir()
}

// AgentSession returns the Request.Session of an agent's calls in one workspace.
// With SBX_SESSION the user has chosen which runs belong together.
func AgentSession(id, workspace string) string {
	if id == "" || id == os.Getenv("SBX_SESSION") {
		return id
	}
	return id + "\x00" + workspace
}

// AgentTemp returns where on the host those calls have their temp directory. It
// makes the directory if there is none yet.
func AgentTemp(id, workspace string) (string, error) {
	temp, err := openSessionTemp(sessionsRoot(), AgentSession(id, workspace))
	if err != nil {
		return "", err
	}
	temp.close()
	return temp.path, nil
}

// openSessionTemp finds or makes the session's directory below the host's temp
// directory. Its name is a hash, so any id is safe and short enough for sockets.
func openSessionTemp(hostTemp, id string) (*sessionTemp, error) {
	hostTemp, err := filepath.EvalSymlinks(hostTemp)
	if err != nil {
		return nil, fmt.Errorf("SBX_SESSION: %w; set TMPDIR to a directory that exists", err)
	}
	parent := filepath.Join(hostTemp, fmt.Sprint("sbx-sessions-", os.Geteuid()))
	if _, err := ensureOwnDir(parent, 0o077); err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(id))
	path := filepath.Join(parent, fmt.Sprintf("%x", sum[:8]))
	// A command may have opened up the mode, which the parent makes harmless.
	created, err := ensureOwnDir(path, 0)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	if err := refresh(path, now); err != nil {
		return nil, fmt.Errorf("SBX_SESSION: %w", err)
	}
	dir, err := lockDir(path, unix.LOCK_SH)
	if err != nil && !errors.Is(err, unix.EWOULDBLOCK) { // a command may hold a lock of its own
		return nil, fmt.Errorf("SBX_SESSION: %w", err)
	}
	if created {
		pruneSessions(parent, now)
	}
	return &sessionTemp{path: path, inUse: dir}, nil
}

// refresh makes a session's directory private again, and marks it as used. It
// follows no link out of the parent, in case a running command has planted one.
func refresh(path string, now time.Time) error {
	parent, err := safefile.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return errors.Join(parent.Chmod(filepath.Base(path), 0o700), parent.Chtimes(filepath.Base(path), now, now))
}

func (s *sessionTemp) close() { _ = s.inUse.Close() }

// ensureOwnDir makes path, or checks that what is there was not planted.
func ensureOwnDir(path string, forbidden fs.FileMode) (created bool, err error) {
	if err := os.Mkdir(path, 0o700); err == nil {
		return true, nil
	} else if !errors.Is(err, fs.ErrExist) {
		return false, fmt.Errorf("SBX_SESSION: %w; set TMPDIR to a writable directory", err)
	}
	info, err := os.Lstat(path)
	if err != nil {
		return false, fmt.Errorf("SBX_SESSION: %w", err)
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&forbidden != 0 {
		return false, fmt.Errorf("SBX_SESSION: %s is not a private directory of this user; remove it, or set TMPDIR to another directory", path)
	}
	return false, nil
}

func lockDir(path string, kind int) (*os.File, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), kind|unix.LOCK_NB); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// pruneSessions removes the directories that no run has used for a long time.
// What it cannot remove is tried again when the next session starts.
func pruneSessions(parent string, now time.Time) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || now.Sub(info.ModTime()) < sessionLifetime {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		if dir, err := lockDir(path, unix.LOCK_EX); err == nil {
			_ = tempdir.Remove(path)
			_ = dir.Close()
		}
	}
}
