package main

import (
	"errors"
	"fmt"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/profile"
)

func newApprovalsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approvals",
		Short: "List, add and revoke the commands approved for a session",
		Example: `  sbx approvals
  sbx approvals revoke 3f2a91c0
  sbx approvals add --session build-7 -- 'git push origin main'`,
		Args: cobra.NoArgs,
		RunE: listApprovals,
	}
	list := &cobra.Command{Use: "list", Short: "List the approvals", Example: "  sbx approvals list", Args: cobra.NoArgs, RunE: listApprovals}
	cmd.AddCommand(list, newApprovalsAddCommand(), newApprovalsRevokeCommand())
	return cmd
}

func currentGrants() (profile.Dirs, []approval.Grant, error) {
	dirs, err := stateDirs("approvals are")
	if err != nil {
		return dirs, nil, err
	}
	grants, err := approval.Grants(dirs)
	return dirs, grants, err
}

func listApprovals(cmd *cobra.Command, _ []string) error {
	_, grants, err := currentGrants()
	if err != nil || len(grants) == 0 {
		return err
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tSESSION\tWORKSPACE\tCOMMAND")
	for _, grant := range grants {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", grant.ID, text.Escape(grant.Session), text.Escape(grant.Workspace), text.Escape(grant.Command))
	}
	return table.Flush()
}

func newApprovalsAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "add [flags] -- LINE",
		Short:   "Approve one exact line for a session, for an agent that cannot ask",
		Example: "  sbx approvals add --session build-7 -- 'git push origin main'",
		Args:    oneArgument("the whole line, in quotes"),
	}
	flags := addPolicyFlags(cmd)
	var request approval.Request
	cmd.Flags().StringVar(&request.Caller.Session, "session", "", "the session's `ID` (default: $SBX_SESSION)")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if err := requireOutside("approvals are"); err != nil {
			return err
		}
		if request.Profile, err = profile.Load(profile.Options{Flags: *flags}); err != nil {
			return err
		}
		request.Line = args[0]
		if err := request.Add(); err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), text.Escape("approved for session "+request.Caller.SessionID()+": "+request.Line))
		return err
	}
	return cmd
}

func newApprovalsRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke [ID | SESSION]...",
		Short: "Revoke approvals: those named, or else those of $SBX_SESSION",
		Example: `  sbx approvals revoke 3f2a91c0
  sbx approvals revoke build-7
  sbx approvals revoke --all`,
	}
	all := cmd.Flags().Bool("all", false, "revoke the approvals of every session")
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		if session := (approval.Caller{}).SessionID(); len(names) == 0 && session != "" {
			names = []string{session}
		}
		if len(names) == 0 && !*all {
			return errors.New(`name an approval or a session from "sbx approvals", or give --all`)
		}
		dirs, grants, err := currentGrants()
		if err != nil {
			return err
		}
		grants = slices.DeleteFunc(grants, func(g approval.Grant) bool {
			return !*all && !slices.Contains(names, g.ID) && !slices.Contains(names, g.Session)
		})
		if len(grants) == 0 && !*all {
			return fmt.Errorf(`no approval matches %s; "sbx approvals" lists them`, text.ShellJoin(names))
		}
		for _, grant := range grants {
			if err := approval.Revoke(dirs, grant); err != nil {
				return err
			}
			_, _ = fmt.Fprintln(cmd.OutOrStdout(), text.Escape("revoked "+grant.ID+": "+grant.Command))
		}
		return nil
	}
	return cmd
}
