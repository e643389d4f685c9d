package main

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/tools/ci"
)

func newStepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "step [flags] SCRIPT [ARG...]",
		Short: "Run one CI step in the sandbox",
		Long: `Run a script in the sandbox with bash -eo pipefail, and report what was denied.

In GitHub Actions the step can write its outputs and its summary, but not
GITHUB_ENV or GITHUB_PATH, and cannot read the checkout's credentials. Denials
become annotations and a table in the summary.`,
		Example: `  sbx step ci/test.sh
  shell: sbx step {0}
  shell: sbx step --base-policy --allow-runner path {0}`,
	}
	cmd.Flags().SetInterspersed(false) // flags after the script's name are the script's
	policyFlags := addPolicyFlags(cmd)
	flags := addRunFlags(cmd, policyFlags)
	grants := cmd.Flags().StringSlice("allow-runner", nil, "in GitHub Actions, open `WHAT`: env (GITHUB_ENV), path (GITHUB_PATH), artifacts (GITHUB_ARTIFACTS) or credentials")
	base := cmd.Flags().String("base-policy", "", "trust .sbx.yaml as it is in the base branch; outside GitHub and GitLab, give its `COMMIT` after a =")
	cmd.Flags().Lookup("base-policy").NoOptDefVal = ci.FindBase

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New(`no script given; use sbx step SCRIPT, or "shell: sbx step {0}" in a workflow`)
		}
		if cmd.Flags().Changed("base-policy") && *base == "" {
			return errors.New("--base-policy= names no commit, as if its variable were unset; give the commit's hash")
		}
		log := io.Writer(os.Stderr)
		if flags.quiet {
			log = io.Discard
		}
		result, err := ci.Run(ci.Options{
			Script: args[0], Args: args[1:], Flags: *policyFlags, Grants: *grants, Base: *base, Log: log,
			Execute: func(request execute.Request) (execute.Result, error) {
				request.Exiting = true
				return flags.execute(request)
			},
		})
		if err != nil {
			return err
		}
		return flags.exit(result)
	}
	return cmd
}
