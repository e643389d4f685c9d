package transcript

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// bytesWaiting is the ioctl FIONREAD.
const bytesWaiting = unix.TIOCINQ

func reopenForReading(file *os.File) (*os.File, error) {
	return os.Open(fmt.Sprint("/proc/self/fd/", file.Fd()))
}
