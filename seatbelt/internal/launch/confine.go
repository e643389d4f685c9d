package launch

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/sbx-run/sbx/internal/run/warden"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
)

// startWarden returns once the warden runs under the Seatbelt profile.
func (b *box) startWarden(program sbpl.Program) (*warden.Process, error) {
	// The profile goes through a pipe, since it may be too long for an argument.
	source, sink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer source.Close()
	go func() {
		_, _ = sink.WriteString(program.Text) // if this fails, sandbox-exec has died, and its output says why
		_ = sink.Close()
	}()
	args := []string{b.host.SandboxExec, "-f", fmt.Sprint("/dev/fd/", warden.FirstOwnFD)}
	for _, param := range program.Params {
		args = append(args, "-D"+param)
	}
	process, err := warden.Spawn(warden.Config{
		Args: append(args, "--", b.host.Self, wardenArg), OwnFiles: []*os.File{source, b.janitor.lifeline},
		CommandFiles: b.files, Detached: b.options.Detached || b.group != nil,
		OwnTerminal: b.options.OwnTerminal, MayLinger: b.group != nil,
	})
	if failure, ok := errors.AsType[*warden.SpawnError](err); ok {
		return nil, refusal(b.host.diagnose(failure.Err, failure.Output))
	}
	return process, err
}

// checkConfined runs in the warden, and proves that the sandbox keeps signals in.
// The warden ends every process that it may signal, so without this proof it must
// do nothing at all. Its parent is sbx, which has the same user and is outside.
func checkConfined() error {
	parent := os.Getppid()
	if parent <= 1 || syscall.Kill(parent, 0) != syscall.EPERM {
		return errors.New("sandbox-exec did not confine its command, so nothing was run\n" + reportRemedy)
	}
	return nil
}

// inmates lists the other processes in the warden's sandbox. They are exactly
// those that it may signal, whatever their parent, group or session.
func inmates() []int {
	var found []int
	self := os.Getpid()
	for _, pid := range livingProcesses() {
		if pid > 1 && pid != self && syscall.Kill(pid, 0) == nil {
			found = append(found, pid)
		}
	}
	return found
}
