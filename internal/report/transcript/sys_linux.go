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

// ownProgram is this very binary, whatever a run has since done to its name.
func ownProgram() (string, error) { return "/proc/self/exe", nil }
