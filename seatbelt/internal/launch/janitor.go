package launch

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/tempdir"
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

// removeTemp removes nothing but a private temp directory. The profile pins that,
// so it is still the directory that sbx made.
func removeTemp(dir string) error {
	if !filepath.IsAbs(dir) || !strings.HasPrefix(filepath.Base(dir), tempPrefix) {
		return nil
	}
	return tempdir.Remove(dir)
}
