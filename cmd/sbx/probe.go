package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/tools/probe"
)

const probeHelper = "probe-helper"

func newProbeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Prove the policy with harmless probes",
		Long: `Try what the policy allows and denies, in the same sandbox that "sbx exec"
uses. A denial counts only if the same action works outside. No secret is read,
no file is changed, and no host is contacted without --online.

The status is 1 if any probe fails.`,
		Example: `  sbx probe
  sbx probe --policy ci.yaml --format junit > probe.xml
  sbx probe --allow-domain packages.example.com --online`,
		Args: cobra.NoArgs,
	}
	flags := addPolicyFlags(cmd)
	format := cmd.Flags().String("format", "text", "print as `FORMAT`: text, json or junit")
	online := cmd.Flags().Bool("online", false, "also contact the allowed hosts")
	cmd.RunE = func(*cobra.Command, []string) error {
		if !slices.Contains([]string{"text", "json", "junit"}, *format) {
			return fmt.Errorf("--format %q is not known: use text, json or junit", *format)
		}
		report, err := probe.Run(probe.Options{Flags: *flags, Online: *online, Self: []string{probeHelper}, Say: say})
		if err == nil {
			err = printProbeReport(report, *format)
		}
		if err == nil && report.Failed > 0 {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func printProbeReport(report *probe.Report, format string) (err error) {
	switch format {
	case "json":
		return writeIndentedJSON(os.Stdout, report)
	case "junit":
		_, err = os.Stdout.Write(report.JUnit())
	default:
		colour := isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		_, err = fmt.Print(report.Text(colour))
	}
	return err
}

func newProbeHelperCommand() *cobra.Command {
	return &cobra.Command{
		Use:    probeHelper,
		Short:  "The processes that sbx probe starts",
		Hidden: true,
		RunE:   func(_ *cobra.Command, args []string) error { return probe.Helper(args) },
	}
}
