package execute

import (
	"context"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/report/transcript"
	"github.com/sbx-run/sbx/sandbox"
)

// lastWords is how long a reader has to take the output of a command that was
// ended from outside. A reader that has stalled must not keep sbx alive.
const lastWords = time.Second

// watchOutput gives the run the streams that e.Watch asks for. The function that
// it returns, to be called when the command has ended, fills e.printed.
func (e *execution) watchOutput(ctx context.Context) (finish func()) {
	if e.run.Nested || e.Watch == transcript.None { // the outer run does the explaining
		return func() {}
	}
	watch := transcript.Start(e.Stdio, e.Watch)
	e.run.Stdio = watch.Stdio
	return func() {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		if e.result.TimedOut || e.result.ExitCode != 0 && !e.result.failedByItself() {
			defer time.AfterFunc(lastWords, cancel).Stop()
		}
		if e.StandIn {
			ctx, cancel = signal.NotifyContext(ctx, syscall.SIGTERM)
			defer cancel()
		}
		if e.InSession != nil {
			go cancelOnTerm(ctx, cancel, e.Signals)
		}
		e.printed = watch.Finish(ctx)
	}
}

func cancelOnTerm(ctx context.Context, cancel func(), signals <-chan syscall.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case sig := <-signals:
			if sig == syscall.SIGTERM {
				cancel()
			}
		}
	}
}

// explain turns the denials into something that a person can act on.
func (e *execution) explain() {
	result := &e.result
	result.ForAgent, result.Thorough, result.MidLine = e.Caller.Agent != "", e.Explain, e.printed.MidLine
	result.ObservedFiles = e.Explain && result.Sandbox.ObservesFiles
	if result.NotExecuted != nil && !e.run.Nested {
		e.denials.AddHiddenProgram(e.profile, e.Args[0], result.SearchPath, e.run.Dir)
	}
	evidence := e.evidence()
	if result.Started && !e.run.Nested {
		e.denials.Infer(e.profile, evidence)
	}
	result.Denials, result.OmittedDenials = e.denials.Explain(e.profile, result.ExitCode != 0)
	result.Observed = e.takeObservation(result.Denials)
	if result.failedByItself() {
		e.adviseOnGit()
	}
	if evidence.Failed || evidence.BadCall || e.Unattended && result.Started {
		e.findCauses(evidence)
	}
	switch {
	case !e.Explain || !result.Started || result.ObservedFiles:
	case e.run.Nested:
		e.say("denials inside another sbx sandbox are observed and reported by the outer run")
	case result.ExitCode != 0 || e.Caller.Agent == "":
		// A hook may turn --explain on for every line, and those that succeed need no remark.
		e.say(`this host cannot observe file denials, so it reports only those that the command names; "sbx doctor" says why`)
	}
}

func (e *execution) findCauses(evidence denial.Evidence) {
	result := &e.result
	// A step's script is in Line alone.
	words := append(slices.Clone(e.Args), e.Line)
	var settings []toolchain.Credentials
	if !e.run.Nested && (evidence.Failed || evidence.BadCall) {
		settings = e.Policy.Credentials(words)
		result.Causes = denial.Causes(e.profile, evidence, settings, result.Denials)
	}
	variables := denial.LikelyNeeded(e.profile, result.Withheld, words, evidence, settings)
	for _, variable := range variables {
		result.LikelyNeeded = append(result.LikelyNeeded, variable.Name)
	}
	result.VariableHints = denial.VariableHints(variables)
}

func (e *execution) evidence() denial.Evidence {
	host := e.result.Sandbox
	evidence := denial.Evidence{
		Dir: e.run.Dir, Environ: e.run.Environ, Printed: e.printed, Failed: e.result.failedByItself(),
		BadCall:    e.result.ExitCode == 128+int(syscall.SIGSYS),
		SawReads:   e.result.ObservedFiles,
		SawWrites:  e.result.ObservedFiles || host.ObservesFiles && runtime.GOOS == "linux",
		Seatbelt:   host.Backend == "seatbelt",
		PrivateTmp: slices.Contains(host.Mechanisms, sandbox.MechanismEnclosure),
	}
	// An agent's "cat FILE 2>/dev/null || true" succeeds, and leaves it believing
	// that there is no such file.
	if evidence.Failed || e.result.ForAgent {
		reader := newCallReader(e.run.Environ, slices.Concat(e.result.Withheld, e.result.Provided))
		if e.Line != "" {
			reader.readLine(e.Line, 0)
		} else {
			reader.readArgs(e.Args, 0)
		}
		evidence.Calls = reader.calls
	}
	return evidence
}

// SawDenial reports whether sbx saw a denial happen, which an inferred one may not have.
func (r Result) SawDenial() bool {
	return slices.ContainsFunc(r.Denials, func(entry denial.Entry) bool { return !entry.Inferred })
}

// Hints returns the lines about what was denied or withheld, the likeliest cause
// of a failure first.
func (r Result) Hints(home string) []string {
	entries := r.Denials
	if !r.Thorough {
		entries = denial.Telling(entries, len(r.Causes) > 0, r.ForAgent)
	}
	summary := denial.Summary
	if r.ForAgent {
		summary = denial.SummaryForAgent
	}
	lines := slices.Concat(r.Causes, summary(entries, r.OmittedDenials, home), r.VariableHints)
	if r.ForAgent && slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, "allow with ") }) {
		lines = append(lines, "only the user can allow that: do without it, or ask them to run \"sbx allow\" in their own terminal")
	}
	return lines
}
