package spawn

import (
	"syscall"
	"unsafe"
)

// Clone is Fork: only on amd64 can a child share this process's memory.
//
//go:nosplit
//go:norace
func (t *Thread) Clone(flags uintptr, body Body, argument unsafe.Pointer) (uintptr, syscall.Errno) {
	return t.Fork(flags, body, argument)
}
