package launch

import (
	"bufio"
	"cmp"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/run/warden"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
	"github.com/sbx-run/sbx/seatbelt/internal/denylog"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
)

const (
	markTimeout  = 2 * time.Second
	markInterval = 20 * time.Millisecond
)

// logStream delivers the denials of one run from the unified log. The log says
// neither when it has begun to listen nor when it has caught up, so the warden
// gets itself denied before and after the command, and sbx waits to see that.
//
// Failure costs only the list of denials, so it ends in a notice.
type logStream struct {
	cmd *exec.Cmd
	// stderr may be read once cmd has been waited for.
	stderr strings.Builder
	// started and drained receive the two marks.
	started, drained chan struct{}
	// done is closed when the stream has ended. advice may be read from then on.
	done    chan struct{}
	advice  []string
	problem string
}

func startLogStream(program string, group int, tag string, rules *access.Rules, deliver func(sandbox.Denial)) *logStream {
	s := &logStream{started: make(chan struct{}, 1), drained: make(chan struct{}, 1), done: make(chan struct{})}
	s.cmd = outsideCommand(group, program, denylog.StreamArgs(tag)...)
	s.cmd.Stderr = &s.stderr
	events, err := s.cmd.StdoutPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		s.problem = err.Error()
		close(s.done)
		return s
	}
	go s.read(events, tag, rules, deliver)
	return s
}

func (s *logStream) read(events io.Reader, tag string, rules *access.Rules, deliver func(sandbox.Denial)) {
	defer close(s.done)
	for lines := bufio.NewScanner(events); lines.Scan(); {
		event, ok := denylog.Parse(lines.Bytes(), tag)
		switch {
		case !ok:
		case event.Target == sbpl.Marker && event.Operation == "file-read-metadata":
			notify(s.started)
		case event.Target == sbpl.Marker:
			notify(s.drained)
		default:
			if denial, ok := event.Denial(rules); ok {
				deliver(denial)
			}
			if advice := event.Advice(rules); advice != "" && !slices.Contains(s.advice, advice) {
				s.advice = append(s.advice, advice)
			}
		}
	}
}

func notify(mark chan<- struct{}) {
	select {
	case mark <- struct{}{}:
	default:
	}
}

func (s *logStream) awaitStart(process *warden.Process) { s.await(process.TryStat, s.started) }

// await has the warden make a mark until the log shows it.
func (s *logStream) await(mark func(path string) error, seen <-chan struct{}) {
	timeout := time.After(markTimeout)
	for s.problem == "" && mark(sbpl.Marker) == nil {
		select {
		case <-seen:
			return
		case <-s.done:
			s.problem = "log stream ended early"
		case <-timeout:
			s.problem = "the unified log did not keep up"
		case <-time.After(markInterval):
		}
	}
}

// finish delivers what is left and stops the stream. process may be nil.
func (s *logStream) finish(process *warden.Process) (notices []string) {
	if process != nil {
		select {
		case <-s.drained: // the command made this one
		default:
		}
		s.await(process.TryOpen, s.drained)
	}
	if s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		<-s.done
		_ = s.cmd.Wait()
	}
	printed, _, _ := strings.Cut(strings.TrimSpace(s.stderr.String()), "\n")
	if s.problem != "" {
		return append(s.advice, "denials of files and sockets may be missing: "+cmp.Or(printed, s.problem))
	}
	return s.advice
}
