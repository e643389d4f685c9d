package sigcatch

import (
	"os"
	"os/signal"
	"syscall"
)

// Notify sends sig to c whenever it arrives and c has room.
func Notify(c chan<- os.Signal, sig syscall.Signal) { signal.Notify(c, sig) }

// Stop undoes Notify for all of c's signals.
func Stop(c chan<- os.Signal) { signal.Stop(c) }
