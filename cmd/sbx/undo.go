package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/tools/checkpoint"
	"github.com/sbx-run/sbx/profile"
)

type undoFlags struct {
	policy             profile.Flags
	yes, force, dryRun bool
}

func newUndoCommand() *cobra.Command {
	var flags undoFlags
	cmd := &cobra.Command{
		Use:   "undo [ID] [PATH...]",
		Short: "Take back what a command with a checkpoint changed",
		Long: `Restore the files that changed during "sbx exec --checkpoint", after showing
what will be done and asking. Without an ID, the latest checkpoint is undone.
An undo is a checkpoint too, so a second "sbx undo" takes back the first.

If a file has changed again since, nothing is changed and the status is 1.
A file that may be the only copy of an ignored one, as after "mv .env saved",
stays unless you both name it and pass --force.
Network requests, commits and changes to ignored files cannot be taken back.`,
		Example: `  sbx undo
  sbx undo 3 --dry-run
  sbx undo 3 src/parser_test.go
  sbx undo --yes --force`,
		RunE: func(_ *cobra.Command, args []string) error {
			err := flags.undo(args)
			if !errors.Is(err, checkpoint.ErrConflict) {
				return err
			}
			sayEach(strings.Split(err.Error(), "\n"))
			return exitStatus(1)
		},
	}
	addWorkspaceFlag(cmd, &flags.policy)
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&flags.force, "force", false, "also overwrite files that have changed again since")
	cmd.Flags().BoolVarP(&flags.dryRun, "dry-run", "n", false, "only show what would be done")
	return cmd
}

func (f *undoFlags) undo(args []string) error {
	id, paths, err := cutCheckpointID(args)
	if err != nil {
		return err
	}
	for i, path := range paths {
		if path == "" {
			return errors.New("a path is empty: name . to mean the current directory")
		}
		if paths[i], err = filepath.Abs(path); err != nil {
			return err
		}
	}
	workspace, err := locateCheckpoints(f.policy)
	if err != nil {
		return err
	}
	plan, err := workspace.PlanUndo(id, paths)
	if err != nil {
		return err
	}
	if _, err := fmt.Print(plan.Text()); err != nil {
		return err
	}
	if err := plan.Err(); err != nil && !f.force {
		return err
	}
	if f.dryRun || len(plan.Steps) == 0 && !plan.Finishes() {
		return nil
	}
	if !f.yes && !confirm("\nGo ahead?") {
		say("nothing was changed: answer y, or pass --yes")
		return exitStatus(1)
	}
	undo, err := workspace.Undo(plan, f.force)
	if err == nil {
		fmt.Printf("\nDone. sbx undo %d takes this back.\n", undo)
	}
	return err
}
