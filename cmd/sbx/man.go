//go:build sbxdoc

package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/version"
	"github.com/sbx-run/sbx/internal/tools/manpage"
)

// Only "make share" builds this command; the installed binary lacks it.
func init() { buildOnlyCommands = append(buildOnlyCommands, newManCommand) }

func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man UNIX-TIME",
		Short:  "Print the manual page, with that date",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			seconds, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), manpage.Render(cmd.Root(), version.String(), time.Unix(seconds, 0)))
			return err
		},
	}
}
