package embedder

import (
	"bufio"
	"errors"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx"
)

// The standard input is the controlling terminal, on which "y" has been typed.
func TestTheTerminalStaysTheProgramsOwn(t *testing.T) {
	const usesTerminal = "exec 2>/dev/null; cat; if (: </dev/tty); then echo has one; else echo has none; fi"
	if got := bare(t, usesTerminal); got != "has one\n" {
		t.Fatalf("the control %s", got)
	}
	wantOutput(t, load(t, sbx.Options{}).Shell(t.Context(), usesTerminal), "has none\n")
	if err := load(t, sbx.Options{Mode: "always-ask"}).Command(t.Context(), "true").Run(); !errors.Is(err, sbx.ErrNeedsApproval) {
		t.Errorf("got %v", err)
	}
	if group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP); err != nil || group != syscall.Getpgrp() {
		t.Fatalf("the foreground group is %d, %v", group, err)
	}
	if typed, err := bufio.NewReader(os.Stdin).ReadString('\n'); typed != "y\n" {
		t.Errorf("got %q, %v", typed, err)
	}
}
