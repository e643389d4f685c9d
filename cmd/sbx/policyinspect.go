package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/tools/policylint"
	"github.com/sbx-run/sbx/internal/tools/policyview"
)

func newPolicyShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Print the effective policy, with each rule's origin",
		Example: `  sbx policy show
  sbx policy show --json --policy ci.yaml`,
		Args: cobra.NoArgs,
	}
	flags := addPolicyFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := inspectPolicy(*flags)
		if err != nil {
			return err
		}
		if *asJSON {
			return writeIndentedJSON(cmd.OutOrStdout(), policyview.Summarize(p))
		}
		return policyview.Summarize(p).WriteText(cmd.OutOrStdout())
	}
	return cmd
}

func newPolicyWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why {read PATH | write PATH | connect HOST:PORT | request METHOD URL | run LINE}",
		Short: "Say whether something is allowed, and by which rule",
		Long: `Say whether something is allowed, and by which rule. The status is 0 if it is,
and 1 if it is not. Nothing is tried, and no name is looked up.`,
		Example: `  sbx policy why read ~/.ssh/id_ed25519
  sbx policy why --allow-domain '*.example.com' connect api.example.com:443
  sbx policy why --read-only-domain example.com request POST https://example.com/v1/items
  sbx policy why run 'make test && git push'`,
		ValidArgs: []string{"read", "write", "connect", "request", "run"},
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 && (len(args) != 3 || args[0] != "request") {
				return errors.New("ask one of: read PATH, write PATH, connect HOST:PORT, request METHOD URL, run 'LINE' (in quotes)")
			}
			return nil
		},
	}
	flags := addPolicyFlags(cmd)
	cmd.Flags().StringVar(&flags.Mode, "mode", "", "judge a line in this `MODE`: standard, always-ask or allow-all")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := inspectPolicy(*flags)
		if err != nil {
			return err
		}
		answer, err := policyview.Why(p, args[0], strings.Join(args[1:], " "))
		switch {
		case err != nil:
		case *asJSON:
			err = writeIndentedJSON(cmd.OutOrStdout(), answer)
		default:
			err = answer.WriteText(cmd.OutOrStdout())
		}
		if err == nil && !answer.Allowed {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func newPolicyCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [FILE...]",
		Short: "Load the policy and warn of rules that do too little or too much",
		Long: `Load the policy and warn of rules that do too little or too much. Each FILE is
loaded as with --policy. The status is 125 if the policy does not load, and
otherwise 0; with --strict, a warning makes it 1.`,
		Example: `  sbx policy check
  sbx policy check --strict .sbx.yaml`,
	}
	flags := addPolicyFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	strict := cmd.Flags().Bool("strict", false, "exit 1 if there is a warning")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		flags.Policies = append(flags.Policies, files...)
		p, err := inspectPolicy(*flags)
		if err != nil {
			return err
		}
		warnings := policylint.Check(p, os.Getenv("PATH"))
		if err = writeWarnings(cmd.OutOrStdout(), warnings, *asJSON); err == nil && *strict && len(warnings) > 0 {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func writeWarnings(out io.Writer, warnings []policylint.Warning, asJSON bool) error {
	if asJSON {
		return writeIndentedJSON(out, struct {
			Version  int                  `json:"version"`
			Warnings []policylint.Warning `json:"warnings"`
		}{1, warnings})
	}
	if len(warnings) == 0 {
		_, err := fmt.Fprintln(out, "ok: the policy loads, and no check found anything")
		return err
	}
	for _, w := range warnings {
		if _, err := fmt.Fprintf(out, "warning: %s: %s [%s]\n", text.Escape(w.Origin), text.Escape(w.Message), w.Check); err != nil {
			return err
		}
	}
	return nil
}

func newPolicySchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a policy file, for editors",
		Example: `  sbx policy schema > sbx.schema.json
  # then start .sbx.yaml with:  # yaml-language-server: $schema=sbx.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return writeIndentedJSON(cmd.OutOrStdout(), policyview.PolicySchema())
		},
	}
}
