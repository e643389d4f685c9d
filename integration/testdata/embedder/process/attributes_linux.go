package process

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

func attributes() string {
	var subreaper int32
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0)
	dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
	return fmt.Sprint("subreaper ", subreaper, errno, ", dumpable ", dumpable)
}
