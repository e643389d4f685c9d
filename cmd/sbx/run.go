package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/tools/agentrun"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] AGENT [ARG...]",
		Short: "Run a whole coding agent in the sandbox",
		Long: `Run a coding agent in the sandbox, with its file tools, plug-ins and MCP servers.
It gets its model's hosts, a placeholder for its API key, and a private directory
for this workspace that shows your settings. sbx's flags come first; all that
follows AGENT is the agent's.

Agents: ` + strings.Join(agentrun.Names(), ", ") + `, and those under "agents" in your policy.`,
		Example: `  sbx run claude
  sbx run --checkpoint codex exec 'fix the failing test'
  sbx run --dry-run gemini`,
		ValidArgs: agentrun.Names(),
	}
	cmd.Flags().SetInterspersed(false)
	policyFlags := addPolicyFlags(cmd)
	flags := addRunFlags(cmd, policyFlags)
	dryRun := cmd.Flags().Bool("dry-run", false, "show what the agent would get and why, and start nothing")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name an agent: " + strings.Join(agentrun.Names(), ", "))
		}
		launch, err := agentrun.New(*policyFlags, args[0], args[1:])
		if err != nil {
			return err
		}
		if *dryRun {
			described, err := launch.Describe()
			if err == nil {
				_, err = cmd.OutOrStdout().Write(described)
			}
			return err
		}
		request, err := launch.Request()
		if err != nil {
			return err
		}
		request.Exiting = true
		result, err := flags.execute(request)
		if err != nil {
			return err
		}
		return flags.exit(result)
	}
	return cmd
}

func newRunHookCommand() *cobra.Command {
	cmd := &cobra.Command{Use: agentrun.HookCommand + " AGENT", Short: "Pass an agent's tool call to the sbx run around it", Hidden: true}
	after := cmd.Flags().Bool("after", false, "the tool has run")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), hookPatience)
		defer cancel()
		name, err := agentArgument(args)
		if err != nil {
			return blockBecause(err)
		}
		answer, err := agentrun.Forward(ctx, name, *after, cmd.InOrStdin())
		switch {
		case err != nil && *after: // a lost hint must not cost the model the tool's result
			answer = []byte("{}\n")
		case err != nil:
			return blockBecause(err)
		}
		_, err = cmd.OutOrStdout().Write(answer)
		return err
	}
	return cmd
}
