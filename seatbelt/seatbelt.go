// Package seatbelt confines a command on macOS. It compiles a profile to a
// deny-by-default Seatbelt profile and runs the command under
// /usr/bin/sandbox-exec.
//
// Compile works on every system; Open, Describe and Inside only on macOS.
// A program that calls Open or Describe should call Init first in main.
// docs/macos.md says what has been tested, and where macOS differs from Linux.
package seatbelt

import (
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
)

// Compile returns the Seatbelt profile for p, as text for people to read. The
// values that differ from run to run are examples, and the parameters that
// sandbox-exec would be given are listed in closing comments.
func Compile(p *profile.Profile) (string, error) {
	program, err := sbpl.Compile(p, sbpl.Run{TempDir: "/private/tmp/sbx-example", ProxyPort: 49152, Tag: "sbx-example"})
	if err != nil {
		return "", err
	}
	return program.Listing(), nil
}
