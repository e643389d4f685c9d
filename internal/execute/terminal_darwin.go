package execute

import "golang.org/x/sys/unix"

const getTermios = unix.TIOCGETA
