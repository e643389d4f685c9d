//go:build !darwin

package seatbelt

import (
	"errors"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

var errNotMacOS = errors.New("the Seatbelt backend runs only on macOS")

// Init does nothing: this system has no Seatbelt.
func Init() {}

// Open fails: this system has no Seatbelt.
func Open(*profile.Profile, sandbox.Options) (sandbox.Sandbox, error) { return nil, errNotMacOS }

// Describe fails: this system has no Seatbelt.
func Describe() (sandbox.Description, error) {
	return sandbox.Description{Backend: "seatbelt"}, errNotMacOS
}

// Inside reports false: this system has no Seatbelt.
func Inside() bool { return false }
