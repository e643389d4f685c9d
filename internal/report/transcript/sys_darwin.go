package transcript

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// bytesWaiting is the ioctl FIONREAD.
const bytesWaiting = 0x4004667f

// reopenForReading goes by the file's name, since opening /dev/fd/N only copies
// the descriptor, which is for writing.
func reopenForReading(file *os.File) (*os.File, error) {
	name := new([unix.PathMax]byte)
	var pinner runtime.Pinner // the address travels as a number
	pinner.Pin(name)
	defer pinner.Unpin()
	if _, err := unix.FcntlInt(file.Fd(), unix.F_GETPATH, int(uintptr(unsafe.Pointer(name)))); err != nil {
		return nil, err
	}
	return safefile.Open(unix.ByteSliceToString(name[:]), os.O_RDONLY|unix.O_NONBLOCK)
}
