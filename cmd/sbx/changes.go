package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/tools/checkpoint"
	"github.com/sbx-run/sbx/profile"
)

type changesFlags struct {
	policy                     *profile.Flags
	patch, json, list, ignored bool
}

func newChangesCommand() *cobra.Command {
	var flags changesFlags
	cmd := &cobra.Command{
		Use:   "changes [ID]",
		Short: "Show what a command with a checkpoint changed",
		Long: `Show what changed in the workspace during "sbx exec --checkpoint", and what
deserves a second look. Without an ID, the latest checkpoint is shown.

Files that were ignored or unreadable when the command started are not covered:
there is no copy of them, but --ignored lists those that changed.`,
		Example: `  sbx exec --checkpoint -- make fix
  sbx changes
  sbx changes --patch
  sbx changes --list
  sbx changes 3 --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return flags.show(args) },
	}
	flags.policy = addPolicyFlags(cmd)
	cmd.Flags().BoolVarP(&flags.patch, "patch", "p", false, "print the diff")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print the diffstat and the diff, or the list, as JSON")
	cmd.Flags().BoolVar(&flags.list, "list", false, "list the workspace's checkpoints")
	cmd.Flags().BoolVar(&flags.ignored, "ignored", false, "list the ignored paths that changed")
	cmd.MarkFlagsMutuallyExclusive("list", "patch", "ignored")
	return cmd
}

func (f *changesFlags) show(args []string) error {
	id, rest, err := cutCheckpointID(args)
	switch {
	case err != nil:
		return err
	case len(rest) > 0:
		return fmt.Errorf("%q is not a checkpoint's number: sbx changes --list shows them", rest[0])
	case f.list && len(args) > 0:
		return errors.New("--list takes no ID: leave out one or the other")
	}
	workspace, err := f.open()
	if err != nil {
		return err
	}
	if f.list {
		return f.showList(workspace)
	}
	report, err := workspace.Changes(id, f.patch || f.json)
	switch {
	case err != nil:
		return err
	case f.json:
		err = writeIndentedJSON(os.Stdout, report)
	case f.ignored:
		_, err = fmt.Print(report.IgnoredText())
	case f.patch:
		_, err = fmt.Print(report.PatchText(isTerminal(os.Stdout)))
	default:
		_, err = fmt.Print(report.Text())
	}
	return errors.Join(err, report.Err())
}

func (f *changesFlags) showList(workspace *checkpoint.Workspace) error {
	list, err := workspace.List()
	if err != nil {
		return err
	}
	if f.json {
		return writeIndentedJSON(os.Stdout, list)
	}
	_, err = fmt.Print(list.Text())
	return err
}

// open goes on without a policy that no longer loads: the command under review
// may be what broke it, and the checkpoint has the policy of its own run.
func (f *changesFlags) open() (*checkpoint.Workspace, error) {
	located, err := locateCheckpoints(*f.policy)
	if err != nil {
		return nil, err
	}
	current, err := profile.Load(profile.Options{Flags: *f.policy})
	if err != nil {
		say("the policy does not load, so only that of the run applies: " + err.Error())
		return located, nil
	}
	return checkpoint.Open(current, say), nil
}

func locateCheckpoints(flags profile.Flags) (*checkpoint.Workspace, error) {
	if err := requireOutside("checkpoints are"); err != nil {
		return nil, err
	}
	workspace, dirs, err := profile.Locate(profile.Options{Flags: flags})
	if err != nil {
		return nil, err
	}
	return checkpoint.Open(&profile.Profile{Workspace: workspace, Dirs: dirs}, say), nil
}

// cutCheckpointID takes a leading number as the ID.
func cutCheckpointID(args []string) (id int, rest []string, err error) {
	if len(args) == 0 {
		return checkpoint.Latest, nil, nil
	}
	id, notNumber := strconv.Atoi(args[0])
	switch {
	case notNumber != nil:
		return checkpoint.Latest, args, nil //nolint:nilerr // It is a path.
	case id < 1:
		return 0, nil, fmt.Errorf("no checkpoint %d: they are numbered from 1", id)
	}
	return id, args[1:], nil
}
