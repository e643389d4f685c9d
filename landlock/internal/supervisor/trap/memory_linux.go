package trap

import (
	"bytes"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// BytesOf returns the memory of a value without pointers, to read a C struct into.
func BytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// Read fills buf from the caller's memory.
func (c *Call) Read(address uint64, buf []byte) error { return c.transfer(address, buf, false) }

// Write copies buf to the caller's memory.
func (c *Call) Write(address uint64, buf []byte) error {
	if err := c.Alive(); err != nil {
		return err
	}
	return c.transfer(address, buf, true)
}

func (c *Call) transfer(address uint64, buf []byte, write bool) error {
	if len(buf) == 0 {
		return nil
	}
	local := []unix.Iovec{{Base: &buf[0], Len: uint64(len(buf))}}
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: len(buf)}}
	direct, viaProc, mode := unix.ProcessVMReadv, unix.Pread, unix.O_RDONLY
	if write {
		direct, viaProc, mode = unix.ProcessVMWritev, unix.Pwrite, unix.O_WRONLY
	}
	n, err := direct(c.TID(), local, remote, 0)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) { // refused by some container filters
		memory, openErr := c.openProc("mem", mode)
		if openErr != nil {
			return unix.EPERM
		}
		defer c.Drop(memory)
		n, err = viaProc(memory, buf, int64(address))
	}
	if err != nil || n < len(buf) {
		return unix.EFAULT
	}
	return nil
}

// ReadString copies a path from the caller. It reads in pieces that cross no
// page, since the next page may not be mapped.
func (c *Call) ReadString(address uint64) (string, error) {
	const page = 4096
	for have, size := 0, 256; have < len(c.buffer); size = page {
		size = min(size, page-int((address+uint64(have))%page), len(c.buffer)-have)
		piece := c.buffer[have : have+size]
		if err := c.Read(address+uint64(have), piece); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(piece, 0); end >= 0 {
			return string(c.buffer[:have+end]), nil
		}
		have += size
	}
	return "", unix.ENAMETOOLONG
}

// ReadExtensible reads a struct that newer kernels may lengthen, as the kernel
// does: what follows the known part must be zero.
func (c *Call) ReadExtensible(address, size uint64, into []byte) error {
	if size < uint64(len(into)) {
		return unix.EINVAL
	}
	if size > uint64(len(c.buffer)) {
		return unix.E2BIG
	}
	whole := c.buffer[:size]
	if err := c.Read(address, whole); err != nil {
		return err
	}
	if len(bytes.Trim(whole[copy(into, whole):], "\x00")) > 0 {
		return unix.E2BIG
	}
	return nil
}
