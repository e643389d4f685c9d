package execute

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/effective"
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
	shown := []string{"sh", "-c", audit.Redact(e.Line, e.Environ...)}
	if e.Line == "" {
		shown = redactArgs(e.Args, e.Environ)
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
func redactArgs(args, environ []string) []string {
	line := text.ShellJoin(args)
	if redacted := audit.Redact(line, environ...); redacted != line {
		return strings.Fields(redacted)
	}
	return args
}

// log ignores failure: a full disk must not change a command's status.
func (e *execution) log() {
	record := e.record(audit.Run)
	record.ExitCode, record.Observe = &e.result.ExitCode, e.result.Observed != nil
	_ = e.author().Append(e.profile.Dirs, slices.Concat([]audit.Record{record}, e.findings(e.result.Warnings, e.result.Denials), e.observedRecords(e.result.Observed))...)
}

func (e *execution) author() audit.Author { return audit.Author{PID: e.CallerPID, Environ: e.Environ} }

func (e *execution) record(event audit.Event) audit.Record {
	return audit.Record{
		Event: event, Command: cmp.Or(e.Line, text.ShellJoin(e.Args)), Workspace: e.profile.Workspace,
		Agent: cmp.Or(e.Caller.Agent, e.Agent.name()), Session: e.Caller.SessionID(),
	}
}

func (e *execution) findings(warnings []effective.Warning, denials []denial.Entry) (records []audit.Record) {
	warned, denied := e.record(audit.Warning), e.record(audit.Denial)
	for _, warning := range warnings {
		warned.Kind, warned.Target, warned.Reason = string(warning.Kind), warning.Path, warning.Text
		records = append(records, warned)
	}
	for _, entry := range denials {
		denied.Kind, denied.Target, denied.Rule, denied.Count = string(entry.Kind), entry.Target, entry.Rule, entry.Count
		if denied.Fix = entry.Fix; entry.Note != "" {
			denied.Fix = ""
		}
		records = append(records, denied)
	}
	return records
}
