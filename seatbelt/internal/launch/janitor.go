package launch

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

const tempPrefix = "sbx-"

// janitor is sbx's side of the helper that cleans up outside the sandbox.
type janitor struct {
	pid  int
	temp string
	// lifeline is held by sbx and the warden. The janitor acts when both have
	// closed it, which is after the last write to the temp directory.
	lifeline *os.File
}

// startJanitor starts a janitor for temp, which is "" if there is none to remove.
func startJanitor(self, temp string) (*janitor, error) {
	var links channels
	lifeline, theirs := links.addInput()
	pid, err := links.spawn([]string{self, janitorArg, temp}, []uintptr{theirs, closedFD, closedFD}, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot start %s to clean up after the run: %w", self, err)
	}
	return &janitor{pid: pid, temp: temp, lifeline: lifeline}, nil
}

// finish waits for the clean-up, and repeats it in case the janitor was killed.
func (j *janitor) finish() (notices []string) {
	_ = j.lifeline.Close()
	reap(j.pid)
	if err := removeTemp(j.temp); err != nil {
		return []string{"cannot remove the temp directory: " + err.Error()}
	}
	return nil
}

func runJanitor(temp string) int {
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = removeTemp(temp)
	if self := os.Getpid(); syscall.Getpgrp() == self {
		// The log stream is the only other member of the group.
		_ = syscall.Kill(-self, syscall.SIGTERM)
	}
	return 0
}

// removeTemp removes a private temp directory, whatever modes and flags the
// command left in it. It never follows a link out.
func removeTemp(dir string) error {
	if !filepath.IsAbs(dir) || !strings.HasPrefix(filepath.Base(dir), tempPrefix) || os.RemoveAll(dir) == nil {
		return nil
	}
	// The profile pins dir itself, so it is still the directory that sbx made.
	_ = os.Chmod(dir, 0o700)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			unlock(root, name, entry.IsDir())
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// unlock leaves a file's mode alone, as it may have a hard link in the workspace.
func unlock(root *os.Root, name string, isDir bool) {
	if file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		clearFlags(file)
		_ = file.Close()
	}
	if isDir {
		_ = root.Chmod(name, 0o700)
	}
}
