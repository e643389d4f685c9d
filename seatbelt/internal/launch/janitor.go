package launch

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/tempdir"
)

const tempPrefix = "sbx-"

// janitor is sbx's side of the helper that cleans up outside the sandbox.
type janitor struct {
	cmd  *exec.Cmd
	temp string
	// lifeline is held by sbx and the warden. The janitor acts when both have
	// closed it, which is after the last write to the temp directory.
	lifeline *os.File
}

// startJanitor starts a janitor for temp, which is "" if there is none to remove.
func startJanitor(self, temp string) (*janitor, error) {
	theirs, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := outsideCommand(0, self, janitorArg, temp)
	cmd.Stdin = theirs
	if err := cmd.Start(); err != nil {
		_ = lifeline.Close()
		return nil, fmt.Errorf("cannot start %s to clean up after the run: %w", self, err)
	}
	return &janitor{cmd: cmd, temp: temp, lifeline: lifeline}, nil
}

// outsideCommand prepares a program that runs outside the sandbox, with an empty
// environment, in the given process group or, for 0, a new one.
func outsideCommand(group int, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	return cmd
}

// finish waits for the clean-up, and repeats it in case the janitor was killed.
func (j *janitor) finish() (notices []string) {
	_ = j.lifeline.Close()
	_ = j.cmd.Wait()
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

// removeTemp removes nothing but a private temp directory. The profile keeps the
// command from renaming that, so it is still the directory that sbx made.
func removeTemp(dir string) error {
	if !filepath.IsAbs(dir) || !strings.HasPrefix(filepath.Base(dir), tempPrefix) {
		return nil
	}
	return tempdir.Remove(dir)
}
