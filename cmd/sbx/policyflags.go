package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/profile"
)

// addPolicyFlags gives cmd the flags that every command that loads a policy
// has. None splits its value at commas, which a path may hold.
func addPolicyFlags(cmd *cobra.Command) *profile.Flags {
	var values profile.Flags
	flags := cmd.Flags()
	flags.Var((*repeated)(&values.Policies), "policy", "also load the policy in `FILE`, and trust it for this run")
	addWorkspaceFlag(cmd, &values)
	flags.Var((*repeated)(&values.Use), "use", "use a `PRESET`: strict, read-only, gpu or browser")
	flags.Var((*repeated)(&values.AllowRead), "allow-read", "allow reading `PATH` (relative to the workspace)")
	flags.Var((*repeated)(&values.AllowWrite), "allow-write", "allow writing `PATH`; one that ends in / is created")
	flags.Var((*repeated)(&values.DenyRead), "deny-read", "deny reading and writing `PATH`")
	flags.Var((*repeated)(&values.DenyWrite), "deny-write", "deny writing `PATH`")
	flags.Var((*repeated)(&values.AllowDomains), "allow-domain", "allow a `DOMAIN`: example.com, '*.example.com' or example.com:22")
	flags.Var((*repeated)(&values.DenyDomains), "deny-domain", "deny a `DOMAIN`")
	flags.Var((*repeated)(&values.AllowAddresses), "allow-address", "let allowed names resolve to a non-public `RANGE` or address")
	flags.Var((*repeated)(&values.AllowPorts), "allow-port", "allow raw TCP to `[HOST:]PORT`; without a host, on this machine's loopback")
	flags.Var((*repeated)(&values.Publish), "publish", "let this machine reach the command's server on `PORT`")
	flags.Var((*repeated)(&values.AllowSockets), "allow-socket", "allow the Unix socket at `PATH`")
	flags.Var((*repeated)(&values.Env), "env", "pass on or set a variable: `NAME[=VALUE]`")
	return &values
}

// repeated is a flag that may be given several times. pflag's own formats its
// default as CSV, with a buffer for each flag at every start.
type repeated []string

func (r *repeated) String() string { return strings.Join(*r, " ") }
func (*repeated) Type() string     { return "stringArray" } // which tells cobra to keep completing it

func (r *repeated) Set(value string) error {
	*r = append(*r, value)
	return nil
}

func addWorkspaceFlag(cmd *cobra.Command, values *profile.Flags) {
	cmd.Flags().StringVar(&values.Workspace, "workspace", "", "make `DIR` the workspace (default: the enclosing project)")
}

// addCallerFlags adds the flags with which a hook marks the lines that it writes.
func addCallerFlags(cmd *cobra.Command, caller *approval.Caller) {
	cmd.Flags().StringVar(&caller.Agent, "agent", "", "the agent whose hook wrote this line")
	cmd.Flags().StringVar(&caller.Session, "session", "", "the agent's session")
	cmd.Flags().StringVar(&caller.Ticket, "ticket", "", "proof that the agent's prompt approved this line")
	for _, name := range []string{"agent", "session", "ticket"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
}
