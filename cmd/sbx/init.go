package main

import (
	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/tools/starter"
)

func newInitCommand() *cobra.Command {
	var workspace string
	var force, printOnly bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a starting .sbx.yaml for this project",
		Long: `Write a short .sbx.yaml at the workspace root, and trust it.

It allows the registries that your installed tools are set to use, and masks
the secrets in .env files at any depth. Nothing in the workspace is run, and
the project's own settings add no host.`,
		Example: "  sbx init\n  sbx init --print\n  sbx init --force --workspace ~/src/app",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			first, err := starter.New(cmd.Context(), workspace)
			if err != nil {
				return err
			}
			if !printOnly {
				if err := first.Save(force); err != nil {
					return err
				}
				say("wrote and trusted " + first.Path)
			}
			_, err = cmd.OutOrStdout().Write(first.Content)
			for _, notice := range first.Notices {
				say(notice)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&workspace, "workspace", "", "the project's root `DIR`")
	cmd.Flags().BoolVar(&force, "force", false, "replace an existing .sbx.yaml")
	cmd.Flags().BoolVar(&printOnly, "print", false, "only print the policy")
	cmd.MarkFlagsMutuallyExclusive("force", "print")
	return cmd
}
