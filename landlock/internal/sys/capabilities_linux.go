package sys

import "golang.org/x/sys/unix"

// Capabilities returns capset's arguments.
func Capabilities(held, inheritable uint32) (*unix.CapUserHeader, *[2]unix.CapUserData) {
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3},
		&[2]unix.CapUserData{{Effective: held, Permitted: held, Inheritable: inheritable}}
}

// SetCapabilities leaves the calling thread, which must be locked, only the given ones.
func SetCapabilities(held uint32) error {
	header, data := Capabilities(held, 0)
	return unix.Capset(header, &data[0])
}
