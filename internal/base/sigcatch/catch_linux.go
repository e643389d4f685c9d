package sigcatch

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// handlerAddress returns a handler that writes its signal's number to pipeFD, as one byte.
func handlerAddress() uintptr

var pipeFD int //nolint:unused // the handler reads it

// route is where a signal goes, and what became of it before.
type route struct {
	to     chan<- os.Signal
	before action
}

var (
	mu     sync.Mutex
	routes [65]route
)

// ownAction opens the pipe. It returns nil if that fails, or if sbx was started
// with signals blocked, which only os/signal can receive all the same.
var ownAction = sync.OnceValue(func() *action {
	var blocked unix.Sigset_t
	var pipe [2]int
	if unix.PthreadSigmask(unix.SIG_BLOCK, nil, &blocked) != nil || blocked != (unix.Sigset_t{}) ||
		unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	pipeFD = pipe[1]
	go deliver(pipe[0])
	// The runtime's own action says how a handler is to get a stack and to return.
	own := exchange(unix.SIGSEGV, nil)
	own.handler = handlerAddress()
	return &own
})

func deliver(fd int) {
	pipe := os.NewFile(uintptr(fd), "signals")
	var sig [1]byte
	for {
		if _, err := pipe.Read(sig[:]); err != nil {
			panic("receiving signals: " + err.Error()) // else nothing but SIGKILL could end sbx
		}
		mu.Lock()
		select {
		case routes[sig[0]].to <- syscall.Signal(sig[0]):
		default:
		}
		mu.Unlock()
	}
}

// Notify sends sig to c whenever it arrives and c has room.
func Notify(c chan<- os.Signal, sig syscall.Signal) {
	own := ownAction()
	if own == nil {
		signal.Notify(c, sig)
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if before := exchange(sig, own); routes[sig].to == nil {
		routes[sig].before = before
	}
	routes[sig].to = c
}

// Stop undoes Notify for all of c's signals.
func Stop(c chan<- os.Signal) {
	signal.Stop(c)
	mu.Lock()
	defer mu.Unlock()
	for sig := range routes {
		if r := &routes[sig]; r.to == c {
			// An action that was set since, such as by signal.Ignore, stays.
			if exchange(syscall.Signal(sig), nil).handler == handlerAddress() {
				exchange(syscall.Signal(sig), &r.before)
			}
			*r = route{}
		}
	}
}
