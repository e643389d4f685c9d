package tempdir

import (
	"os"

	"golang.org/x/sys/unix"
)

// clearFlags lifts chflags uchg and uappnd, which stop removal.
func clearFlags(file *os.File) { _ = unix.Fchflags(int(file.Fd()), 0) }
