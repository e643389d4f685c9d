package sigcatch

import (
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"
)

func raiseAndWant(t *testing.T, c chan os.Signal, sig syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(os.Getpid(), sig); err != nil {
		t.Fatal(err)
	}
	select {
	case got := <-c:
		if got != sig {
			t.Fatalf("got %v, want %v", got, sig)
		}
	case <-time.After(time.Minute):
		t.Fatalf("%v did not arrive", sig)
	}
}

func TestEachSignalReachesItsChannel(t *testing.T) {
	first, second := make(chan os.Signal, 1), make(chan os.Signal, 1)
	defer Stop(first)
	defer Stop(second)
	Notify(first, syscall.SIGTERM)
	Notify(first, syscall.SIGTSTP)
	Notify(second, syscall.SIGUSR1)
	for range 500 {
		raiseAndWant(t, first, syscall.SIGTERM)
		raiseAndWant(t, second, syscall.SIGUSR1)
		raiseAndWant(t, first, syscall.SIGTSTP)
	}
}

func TestASignalCanBeCaughtAgainAfterItWasIgnored(t *testing.T) {
	c := make(chan os.Signal, 1)
	defer Stop(c)
	Notify(c, syscall.SIGTTOU)
	signal.Ignore(syscall.SIGTTOU)
	Notify(c, syscall.SIGTTOU)
	raiseAndWant(t, c, syscall.SIGTTOU)
}

func TestStopGivesASignalBackToTheRuntime(t *testing.T) {
	own, standard := make(chan os.Signal, 1), make(chan os.Signal, 1)
	Notify(own, syscall.SIGUSR2)
	Notify(own, syscall.SIGUSR2)
	Stop(own)
	signal.Notify(standard, syscall.SIGUSR2)
	defer signal.Stop(standard)
	raiseAndWant(t, standard, syscall.SIGUSR2)
	if len(own) > 0 {
		t.Error("a stopped channel got the signal too")
	}
}
