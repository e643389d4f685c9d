package execute

import (
	"cmp"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/tools/checkpoint"
)

// withCheckpoint records the workspace around a run, if the policy asks for that.
func (e *execution) withCheckpoint(exec func() error) error {
	if !e.profile.Checkpoint {
		return exec()
	}
	if e.run.Nested {
		e.say("no checkpoint is taken inside another sbx sandbox")
		return exec()
	}
	shown := []string{"sh", "-c", audit.Redact(e.Line)}
	if e.Line == "" {
		shown = redactArgs(e.Args)
	}
	point, err := checkpoint.Open(e.profile, func(line string) { e.say(line) }).Begin(shown, e.Policy.GitExcludesFile())
	if err != nil {
		return err
	}
	if err = exec(); !e.result.Started {
		point.Discard()
		return err
	}
	e.result.refuse(err)
	e.result.Checkpoint = point.ID()
	if err := point.Finish(e.result.ExitCode); err != nil {
		e.say("warning: " + err.Error())
	}
	return err
}

// redactArgs keeps the words apart unless there is a secret among them, which
// may be recognisable only by the word before it.
func redactArgs(args []string) []string {
	line := text.ShellJoin(args)
	if redacted := audit.Redact(line); redacted != line {
		return strings.Fields(redacted)
	}
	return args
}

// explain turns the denials into something that a person can act on.
func (e *execution) explain() {
	result := &e.result
	if result.NotExecuted != nil && !e.run.Nested {
		e.denials.AddHiddenProgram(e.profile, e.Args[0], result.SearchPath, e.run.Dir)
	}
	result.Denials, result.OmittedDenials = e.denials.Explain(e.profile, result.ExitCode != 0)
	if result.failedByItself() {
		result.LikelyNeeded = denial.LikelyNeeded(e.profile, result.Withheld, e.Args, e.run.Dir)
	}
	result.ObservedFiles = e.Explain && result.Sandbox.ObservesFiles
	switch {
	case !e.Explain || !result.Started || result.ObservedFiles:
	case e.run.Nested:
		e.say("denials inside another sbx sandbox are observed and reported by the outer run")
	case result.ExitCode != 0 || e.Caller.Agent == "":
		// A hook turns --explain on for every line, and those that succeed need no remark.
		e.say(`this host cannot observe file denials, so only network denials are reported; "sbx doctor" says why`)
	}
}

// log ignores failure: a full disk must not change a command's status.
func (e *execution) log() {
	record := audit.Record{
		Event: audit.Run, Command: cmp.Or(e.Line, text.ShellJoin(e.Args)), Workspace: e.profile.Workspace,
		Agent: e.Caller.Agent, Session: e.Caller.SessionID(),
	}
	records := []audit.Record{record}
	records[0].ExitCode = &e.result.ExitCode
	for _, warning := range e.result.Warnings {
		warned := record
		warned.Event, warned.Kind, warned.Target, warned.Reason = audit.Warning, string(warning.Kind), warning.Path, warning.Text
		records = append(records, warned)
	}
	record.Event = audit.Denial
	for _, entry := range e.result.Denials {
		record.Kind, record.Target, record.Rule, record.Count = string(entry.Kind), entry.Target, entry.Rule, entry.Count
		records = append(records, record)
	}
	_ = audit.Append(e.profile.Dirs, records...)
}
