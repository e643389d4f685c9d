package sbx

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"syscall"
	"time"
)

// streams connects a command's standard descriptors to readers and writers.
type streams struct {
	// theirs are closed once the command has its copies, and ours when it has ended.
	theirs, ours []*os.File
	// feed copies to the standard input, and drains copy from the other two.
	feed   *copier
	drains []*copier
}

// patience is how long a blocked Read or Write may hold up Wait.
const patience = time.Second

// copier is an io.Copy that runs beside the command.
type copier struct {
	copy func() error
	done chan error
}

func newCopier(copy func() error) *copier { return &copier{copy, make(chan error, 1)} }

func (s *streams) inputPipe() (theirs, ours *os.File, err error) {
	if theirs, ours, err = os.Pipe(); err == nil {
		s.theirs, s.ours = append(s.theirs, theirs), append(s.ours, ours)
	}
	return theirs, ours, err
}

func (s *streams) outputPipe() (theirs, ours *os.File, err error) {
	if ours, theirs, err = os.Pipe(); err == nil {
		s.theirs, s.ours = append(s.theirs, theirs), append(s.ours, ours)
	}
	return theirs, ours, err
}

// open returns the command's descriptors 0, 1 and 2. None is nil, which would
// stand for this process's own.
func (s *streams) open(stdin io.Reader, stdout, stderr io.Writer) (files [3]*os.File, err error) {
	if files[0], err = s.input(stdin); err != nil {
		return files, err
	}
	if files[1], err = s.output(stdout); err != nil {
		return files, err
	}
	// One pipe for one writer keeps the order, and needs no lock.
	if reflect.ValueOf(stdout).Comparable() && stderr == stdout {
		files[2] = files[1]
		return files, nil
	}
	files[2], err = s.output(stderr)
	return files, err
}

func (s *streams) null(flag int) (*os.File, error) {
	file, err := os.OpenFile(os.DevNull, flag, 0)
	if err == nil {
		s.theirs = append(s.theirs, file)
	}
	return file, err
}

func (s *streams) input(source io.Reader) (*os.File, error) {
	file, isFile := source.(*os.File)
	if file != nil {
		return file, nil
	} else if isFile || source == nil {
		return s.null(os.O_RDONLY)
	}
	theirs, ours, err := s.inputPipe()
	s.feed = newCopier(func() error {
		defer ours.Close()
		_, err := io.Copy(ours, source)
		if errors.Is(err, syscall.EPIPE) || errors.Is(err, os.ErrClosed) { // a command need not read all its input
			return nil
		}
		return err
	})
	return theirs, err
}

func (s *streams) output(sink io.Writer) (*os.File, error) {
	file, isFile := sink.(*os.File)
	if file != nil {
		return file, nil
	} else if isFile || sink == nil {
		return s.null(os.O_WRONLY)
	}
	theirs, ours, err := s.outputPipe()
	s.drains = append(s.drains, newCopier(func() error {
		defer ours.Close() // if sink fails, the command gets SIGPIPE and does not block
		_, err := io.Copy(sink, ours)
		return err
	}))
	return theirs, err
}

// begin is called once the command runs.
func (s *streams) begin() {
	closeAll(s.theirs)
	for _, c := range append(s.drains, s.feed) {
		if c != nil {
			go func() { c.done <- c.copy() }()
		}
	}
}

// abandon is called if the command never runs.
func (s *streams) abandon() {
	closeAll(s.theirs)
	closeAll(s.ours)
}

// finish is called once all the command's processes have ended, so the output has
// an end. It returns the first error of copying.
func (s *streams) finish(ctx context.Context) (err error) {
	defer closeAll(s.ours)
	for _, drain := range s.drains {
		select {
		case failure := <-drain.done:
			err = cmp.Or(err, failure)
		case <-ctx.Done():
			err = cmp.Or(err, drain.waitBriefly(ctx.Err()))
		}
	}
	if s.feed != nil {
		err = cmp.Or(err, s.feed.waitBriefly(nil))
	}
	return err
}

func (c *copier) waitBriefly(ifBlocked error) error {
	select {
	case err := <-c.done:
		return err
	case <-time.After(patience):
		return ifBlocked
	}
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// maxTail bounds ExitError.Stderr.
const maxTail = 64 << 10

// tail keeps the end of what is written to it.
type tail struct{ end []byte }

func (t *tail) Write(data []byte) (int, error) {
	t.end = append(t.end, data...)
	t.end = t.end[max(0, len(t.end)-maxTail):]
	return len(data), nil
}
