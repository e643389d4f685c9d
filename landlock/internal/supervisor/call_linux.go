package supervisor

import (
	"bytes"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// call is one receiver's state: the call in hand, and buffers that it reuses.
type call struct {
	*Supervisor
	notification

	// opened are closed once the call has been answered.
	opened []int
	buffer [unix.PathMax]byte

	// ownContext: this thread has its own working directory and umask.
	ownContext  bool
	threadUmask int
	last        caller
	fresh       freshFile
	pace        pace
	// polling: this receiver follows its pace, and the listener is set up for that.
	polling bool
}

// outcome is the answer to a call.
type outcome struct {
	value  int
	errno  unix.Errno
	passed bool
	sent   bool // already answered
}

// pass lets the kernel run the call itself. See the package comment for when that is safe.
var pass = outcome{passed: true}

func fail(errno unix.Errno) outcome { return outcome{errno: errno} }

// result is the outcome of a call that was performed, or failed on the way.
func result(err error) outcome { return outcome{errno: sys.Errno(err)} }

func (c *call) arg(i int) uint64 { return c.rawArgs[i] }

// intArg reads an argument as the kernel reads an int.
func (c *call) intArg(i int) int { return int(int32(c.rawArgs[i])) }

func (c *call) reply(o outcome) {
	if o.sent {
		return
	}
	response := struct {
		id    uint64
		value int64
		error int32
		flags uint32
	}{id: c.id, value: int64(o.value), error: -int32(o.errno)}
	if o.passed {
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // fails only if the caller was killed
}

// install gives the caller a copy of fd and returns the caller's number for it.
func (c *call) install(fd int, closeOnExec bool, flags uint32) (int, error) {
	request := struct {
		id                              uint64
		flags, source, target, newFlags uint32
	}{id: c.id, flags: flags, source: uint32(fd)}
	if closeOnExec {
		request.newFlags = unix.O_CLOEXEC
	}
	number, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&request)))
	return int(number), sys.Check(0, 0, errno)
}

// returnFD answers the call with a copy of fd. The supervisor's own descriptors
// are closed first, so that the caller's close is the last one.
func (c *call) returnFD(fd int, closeOnExec bool) outcome {
	number, err := c.install(fd, closeOnExec, 0)
	if err != nil {
		return result(err)
	}
	c.release()
	return outcome{value: number}
}

// sendFD is returnFD in one step instead of two. The caller may have closed its
// copy before the supervisor has closed fd.
func (c *call) sendFD(fd int, closeOnExec bool) outcome {
	number, err := c.install(fd, closeOnExec, unix.SECCOMP_ADDFD_FLAG_SEND)
	if err != nil {
		return result(err)
	}
	c.pace.handOvers++
	return outcome{value: number, sent: true}
}

// waiting reports whether the caller still waits for this call.
func (c *call) waiting() bool {
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == nil
}

// hold keeps a descriptor that was just opened until the call is answered.
func (c *call) hold(fd int, err error) (int, error) {
	if err == nil {
		c.opened = append(c.opened, fd)
	}
	return fd, err
}

func (c *call) release() {
	sys.Close(c.opened...)
	c.opened = c.opened[:0]
}

// transfer copies between buf and the caller's memory.
func (c *call) transfer(address uint64, buf []byte, write bool) error {
	if len(buf) == 0 {
		return nil
	}
	local := []unix.Iovec{{Base: &buf[0], Len: uint64(len(buf))}}
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: len(buf)}}
	direct, viaProc, mode := unix.ProcessVMReadv, unix.Pread, unix.O_RDONLY
	if write {
		direct, viaProc, mode = unix.ProcessVMWritev, unix.Pwrite, unix.O_WRONLY
	}
	n, err := direct(int(c.tid), local, remote, 0)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) { // refused by some container filters
		memory, openErr := c.hold(unix.Open(c.proc("mem"), mode|unix.O_CLOEXEC, 0))
		if openErr != nil {
			return unix.EPERM
		}
		n, err = viaProc(memory, buf, int64(address))
	}
	if err != nil || n < len(buf) {
		return unix.EFAULT
	}
	return nil
}

func (c *call) read(address uint64, buf []byte) error { return c.transfer(address, buf, false) }

func (c *call) write(address uint64, buf []byte) error {
	if !c.waiting() { // else the number may be another process's by now
		return unix.ESRCH
	}
	return c.transfer(address, buf, true)
}

// bytesOf returns the memory of a value without pointers, to read a C struct into.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// readString copies a path from the caller. It reads in pieces that cross no
// page, since the next page may not be mapped.
func (c *call) readString(address uint64) (string, error) {
	const page = 4096
	for have, size := 0, 256; have < len(c.buffer); size = page {
		size = min(size, page-int((address+uint64(have))%page), len(c.buffer)-have)
		piece := c.buffer[have : have+size]
		if err := c.read(address+uint64(have), piece); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(piece, 0); end >= 0 {
			return string(c.buffer[:have+end]), nil
		}
		have += size
	}
	return "", unix.ENAMETOOLONG
}

// readExtensible reads a struct that newer kernels may lengthen, as the kernel does.
func (c *call) readExtensible(address, size uint64, into []byte) error {
	if size < uint64(len(into)) {
		return unix.EINVAL
	}
	if size > uint64(len(c.buffer)) {
		return unix.E2BIG
	}
	whole := c.buffer[:size]
	if err := c.read(address, whole); err != nil {
		return err
	}
	if len(bytes.Trim(whole[copy(into, whole):], "\x00")) > 0 {
		return unix.E2BIG
	}
	return nil
}
