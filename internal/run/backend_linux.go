package run

import (
	"github.com/sbx-run/sbx/landlock"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

func initBackend() { landlock.Init() }

func openSandbox(p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	return landlock.Open(p, options)
}

func newGroup() sandbox.SharedGroup { return landlock.NewGroup() }

// Describe says what this host guarantees. With an error, it says as much as is known.
func Describe() (sandbox.Description, error) { return landlock.Describe() }

// Inside reports whether this process runs in an sbx sandbox.
func Inside() bool { return landlock.Inside() }
