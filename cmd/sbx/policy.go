package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// policyCommands holds a constructor for each subcommand of "sbx policy".
var policyCommands []func() *cobra.Command

func init() { commands = append(commands, newPolicyCommand) }

func newPolicyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Inspect, check and import policies",
		Example: `  sbx policy show
  sbx policy why write .git/hooks/pre-commit
  sbx policy import .vscode/settings.json > .sbx.yaml`,
		// Without RunE, cobra answers a misspelt subcommand with help and status 0.
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q; \"sbx policy --help\" lists them", args[0])
			}
			return cmd.Help()
		},
	}
	for _, newCommand := range policyCommands {
		cmd.AddCommand(newCommand())
	}
	return cmd
}
