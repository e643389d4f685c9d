package run

import (
	"errors"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
	"github.com/sbx-run/sbx/seatbelt"
)

func initBackend() { seatbelt.Init() }

func openSandbox(p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	if p.NoNamespaces {
		return nil, errors.New("--no-namespaces is for Linux, and macOS has no namespaces; leave it out")
	}
	return seatbelt.Open(p, options)
}

func newGroup() sandbox.SharedGroup { return seatbelt.NewGroup() }

// Describe says what this host guarantees. With an error, it says as much as is known.
func Describe() (sandbox.Description, error) { return seatbelt.Describe() }

// Inside reports whether this process runs in an sbx sandbox.
func Inside() bool { return seatbelt.Inside() }
