package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/gate/agent/setup"
	"github.com/sbx-run/sbx/profile"
)

func newSetupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup AGENT",
		Short: "Put a coding agent's commands and file tools under the policy",
		Long: `Add "sbx hook" to an agent's settings, keeping their other keys and comments, and
carry the agent's own rules over. It warns of each rule that it cannot carry, and of
whatever would keep the hook from running. It is safe to run again.

Agents: ` + strings.Join(agent.Names(), ", ") + ".",
		Example: `  sbx setup claude --dry-run
  sbx setup claude
  sbx setup cursor --project
  sbx setup claude --remove`,
		ValidArgs: agent.Names(),
	}
	var options setup.Options
	dryRun := cmd.Flags().Bool("dry-run", false, "show the changes and make none")
	project := cmd.Flags().Bool("project", false, "change this workspace's settings instead of the user's")
	cmd.Flags().BoolVar(&options.Remove, "remove", false, "take the hook and the carried rules out again")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if options.Agent, err = agentArgument(args); err != nil {
			return err
		}
		if options.Self, err = os.Executable(); err != nil {
			return err
		}
		if *project {
			options.Project, options.Dirs, err = profile.Locate(profile.Options{})
		} else {
			options.Dirs, err = profile.UserDirs(os.Environ())
		}
		options.Workspace, _, _ = profile.Locate(profile.Options{}) // setup also works outside a project
		if err != nil {
			return err
		}
		plan, err := setup.Prepare(options)
		if err != nil {
			return err
		}
		return carryOutSetup(cmd.OutOrStdout(), plan, *dryRun)
	}
	return cmd
}

func carryOutSetup(out io.Writer, plan setup.Plan, dryRun bool) error {
	show := func(line string) { _, _ = fmt.Fprintln(out, text.Escape(line)) }
	if len(plan.Changes) == 0 {
		show("nothing to change")
	}
	for _, change := range plan.Changes {
		if dryRun {
			for line := range strings.Lines(strings.ReplaceAll(change.Diff(), "\t", "    ")) {
				show(strings.TrimRight(line, "\r\n"))
			}
			continue
		}
		if err := change.Apply(); err != nil {
			return err
		}
		if len(change.After) == 0 {
			show("removed " + change.Path)
		} else {
			show("wrote " + change.Path)
		}
	}
	sayEach(plan.Notes)
	return nil
}
