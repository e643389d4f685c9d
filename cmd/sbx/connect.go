package main

import (
	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/tools/insandbox"
)

func newConnectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "connect HOST PORT",
		Short: "Join standard input and output to a server, through the proxy",
		Long: `Join standard input and output to a TCP server, through the proxy that
https_proxy or all_proxy names. Inside the sandbox that is sbx's own proxy, so
the policy applies. sbx sets git up to use this for SSH.`,
		Example: "  ssh -o ProxyCommand='sbx connect %h %p' git@git.example.com",
		Hidden:  true,
		Args:    cobra.ExactArgs(2),
		RunE:    func(_ *cobra.Command, args []string) error { return insandbox.Connect(args[0], args[1]) },
	}
}
