package run

import (
	"errors"

	"github.com/sbx-run/sbx/internal/sandbox"
	"github.com/sbx-run/sbx/profile"
)

var errNoBackend = errors.New("this build has no sandbox for this system")

func openSandbox(*profile.Profile, sandbox.Options) (sandbox.Sandbox, error) {
	return nil, errNoBackend
}

// Describe says what this host guarantees. With an error, it says as much as is known.
func Describe() (sandbox.Description, error) { return sandbox.Description{}, errNoBackend }

// Inside reports whether this process runs in an sbx sandbox.
func Inside() bool { return false }
