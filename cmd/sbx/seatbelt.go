package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/seatbelt"
)

func newSeatbeltCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "seatbelt [flags]",
		Short: "Print the policy as a macOS Seatbelt profile",
		Long: `Print the Seatbelt profile that the policy compiles to on macOS. This works on
any system, with that system's workspace, home and toolchains. The temp
directory, the proxy's port and the log tag are examples: each run has its own.`,
		Example: `  sbx policy seatbelt
  sbx policy seatbelt --deny-read .env --publish 3000 > app.sb`,
		Args: cobra.NoArgs,
	}
	flags := addPolicyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		policy, err := effective.Load(*flags, effective.Options{GOOS: "darwin"})
		if err != nil {
			return err
		}
		sayEach(policy.Profile.Notices)
		listing, err := seatbelt.Compile(policy.Profile)
		if err != nil {
			return err
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), listing)
		return err
	}
	return cmd
}
