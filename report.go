package sbx

import (
	"fmt"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/sandbox"
)

// Report says how a run went.
type Report struct {
	// ExitCode is the status that "sbx exec" would have: the command's own, 128+n
	// after signal n, 124 after the policy's timeout, 125 if sbx refused or failed,
	// and 126 or 127 if the program could not be executed or found.
	ExitCode int
	// Signal is the signal that ended the command, unless it had timed out.
	Signal   syscall.Signal
	TimedOut bool
	Duration time.Duration
	// Leftovers counts the processes that were killed because the command had ended.
	Leftovers int

	// Denials are what the sandbox refused, the most telling first. Harmless
	// look-ups are left out, and OmittedDenials counts those that did not fit.
	Denials        []Denial
	OmittedDenials int
	// ObservedFiles says that Denials holds every file denial. That takes
	// Cmd.Explain, and a host that can observe them.
	ObservedFiles bool
	// WithheldVariables were kept from a failed command, which probably needed them.
	WithheldVariables []string

	// Observing says that hosts which no rule names were let through, and Observed
	// lists them, each with the Grant that would allow it.
	Observing bool
	Observed  []Denial

	// Warnings must reach a person.
	Warnings []Warning
	// Notices are the lines that "sbx exec" would print during the run, the warnings among them.
	Notices []string
	// Checkpoint is the number to give to "sbx undo", or 0.
	Checkpoint int
	// Sandbox says how the command was confined, and what this host cannot enforce.
	Sandbox sandbox.Description

	result execute.Result
	home   string
}

// Denial is one thing that the sandbox refused.
type Denial struct {
	Kind sandbox.Kind
	// Target is an absolute path, or HOST:PORT.
	Target string
	Count  int
	// Rule names the rule that decided. Fix is the narrowest flag of "sbx exec" that
	// lifts the denial, or "". Note says why there is no fix, or what to know before
	// using it. All three are for people, and their wording may change.
	Rule, Fix, Note string
	// Grant is Fix as data. It is zero if there is none, or if Note must be read first.
	Grant Grant
	// Inferred says that sbx did not see it happen: the command failed, and its
	// arguments name a path that the policy refuses.
	Inferred bool
}

// Grant is a flag of "sbx exec", such as "--allow-read", and its value. The
// command chose what to be denied, so a person should decide whether to grant it.
type Grant struct{ Flag, Value string }

// Warning is something that a command left behind which may later run outside the
// sandbox, such as a new repository with a hook.
type Warning struct {
	// Kind is "git" or "auto-run".
	Kind string
	Path string
	// Text says what happened and what to do.
	Text string
}

func newReport(result execute.Result, home string) *Report {
	report := &Report{
		ExitCode: result.ExitCode, Signal: result.Signal, TimedOut: result.TimedOut, Duration: result.Duration,
		Leftovers: result.Leftovers, OmittedDenials: result.OmittedDenials, ObservedFiles: result.ObservedFiles,
		WithheldVariables: result.LikelyNeeded, Notices: result.Notices, Checkpoint: result.Checkpoint,
		Sandbox: result.Sandbox, result: result, home: home,
	}
	report.Observing = result.Observed != nil
	for _, d := range result.Unnamed() {
		list := &report.Denials
		if d.Observed {
			list = &report.Observed
		}
		*list = append(*list, Denial{
			Kind: d.Kind, Target: d.Target, Count: d.Count, Rule: d.Rule, Fix: d.Fix, Note: d.Note, Grant: Grant(d.Grant), Inferred: d.Inferred,
		})
	}
	for _, w := range result.Warnings {
		report.Warnings = append(report.Warnings, Warning{Kind: string(w.Kind), Path: w.Path, Text: w.Text})
	}
	return report
}

// Summary returns the lines that "sbx exec" prints after a run: what was denied
// and how to allow it. They suit a person or a model.
func (r *Report) Summary() []string { return r.result.Summary(r.home) }

// JSON returns what "sbx exec --report" would write.
func (r *Report) JSON() ([]byte, error) { return r.result.Report() }

// ExitError reports a command that ran and did not succeed. If the command was
// killed because its context was done, it wraps the context's error.
type ExitError struct {
	Report *Report
	// Stderr holds the last 64 KiB of the standard error, if [Cmd.Output] collected it.
	Stderr []byte

	cause error
}

// ExitCode returns Report.ExitCode.
func (e *ExitError) ExitCode() int { return e.Report.ExitCode }

func (e *ExitError) Error() string {
	switch {
	case e.cause != nil:
		return "killed: " + e.cause.Error()
	case e.Report.TimedOut:
		return e.Report.result.Failure
	case e.Report.Signal != 0:
		return "signal: " + e.Report.Signal.String()
	}
	return fmt.Sprint("exit status ", e.Report.ExitCode)
}

func (e *ExitError) Unwrap() error { return e.cause }
