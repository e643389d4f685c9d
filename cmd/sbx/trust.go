package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/policyview"
	"github.com/sbx-run/sbx/profile"
)

func newTrustCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Approve the workspace's .sbx.yaml",
		Long: `Show what the workspace's .sbx.yaml allows, and approve it. Until then the file
can only tighten the policy. An approval covers this content, in every worktree
of the repository; a changed file needs a new one.`,
		Example: `  sbx trust
  sbx trust --yes      # without a question, as in a script
  sbx trust --revoke`,
		Args: cobra.NoArgs,
	}
	var flags profile.Flags
	addWorkspaceFlag(cmd, &flags)
	yes := cmd.Flags().BoolP("yes", "y", false, "approve without asking")
	revoke := cmd.Flags().Bool("revoke", false, "forget every approval for this repository")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// The file rules are what stops it. This only gives the reason.
		if run.Inside() {
			return errors.New("a policy cannot be trusted from inside a sandbox; run sbx trust outside it")
		}
		workspace, dirs, err := profile.Locate(profile.Options{Flags: flags})
		if err != nil {
			return err
		}
		if !*revoke {
			return trustWorkspace(cmd.OutOrStdout(), dirs, workspace, *yes)
		}
		count, err := profile.Distrust(dirs, workspace)
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Approvals forgotten for %s: %d\n", text.Escape(workspace), count)
		}
		return err
	}
	return cmd
}

// trustWorkspace reads the file once, so that what is approved is what was shown.
func trustWorkspace(out io.Writer, dirs profile.Dirs, workspace string, yes bool) error {
	content, err := profile.ReadWorkspaceFile(workspace)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no %s to trust; \"sbx init\" writes one", workspace, profile.FileName)
	}
	if err != nil {
		return err
	}
	document, err := profile.Parse(profile.FileName, content)
	if err != nil {
		return err
	}
	path := text.Escape(filepath.Join(workspace, profile.FileName))
	// An unreadable record is reported, or replaced, by Trust below.
	if trusted, _ := profile.IsTrusted(dirs, workspace, content); trusted {
		fmt.Fprintln(out, path, "is already trusted.")
		return nil
	}
	if err := policyview.WriteReview(out, path, document); err != nil {
		return err
	}
	if !yes {
		if err := confirmTrust(); err != nil {
			return err
		}
	}
	if err := profile.Trust(dirs, workspace, content); err != nil {
		return err
	}
	fmt.Fprintln(out, "Trusted.")
	return nil
}

func confirmTrust() error {
	if !isTerminal(os.Stdin) {
		return errors.New("there is no terminal to ask on; review the file, then run sbx trust --yes")
	}
	if confirm("Trust it?") {
		return nil
	}
	say("not trusted: the file still only tightens the policy")
	return exitStatus(1)
}
