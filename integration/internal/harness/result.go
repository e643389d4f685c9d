package harness

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

// Result is how a command ended. Its checks chain. A wrong status ends the
// test; wrong output only fails it.
type Result struct {
	Stdout, Stderr string
	Code           int            // -1 after a signal
	Signal         syscall.Signal // the signal that ended the command, or 0

	t    testing.TB
	args []string
}

const statusRefused = 125

func (r Result) String() string {
	status := fmt.Sprintf("status %d", r.Code)
	if r.Signal != 0 {
		status = "signal: " + r.Signal.String()
	}
	return fmt.Sprintf("command: %s\n%s\nstdout: %s\nstderr: %s", clip(fmt.Sprintf("%q", r.args)), status, clip(r.Stdout), clip(r.Stderr))
}

func clip(text string) string {
	const keep = 2000
	if len(text) <= 2*keep {
		return text
	}
	return text[:keep] + "\n[...]\n" + text[len(text)-keep:]
}

// Exits wants that status.
func (r Result) Exits(want int) Result {
	r.t.Helper()
	if r.Code != want {
		r.t.Fatalf("want status %d\n%s", want, r)
	}
	return r
}

// OK wants status 0.
func (r Result) OK() Result {
	r.t.Helper()
	return r.Exits(0)
}

// Fails wants a command that ran and failed. sbx's own statuses do not count,
// or a sandbox that never starts anything would pass every denial test.
func (r Result) Fails() Result {
	r.t.Helper()
	if r.Code <= 0 || (r.Code >= statusRefused-1 && r.Code <= 127) {
		r.t.Fatalf("want the command to run and fail\n%s", r)
	}
	return r
}

// Refused wants status 125, with each of the texts on standard error.
func (r Result) Refused(texts ...string) Result {
	r.t.Helper()
	return r.Exits(statusRefused).StderrHas("sbx:").StderrHas(texts...)
}

// StdoutIs wants exactly that output.
func (r Result) StdoutIs(want string) Result {
	r.t.Helper()
	if r.Stdout != want {
		r.t.Errorf("want stdout %q\n%s", clip(want), r)
	}
	return r
}

// StdoutHas wants each text on standard output.
func (r Result) StdoutHas(texts ...string) Result {
	r.t.Helper()
	return r.has("stdout", r.Stdout, texts)
}

// StderrHas wants each text on standard error.
func (r Result) StderrHas(texts ...string) Result {
	r.t.Helper()
	return r.has("stderr", r.Stderr, texts)
}

func (r Result) has(name, stream string, texts []string) Result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(stream, text) {
			r.t.Errorf("want %q in %s\n%s", text, name, r)
		}
	}
	return r
}

// Lacks wants each text in neither stream.
func (r Result) Lacks(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout, text) || strings.Contains(r.Stderr, text) {
			r.t.Errorf("want no %q in the output\n%s", text, r)
		}
	}
	return r
}

// Quiet wants nothing on standard error.
func (r Result) Quiet() Result {
	r.t.Helper()
	if r.Stderr != "" {
		r.t.Errorf("want an empty stderr\n%s", r)
	}
	return r
}
