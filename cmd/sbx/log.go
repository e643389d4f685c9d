package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/report/audit"
)

// logOptions are the flags of sbx log.
type logOptions struct {
	filter          audit.Filter
	events          []string
	since           string
	last, top       int
	asJSON, summary bool
}

func newLogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show the audit log of runs, denials, approvals, elevations and warnings",
		Example: `  sbx log --last 20
  sbx log --summary --since 7d
  sbx log --event denial --kind connect --workspace .
  sbx log --event elevation --json`,
		Args: cobra.NoArgs,
	}
	var o logOptions
	flags := cmd.Flags()
	flags.StringSliceVar(&o.events, "event", nil, "only this `EVENT`: run, denial, approval, elevation or warning")
	flags.StringVar(&o.filter.Kind, "kind", "", "only denials, elevations or warnings of this `KIND`, such as read, write or connect")
	flags.StringVar(&o.since, "since", "", "only from `WHEN` on: 90m, 7d, 2026-01-31 or an RFC 3339 time")
	flags.StringVar(&o.filter.Workspace, "workspace", "", "only workspaces at or below `DIR`")
	flags.StringVar(&o.filter.Session, "session", "", "only the session with this `ID`")
	flags.StringVar(&o.filter.Agent, "agent", "", "only what this `AGENT` asked for")
	flags.StringVar(&o.filter.Text, "grep", "", "only records whose command, target, rule or reason holds `TEXT`")
	flags.IntVarP(&o.last, "last", "n", 0, "only the last `N` records")
	flags.BoolVar(&o.summary, "summary", false, "count the events, and list the most denied paths and hosts")
	flags.IntVar(&o.top, "top", 10, "list `N` paths and N hosts in the summary")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON Lines, or the summary as JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		records, err := o.read()
		if err != nil {
			return err
		}
		return o.print(cmd.OutOrStdout(), records)
	}
	return cmd
}

func (o logOptions) read() (records []audit.Record, err error) {
	if o.last < 0 || o.top < 0 {
		return nil, errors.New("--last and --top cannot be negative")
	}
	if o.filter.Events, err = audit.ParseEvents(o.events); err != nil {
		return nil, fmt.Errorf("--event: %w", err)
	}
	if err := o.filter.CheckKind(); err != nil {
		return nil, fmt.Errorf("--kind: %w", err)
	}
	if o.filter.Since, err = audit.ParseSince(o.since, time.Now()); err != nil {
		return nil, fmt.Errorf("--since: %w", err)
	}
	if o.filter.Workspace != "" {
		if o.filter.Workspace, err = filepath.Abs(o.filter.Workspace); err != nil {
			return nil, err
		}
		// A workspace that is gone can still be looked up by its name.
		if resolved, err := filepath.EvalSymlinks(o.filter.Workspace); err == nil {
			o.filter.Workspace = resolved
		}
	}
	dirs, err := stateDirs("the audit log is")
	if err != nil {
		return nil, err
	}
	records, damaged, err := audit.Read(dirs, o.filter)
	if damaged > 0 {
		say(fmt.Sprintf("skipped damaged lines in the audit log: %d", damaged))
	}
	if o.last > 0 {
		records = records[max(0, len(records)-o.last):]
	}
	return records, err
}

func (o logOptions) print(out io.Writer, records []audit.Record) (err error) {
	switch {
	case o.summary && o.asJSON:
		return writeJSONLine(out, audit.Summarize(records, o.top))
	case o.summary:
		_, err = fmt.Fprint(out, audit.Summarize(records, o.top))
		return err
	}
	for _, record := range records {
		if o.asJSON {
			err = writeJSONLine(out, record)
		} else {
			_, err = fmt.Fprintln(out, record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
