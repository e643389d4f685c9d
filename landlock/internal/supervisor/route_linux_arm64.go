package supervisor

import (
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/files"
)

// routeLegacy has nothing to route: arm64 has only the *at form of each call.
func routeLegacy(arguments, files.Request) error { return unix.ENOSYS }
