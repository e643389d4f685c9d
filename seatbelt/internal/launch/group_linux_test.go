package launch

import (
	"os"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/sbx-run/sbx/sandbox"
)

func TestGroupKeepsProcessesUntilTheyEndOrItDoes(t *testing.T) {
	r := newRig(t)
	g := NewGroup(func() (Host, error) { return r.host, nil })
	defer g.Close()
	start := func(line string, options sandbox.Options) sandbox.Process {
		t.Helper()
		options.SharedTemp = r.host.TempRoot
		box, err := g.Open(r.profile, options)
		r.must(err)
		t.Cleanup(func() { box.Close() })
		command := r.shell(line)
		command.Umask, command.Foreground = &sandbox.Umask{Bits: 0o27}, options.OwnTerminal
		return r.start(box, command)
	}
	linger := func(line string) sandbox.Process {
		t.Helper()
		process := start(line+" & exit 3", sandbox.Options{})
		if event := <-process.Events(); !event.Lingers || event.Status.ExitStatus() != 3 {
			t.Fatalf("after %s: %+v", line, event)
		}
		return process
	}
	wantEnd := func(process sandbox.Process) {
		t.Helper()
		if event := <-process.Events(); event.Lingers || event.Err != nil || event.Status.ExitStatus() != 3 {
			t.Errorf("the last event is %+v", event)
		}
	}

	master, slave, err := pty.Open()
	r.must(err)
	defer master.Close()
	defer slave.Close()
	wantEnd(start("umask >mask && : </dev/tty && exit 3", sandbox.Options{Stdio: [3]*os.File{1: slave}, OwnTerminal: true}))
	if mask := r.read("mask"); mask != "0027" {
		t.Errorf("the umask is %q", mask)
	}

	finishing, killed := linger("until [ -e stop ]; do sleep 0.01; done"), linger("sleep 600")
	linger("sleep 600")
	r.must(os.WriteFile(r.path("stop"), nil, 0o600))
	wantEnd(finishing)
	r.must(killed.Signal(syscall.SIGKILL, sandbox.Everyone))
	wantEnd(killed)
	left := g.Processes()
	if len(left) != 1 {
		t.Fatalf("want one process, got %v", left)
	}
	g.Close()
	for _, pid := range livingProcesses() {
		if pid == left[0] {
			t.Error("a process outlived its group")
		}
	}
}
