package sandbox

import "net"

// Steerable is implemented by a Sandbox that can lead a program which ignores the proxy
// variables to the proxy all the same. It answers the program's look-ups itself, with
// addresses at which it gets the connections.
type Steerable interface {
	// Steer is called once, before Start.
	Steer(Gateway)
}

// Gateway is the proxy's side of that. The command chose each name.
type Gateway interface {
	// OpenPorts is as [profile.Profile.OpenPorts], under the policy in force.
	OpenPorts(name string) []uint16
	// RefuseLookup reports the denial of a name that has no open port.
	RefuseLookup(name string)
	// Admits reports whether a connection is allowed, and if not, its denial.
	Admits(name string, port uint16) bool
	// Forward takes a listener over, and treats each of its connections as a request
	// for a tunnel, which it judges anew. It returns at once.
	Forward(listener net.Listener, name string, port uint16)
}
