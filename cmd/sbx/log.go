package main

import (
	"bufio"
	"cmp"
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
		if err := o.completeFilter(); err != nil {
			return err
		}
		out := bufio.NewWriter(cmd.OutOrStdout())
		err := o.print(out)
		return cmp.Or(err, out.Flush())
	}
	return cmd
}

// completeFilter checks the flags, and fills in the rest of o.filter from them.
func (o *logOptions) completeFilter() (err error) {
	if o.last < 0 || o.top < 0 {
		return errors.New("--last and --top cannot be negative")
	}
	if o.filter.Events, err = audit.ParseEvents(o.events); err != nil {
		return fmt.Errorf("--event: %w", err)
	}
	if err := o.filter.CheckKind(); err != nil {
		return fmt.Errorf("--kind: %w", err)
	}
	if o.filter.Since, err = audit.ParseSince(o.since, time.Now()); err != nil {
		return fmt.Errorf("--since: %w", err)
	}
	if o.filter.Workspace != "" {
		if o.filter.Workspace, err = filepath.Abs(o.filter.Workspace); err != nil {
			return err
		}
		// A workspace that is gone can still be looked up by its name.
		if resolved, err := filepath.EvalSymlinks(o.filter.Workspace); err == nil {
			o.filter.Workspace = resolved
		}
	}
	return nil
}

// scan visits the selected records. It holds none in memory, except those that
// --last asks for.
func (o *logOptions) scan(visit func(audit.Record) error) error {
	dirs, err := stateDirs("the audit log is")
	if err != nil {
		return err
	}
	var last []audit.Record
	damaged, err := audit.Scan(dirs, o.filter, func(record audit.Record) error {
		if o.last == 0 {
			return visit(record)
		}
		last = append(last[max(0, len(last)+1-o.last):], record)
		return nil
	})
	if damaged > 0 {
		say(fmt.Sprintf("skipped damaged lines in the audit log: %d", damaged))
	}
	for i := 0; i < len(last) && err == nil; i++ {
		err = visit(last[i])
	}
	return err
}

func (o *logOptions) print(out io.Writer) error {
	var counter audit.Counter
	err := o.scan(func(record audit.Record) (err error) {
		switch {
		case o.summary:
			counter.Add(record)
		case o.asJSON:
			err = writeJSONLine(out, record)
		default:
			_, err = fmt.Fprintln(out, record)
		}
		return err
	})
	switch {
	case err != nil || !o.summary:
	case o.asJSON:
		err = writeJSONLine(out, counter.Summary(o.top))
	default:
		_, err = fmt.Fprint(out, counter.Summary(o.top))
	}
	return err
}
