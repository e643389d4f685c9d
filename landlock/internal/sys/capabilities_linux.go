package sys

import "golang.org/x/sys/unix"

// HeldCapabilities returns those of the first 32 capabilities that the calling thread may use.
func HeldCapabilities() uint32 {
	var data [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0]) // a failure counts as none
	return data[0].Permitted
}

// SetCapabilities leaves the calling thread, which must be locked, only the given ones.
func SetCapabilities(held uint32) error {
	data := [2]unix.CapUserData{{Effective: held, Permitted: held}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0])
}
