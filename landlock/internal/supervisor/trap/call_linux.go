package trap

import (
	"cmp"
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Call is a trapped system call, whose caller waits for the answer. A receiver
// reuses one Call for all that it serves.
type Call struct {
	notification
	listener *Listener
	thread   thread

	// value is what the call returns if it worked.
	value    int
	answered bool
	// held are the descriptors to close when the call is answered.
	held []int

	// procDir is the directory in /proc of the thread procTID, which was served last.
	procDir int
	procTID uint32
	buffer  [unix.PathMax]byte
}

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id     uint64
	tid    uint32
	_      uint32
	number int32
	arch   uint32
	_      uint64
	args   [6]uint64
}

// Number is the system call's number.
func (c *Call) Number() int { return int(c.number) }

// Arch is the AUDIT_ARCH value of the ABI that the number belongs to.
func (c *Call) Arch() uint32 { return c.arch }

// Args returns all the arguments.
func (c *Call) Args() [6]uint64 { return c.args }

// Return sets what the call returns if the handler gives no error.
func (c *Call) Return(value int) { c.value = value }

// Arg returns an argument. Unlike the memory that it may point to, it cannot change.
func (c *Call) Arg(i int) uint64 { return c.args[i] }

// Int returns an argument as the kernel reads an int.
func (c *Call) Int(i int) int { return int(int32(c.args[i])) }

// Alive fails if the caller has been killed. What was read from it until then may
// have come from another thread that got its number.
func (c *Call) Alive() error {
	_, err := c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	if err != nil {
		return unix.ESRCH
	}
	return nil
}

// Hold wraps a call that opens a descriptor, and closes that when this call is answered.
func (c *Call) Hold(fd int, err error) (int, error) {
	if err == nil {
		c.held = append(c.held, fd)
	}
	return fd, err
}

// Drop closes a descriptor early, if it is held.
func (c *Call) Drop(fd int) {
	if i := slices.Index(c.held, fd); i >= 0 {
		sys.Close(fd)
		c.held = slices.Delete(c.held, i, i+1)
	}
}

// DropAll closes every descriptor that is held.
func (c *Call) DropAll() { c.DropSince(0) }

// Held counts the descriptors that are held.
func (c *Call) Held() int { return len(c.held) }

// DropSince closes those that came after Held gave that count.
func (c *Call) DropSince(count int) {
	sys.Close(c.held[count:]...)
	c.held = c.held[:count]
}

// reply closes the held descriptors first, so that when the caller closes a file or
// a socket, that is the last close and takes effect at once.
func (c *Call) reply(answer error) {
	if c.DropAll(); c.answered {
		return
	}
	response := struct {
		id    uint64
		value int64
		error int32
		flags uint32
	}{id: c.id}
	switch {
	case answer == nil:
		response.value = int64(c.value)
	case errors.Is(answer, Continue):
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	default:
		response.error = -int32(sys.Errno(answer))
	}
	_, _ = c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // fails only if the caller was killed
}

// Install gives the caller a copy of fd, and makes the caller's number for it the
// call's result. It cannot be taken back, so do first whatever else may fail.
func (c *Call) Install(fd int, closeOnExec bool) (err error) {
	c.value, err = c.addFD(fd, closeOnExec, 0, 0)
	return err
}

// InstallAt is like Install under a chosen number. It closes what the caller has there.
func (c *Call) InstallAt(fd, number int, closeOnExec bool) (err error) {
	c.value, err = c.addFD(fd, closeOnExec, unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(number))
	return err
}

// SendFD installs fd and answers the call in one step, which is faster. But the
// caller then runs, and may close its copy, while fd is still open here.
func (c *Call) SendFD(fd int, closeOnExec bool) error {
	_, err := c.addFD(fd, closeOnExec, unix.SECCOMP_ADDFD_FLAG_SEND, 0)
	c.answered = err == nil
	return err
}

// InstallPair gives the caller two descriptors, and stores their numbers at address.
func (c *Call) InstallPair(pair [2]int, closeOnExec bool, address uint64) error {
	// Write the memory back as it is, to fail now if it cannot be written.
	var numbers [2]int32
	if err := cmp.Or(c.NeedRoom(2), c.Read(address, BytesOf(&numbers))); err != nil {
		return err
	}
	if err := c.Write(address, BytesOf(&numbers)); err != nil {
		return err
	}
	for i, fd := range pair {
		number, err := c.addFD(fd, closeOnExec, 0, 0)
		if err != nil {
			return err
		}
		numbers[i] = int32(number)
	}
	return c.Write(address, BytesOf(&numbers))
}

func (c *Call) addFD(fd int, closeOnExec bool, flags, target uint32) (int, error) {
	request := struct {
		id                              uint64
		flags, source, target, newFlags uint32
	}{id: c.id, flags: flags, source: uint32(fd), target: target}
	if closeOnExec {
		request.newFlags = unix.O_CLOEXEC
	}
	return c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}
