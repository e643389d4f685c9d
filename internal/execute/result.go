package execute

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/run/limits"
	"github.com/sbx-run/sbx/sandbox"
)

// Result is how a run went. None of its text is escaped.
type Result struct {
	run.Outcome
	Duration time.Duration

	Denials []denial.Entry
	// OmittedDenials counts those that there was no room to keep.
	OmittedDenials int
	// ObservedFiles says that Denials holds every file denial.
	ObservedFiles bool
	// LikelyNeeded are the withheld variables that a failed or unattended command probably needed.
	LikelyNeeded []string
	// Observed is nil unless the run let through hosts that no rule names.
	Observed *Observation

	// Causes are the likely reasons for a failure that no denial shows, and
	// VariableHints the lines about LikelyNeeded.
	Causes, VariableHints []string
	// ForAgent says that a model will read the summary, Thorough that every denial
	// was asked for, and MidLine that the command's last error has no line break.
	ForAgent, Thorough, MidLine bool

	// Notices have been passed to Request.Say, or to Request.Warn.
	Notices []string
	// Checkpoint is the number of the run's checkpoint, or 0.
	Checkpoint int

	// told are the denials that were printed as they happened.
	told        map[toldDenial]bool
	toldLongAgo bool
}

// refuse records a failure of sbx's own, if err is one.
func (r *Result) refuse(err error) {
	if err != nil {
		r.ExitCode, r.Failure = run.StatusRefused, err.Error()
	}
}

// failedByItself reports whether a hint about the cause could be of use.
func (r Result) failedByItself() bool { return r.Started && r.ExitCode != 0 && r.Signal == 0 }

// Summary returns what to tell the user after the run: nothing, if nothing was
// denied or left behind.
func (r Result) Summary(home string) []string {
	lines := r.untold().Hints(home)
	// After a signal, the rest of the group is usually still dying of the same one.
	if r.Leftovers > 0 && r.Signal == 0 && !r.TimedOut {
		noun := "processes"
		if r.Leftovers == 1 {
			noun = "process"
		}
		lines = append(lines, fmt.Sprintf("ended %d %s that the command left running", r.Leftovers, noun))
	}
	return append(lines, r.Observed.Lines()...)
}

// report is the format of --report, which docs/exec.md describes.
type report struct {
	Version        int                  `json:"version"`
	ExitCode       int                  `json:"exitCode"`
	Signal         string               `json:"signal,omitempty"`
	TimedOut       bool                 `json:"timedOut"`
	Error          string               `json:"error,omitempty"`
	DurationMillis int64                `json:"durationMs"`
	Leftovers      int                  `json:"leftovers"`
	Denials        []denial.Entry       `json:"denials"`
	OmittedDenials int                  `json:"omittedDenials"`
	ObservedFiles  bool                 `json:"observedFiles"`
	Withheld       []string             `json:"withheldVariables"`
	Causes         []string             `json:"causes"`
	AllWithheld    []string             `json:"allWithheldVariables"`
	Observed       *Observation         `json:"observed,omitempty"`
	Notices        []string             `json:"notices"`
	Warnings       []effective.Warning  `json:"warnings"`
	Limits         []limits.Limit       `json:"limits"`
	Checkpoint     int                  `json:"checkpoint,omitempty"`
	Sandbox        *sandbox.Description `json:"sandbox,omitempty"`
}

// Report returns the result as JSON. Its lists are never null.
func (r Result) Report() ([]byte, error) {
	out := report{
		Version: 1, ExitCode: r.ExitCode, Signal: unix.SignalName(r.Signal), TimedOut: r.TimedOut, Error: r.Failure,
		DurationMillis: r.Duration.Milliseconds(), Leftovers: r.Leftovers,
		Denials: orEmpty(r.Denials), OmittedDenials: r.OmittedDenials, ObservedFiles: r.ObservedFiles,
		Withheld: orEmpty(r.LikelyNeeded), Causes: orEmpty(r.Causes), Notices: orEmpty(r.Notices), Warnings: orEmpty(r.Warnings),
		Limits: orEmpty(r.Limits), Checkpoint: r.Checkpoint, AllWithheld: orEmpty(r.Withheld), Observed: r.Observed,
	}
	if r.Sandbox.Backend != "" {
		out.Sandbox = &r.Sandbox
	}
	return text.IndentedJSON(out)
}

func orEmpty[T any](list []T) []T { return append([]T{}, list...) }
