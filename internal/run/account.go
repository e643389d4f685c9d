package run

import (
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/tools/checkpoint"
)

// withCheckpoint records the workspace around a run, if the policy asks for that.
func (r *run) withCheckpoint(execute func() error) error {
	if !r.profile.Checkpoint || r.Internal {
		return execute()
	}
	if r.nested {
		r.say("no checkpoint is taken inside another sbx sandbox")
		return execute()
	}
	shown := []string{"sh", "-c", audit.Redact(r.Line)}
	if r.Line == "" {
		shown = redactArgs(r.Args)
	}
	point, err := checkpoint.Open(r.profile, r.Say).Begin(shown, r.Policy.GitExcludesFile())
	if err != nil {
		return err
	}
	if err = execute(); !r.started {
		point.Discard()
		return err
	}
	if err != nil {
		r.result.ExitCode = StatusRefused
	}
	r.result.Checkpoint = point.ID()
	if err := point.Finish(r.result.ExitCode); err != nil {
		r.say("warning: " + err.Error())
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

// account explains the denials and logs the run.
func (r *run) account(failure error) {
	result := &r.result
	if failure != nil {
		result.ExitCode, result.Failure = StatusRefused, failure.Error()
	}
	result.Denials, result.OmittedDenials = r.denials.Explain(r.profile, result.ExitCode != 0)
	if r.started && result.ExitCode != 0 && result.Signal == 0 {
		result.Withheld = denial.LikelyNeeded(r.profile, r.withheld, r.Args, r.Dir)
	}
	result.ObservedFiles = r.Explain && result.Sandbox.ObservesFiles
	if r.Explain && r.started && !result.ObservedFiles {
		r.sayUnobserved()
	}
	if !r.Internal && !r.nested {
		r.log()
	}
}

func (r *run) sayUnobserved() {
	switch {
	case r.nested:
		r.say("denials inside another sbx sandbox are observed and reported by the outer run")
	case r.result.ExitCode != 0 || r.Caller.Agent == "":
		// A hook turns --explain on for every line, and green ones need no remark.
		r.say(`this host cannot observe file denials, so only network denials are reported; "sbx doctor" says why`)
	}
}

// log ignores failure: a full disk must not change a command's status.
func (r *run) log() {
	record := audit.Record{
		Event: audit.Run, Command: r.line(), Workspace: r.profile.Workspace,
		Agent: r.Caller.Agent, Session: r.Caller.SessionID(),
	}
	records := []audit.Record{record}
	records[0].ExitCode = &r.result.ExitCode
	for _, warning := range r.result.Warnings {
		warned := record
		warned.Event, warned.Kind, warned.Target, warned.Reason = audit.Warning, warning.Kind, warning.Path, warning.Text
		records = append(records, warned)
	}
	record.Event = audit.Denial
	for _, entry := range r.result.Denials {
		record.Kind, record.Target, record.Rule, record.Count = string(entry.Kind), entry.Target, entry.Rule, entry.Count
		records = append(records, record)
	}
	_ = audit.Append(r.profile.Dirs, records...)
}
