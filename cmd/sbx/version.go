package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/version"
)

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print which build of sbx this is",
		Example: "  sbx version\n  sbx version --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				return writeJSONLine(cmd.OutOrStdout(), version.Current())
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), version.Current())
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the version, commit, Go version and platform as JSON")
	return cmd
}
