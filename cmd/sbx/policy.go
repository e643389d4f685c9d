package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
)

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
	cmd.AddCommand(newPolicyShowCommand(), newPolicyWhyCommand(), newPolicyCheckCommand(),
		newPolicySchemaCommand(), newPolicyImportCommand(), newSeatbeltCommand())
	return cmd
}

// inspectPolicy loads the policy that a run would get and says its notices. It
// creates nothing.
func inspectPolicy(flags profile.Flags) (*profile.Profile, error) {
	inside := run.Inside()
	policy, err := effective.Load(flags, effective.Options{Nested: inside})
	if err != nil {
		return nil, err
	}
	if inside {
		say("this is inside a sandbox, whose own policy also applies and may hide policy files")
	}
	sayEach(policy.Profile.Notices)
	return policy.Profile, nil
}
