package main

import (
	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/profile"
)

// addPolicyFlags gives cmd the flags that every command that loads a policy
// has. None splits its value at commas, which a path may hold.
func addPolicyFlags(cmd *cobra.Command) *profile.Flags {
	var values profile.Flags
	flags := cmd.Flags()
	flags.StringArrayVar(&values.Policies, "policy", nil, "also load the policy in `FILE`, and trust it for this run")
	addWorkspaceFlag(cmd, &values)
	flags.StringArrayVar(&values.Use, "use", nil, "use a `PRESET`: strict, read-only, gpu or browser")
	flags.StringArrayVar(&values.AllowRead, "allow-read", nil, "allow reading `PATH` (relative to the workspace)")
	flags.StringArrayVar(&values.AllowWrite, "allow-write", nil, "allow writing `PATH`; one that ends in / is created")
	flags.StringArrayVar(&values.DenyRead, "deny-read", nil, "deny reading and writing `PATH`")
	flags.StringArrayVar(&values.DenyWrite, "deny-write", nil, "deny writing `PATH`")
	flags.StringArrayVar(&values.DenyNames, "deny-name", nil, "hide files at any depth of the workspace by a `PATTERN`, such as '*.key'")
	flags.StringArrayVar(&values.MaskNames, "mask-name", nil, "show dotenv files that match a `PATTERN` with placeholders for their secrets")
	flags.StringArrayVar(&values.AllowDomains, "allow-domain", nil, "allow a `DOMAIN`: example.com, '*.example.com' or example.com:22")
	flags.StringArrayVar(&values.DenyDomains, "deny-domain", nil, "deny a `DOMAIN`")
	flags.StringArrayVar(&values.ReadOnlyDomains, "read-only-domain", nil, "allow a `DOMAIN` for requests that only read, such as git clone")
	flags.StringArrayVar(&values.Secrets, "secret", nil, "let the command use a variable's secret at a host without holding it: `NAME@HOST`")
	flags.StringArrayVar(&values.AllowAddresses, "allow-address", nil, "let allowed names resolve to a non-public `RANGE` or address")
	flags.StringArrayVar(&values.AllowPorts, "allow-port", nil, "allow raw TCP to `[HOST:]PORT`; without a host, on this machine's loopback")
	flags.StringArrayVar(&values.Publish, "publish", nil, "let this machine reach the command's server on `PORT`")
	flags.StringArrayVar(&values.AllowSockets, "allow-socket", nil, "allow the Unix socket at `PATH`")
	flags.StringArrayVar(&values.Env, "env", nil, "pass on or set a variable: `NAME[=VALUE]`")
	flags.BoolVar(&values.Observe, "observe", false, "let through the public hosts that no rule names, and record them")
	flags.BoolVar(&values.NoNamespaces, "no-namespaces", false, "on Linux, do without namespaces, as on a hosted CI runner or in Docker")
	return &values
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
