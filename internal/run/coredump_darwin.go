package run

import "golang.org/x/sys/unix"

func forbidCoreDump() { _ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) }
