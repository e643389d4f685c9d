package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/profile"
)

const (
	// maxFileSize is where the log is rotated. It becomes the older file, whose
	// records go to the archive.
	maxFileSize = 8 << 20
	// lockPatience bounds the wait for another writer, which may be stopped.
	lockPatience = time.Second
)

// Path returns the name of the current log file.
func Path(dirs profile.Dirs) string { return filepath.Join(dirs.State, "audit.jsonl") }

func olderPath(dirs profile.Dirs) string { return filepath.Join(dirs.State, "audit.1.jsonl") }

// Append redacts records and adds them to the log in one write. An ordinary
// run ignores its error: a full disk must not stop all work.
func Append(dirs profile.Dirs, records ...Record) error { return Author{}.Append(dirs, records...) }

// Append is like the function [Append], for this author.
func (a Author) Append(dirs profile.Dirs, records ...Record) error {
	if !filepath.IsAbs(dirs.State) {
		return errors.New("cannot write the audit log: there is no state directory")
	}
	lines, err := a.encode(records)
	if err == nil {
		err = appendLines(dirs, lines, maxFileSize)
	}
	if err != nil {
		return fmt.Errorf("cannot write the audit log: %w", err)
	}
	return nil
}

// appendLines works on a bare descriptor: an os.File would nearly double the
// system calls, by offering the file to the runtime's poller.
func appendLines(dirs profile.Dirs, lines []byte, limit int64) error {
	for {
		fd, err := openLog(dirs)
		if err != nil {
			return err
		}
		written, err := writeOrRotate(dirs, fd, lines, limit)
		if err = errors.Join(err, syscall.Close(fd)); err != nil {
			return &fs.PathError{Op: "write", Path: Path(dirs), Err: err}
		}
		if written {
			return nil
		}
	}
}

func openLog(dirs profile.Dirs) (int, error) {
	const flags = syscall.O_RDWR | syscall.O_APPEND | syscall.O_CREAT | syscall.O_NOFOLLOW | syscall.O_CLOEXEC
	for madeDir := false; ; {
		switch fd, err := syscall.Open(Path(dirs), flags, 0o600); {
		case err == nil:
			return fd, nil
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.ENOENT) && !madeDir:
			if err := os.MkdirAll(dirs.State, 0o700); err != nil {
				return -1, err
			}
			madeDir = true
		default:
			return -1, &fs.PathError{Op: "open", Path: Path(dirs), Err: err}
		}
	}
}

// writeOrRotate writes lines, unless the file is full: then the caller opens the next.
func writeOrRotate(dirs profile.Dirs, fd int, lines []byte, limit int64) (written bool, err error) {
	locked := lock(fd, syscall.LOCK_EX)
	var opened syscall.Stat_t
	if err := syscall.Fstat(fd, &opened); err != nil {
		return false, err
	}
	if opened.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return false, errors.New("not a regular file")
	}
	if opened.Size >= limit && locked {
		// Another writer may have rotated the file while this one waited.
		if !isCurrent(dirs, fd) {
			return false, nil
		}
		// If the archive cannot be written, the file grows and nothing is lost.
		if archiveOlder(dirs, int(min(limit, maxArchiveSize))) == nil {
			return false, os.Rename(Path(dirs), olderPath(dirs))
		}
	}
	// A write that a full disk cut short must not swallow the next record.
	var last [1]byte
	if n, _ := syscall.Pread(fd, last[:], max(opened.Size-1, 0)); n == 1 && last[0] != '\n' {
		lines = append([]byte{'\n'}, lines...)
	}
	return true, writeAll(fd, lines)
}

func writeAll(fd int, content []byte) error {
	for len(content) > 0 {
		n, err := syscall.Write(fd, content)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return err
		}
		content = content[max(n, 0):]
	}
	return nil
}

// isCurrent reports whether fd is still the file that [Path] names.
func isCurrent(dirs profile.Dirs, fd int) bool {
	var opened, named syscall.Stat_t
	return syscall.Fstat(fd, &opened) == nil && syscall.Stat(Path(dirs), &named) == nil && named.Dev == opened.Dev && named.Ino == opened.Ino
}

// lock keeps others from rotating the log, and returns false if it gave up waiting
// for them. Without the lock, O_APPEND still keeps records whole.
func lock(fd, how int) bool {
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if err := syscall.Flock(fd, how|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return true
		}
	}
	return false
}
