package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/agent/setup"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/profile"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show which guarantees this host gives, and how",
		Long: `Show which guarantees this host gives, by which mechanism, and how to get the
rest. For each coding agent that is installed, show whether it would run sbx's hook
in this directory. Warn if the policy only observes the network, or does not load.
The status is 1 if this host cannot run commands in a sandbox.`,
		Example: `  sbx doctor
  sbx doctor --json | jq .gaps`,
		Args: cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		host, write := diagnose(), writeDiagnosis
		if *asJSON {
			write = writeIndentedJSON[diagnosis]
		}
		if err := write(cmd.OutOrStdout(), host); err != nil || host.Usable {
			return err
		}
		return exitStatus(1)
	}
	return cmd
}

// diagnosis is about the host, the coding agents that are installed on it, and the policy in force.
type diagnosis struct {
	execute.Diagnosis
	Agents []setup.Health  `json:"agents"`
	Policy []policyWarning `json:"policy"`
}

// policyWarning is a way in which runs here get less than the host's guarantees promise.
type policyWarning struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

func diagnose() diagnosis {
	found := diagnosis{execute.Diagnose(), []setup.Health{}, []policyWarning{}}
	self, _ := os.Executable()
	workspace, _, _ := profile.Locate(profile.Options{}) // there may be none
	if dirs, err := profile.UserDirs(os.Environ()); err == nil && !found.Nested {
		found.Agents = setup.CheckAll(self, dirs, workspace)
		found.Policy = append(found.Policy, policyWarnings()...)
	}
	return found
}

func policyWarnings() []policyWarning {
	policy, err := policyInForce()
	switch {
	case err != nil:
		return []policyWarning{{"invalid", err.Error()}}
	case policy.Profile.Network.Observe:
		return []policyWarning{{"observe", "network.observe is on (" + policy.Profile.Origin(profile.KeyObserve) + "): hosts that no rule names are let through, not refused\n" +
			"remedy: allow the hosts that \"sbx learn --from-log\" lists, and turn it off"}}
	}
	return nil
}

// policyInForce is that of the current directory. Where no run can start, as in
// home, it is the one that a new project would get.
func policyInForce() (*effective.Policy, error) {
	policy, err := effective.Load(profile.Flags{}, effective.Options{})
	if !errors.Is(err, profile.ErrNoWorkspace) {
		return policy, err
	}
	empty, err := os.MkdirTemp("", "sbx-doctor-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(empty)
	return effective.Load(profile.Flags{Workspace: empty}, effective.Options{Dir: empty})
}

func writeDiagnosis(out io.Writer, host diagnosis) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name, value string) { fmt.Fprintf(table, "  %s\t%s\n", text.Escape(name), text.Escape(value)) }
	section := func(title string, rows int) {
		if rows > 0 {
			fmt.Fprintf(table, "\n%s\n", title)
		}
	}

	fmt.Fprintln(table, "Host")
	row("sbx", host.SbxVersion)
	row("backend", host.Backend)
	if host.Kernel != "" {
		row("kernel", host.Kernel)
	}
	if host.LandlockABI > 0 {
		row("Landlock ABI", fmt.Sprint(host.LandlockABI))
	}
	if len(host.Mechanisms) > 0 {
		row("mechanisms", strings.Join(host.Mechanisms, ", "))
	}
	section("Guarantees", len(host.Guarantees))
	for _, guarantee := range host.Guarantees {
		row(guarantee.Name, guarantee.Mechanism)
	}
	section("Limits", len(host.Limits))
	for _, limit := range host.Limits {
		row(limit.Name, string(limit.Mechanism)+": "+limit.Bounds)
	}
	section("Missing", len(host.Missing))
	for _, missing := range host.Missing {
		row(missing.Mechanism, missing.Cause)
		row("", "remedy: "+missing.Remedy)
	}
	section("Accepted gaps", len(host.Gaps))
	for _, gap := range host.Gaps {
		row(gap.ID, gap.Text)
	}
	section("Agents", len(host.Agents))
	for _, health := range host.Agents {
		state := "NOT PROTECTED"
		if health.Runs {
			state = "hook in " + health.Hook
		}
		row(string(health.Agent), state)
		for _, problem := range health.Problems {
			row("", problem.Cause)
			row("", "remedy: "+problem.Remedy)
		}
	}
	section("Policy", len(host.Policy))
	for _, warning := range host.Policy {
		name := warning.ID
		for line := range strings.SplitSeq(warning.Text, "\n") {
			row(name, line)
			name = ""
		}
	}
	fmt.Fprintln(table)
	for line := range strings.SplitSeq(host.Verdict, "\n") {
		fmt.Fprintln(table, text.Escape(line))
	}
	return table.Flush()
}
