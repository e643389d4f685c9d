package main

import (
	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/tools/installscript"
)

func newInstallScriptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install-script CMD [ARG...]",
		Short: "Run part of a package's install script, excusing a failure to set up git hooks",
		Long: `Run part of a package's install script, excusing a failure to set up git hooks.
Inside the sandbox, sbx has the package managers do this.`,
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			status, err := installscript.Run(args, say)
			if err == nil && status != 0 {
				return exitStatus(status)
			}
			return err
		},
	}
}
