package seatbelt

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
	"github.com/sbx-run/sbx/seatbelt/internal/launch"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
)

// Init belongs first in main. A sandbox needs helper processes, which are this same
// program started again: none of those gets past Init, and in any other process it
// returns at once.
func Init() { launch.RunHelper(os.Args) }

// A program from before Init existed must work too.
func init() { Init() }

// Open prepares a sandbox for one command.
func Open(p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	host, err := thisHost()
	if err != nil {
		return nil, err
	}
	return host.Open(p, options)
}

// NewGroup returns an empty group.
func NewGroup() sandbox.SharedGroup { return launch.NewGroup(thisHost) }

// Describe says what this host guarantees, after running a command under the
// default profile. With an error, the description is filled as far as it is known.
func Describe() (sandbox.Description, error) {
	host, err := thisHost()
	if err != nil {
		return sandbox.Description{Backend: "seatbelt"}, err
	}
	return host.Describe()
}

// Inside reports whether this process runs under a profile that sbx made. It
// asks the kernel, so no variable or file can change the answer.
func Inside() bool {
	_, marker := os.Stat(sbpl.Marker)
	_, directory := os.Stat(path.Dir(sbpl.Marker))
	return errors.Is(marker, syscall.EPERM) && directory == nil
}

// thisHost names every program by its absolute path, since PATH may lead into
// the workspace. Temp directories go in /private/tmp because the per-user one
// would use up over half of the 104 bytes that a socket's path may have.
func thisHost() (launch.Host, error) {
	host := launch.Host{SandboxExec: "/usr/bin/sandbox-exec", Log: "/usr/bin/log", TempRoot: "/private/tmp"}
	self, err := os.Executable()
	if err == nil {
		host.Self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return host, fmt.Errorf("cannot find the sbx program: %w", err)
	}
	return host, nil
}
