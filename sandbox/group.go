package sandbox

import "github.com/sbx-run/sbx/profile"

// SharedGroup opens sandboxes that belong together. Each enforces its own profile, as
// one opened alone would, with two differences:
//
//   - Their commands reach one another's servers and, on Linux, can signal one
//     another. So the caller must not put a profile in a group whose earlier
//     ones grant something that this one withholds.
//   - A command that exits leaves its other processes running: see [Event.Lingers].
//
// Every sandbox of a group needs [Options.SharedTemp], and is detached.
type SharedGroup interface {
	Open(*profile.Profile, Options) (Sandbox, error)
	// Services are the listeners that all the sandboxes use, since only one can
	// have the address. They are in no [Sandbox.Services], and outlive the
	// sandbox that first needed them. The list only grows.
	Services() []ServiceListener
	// Processes lists the commands' living processes, by their numbers on the host.
	Processes() []int
	// Broken reports that the group has ended by itself, and can open nothing more.
	Broken() bool
	// Close returns once every process has been killed. Each Sandbox must still be closed.
	Close()
}
