package run

import "golang.org/x/sys/unix"

// forbidCoreDump does not use RLIMIT_CORE, which a piped core_pattern ignores.
func forbidCoreDump() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
