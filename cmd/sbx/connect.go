package main

import (
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/netproxy"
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
		RunE: func(cmd *cobra.Command, args []string) error {
			conn, err := netproxy.Dial(cmd.Context(), os.Environ(), net.JoinHostPort(strings.Trim(args[0], "[]"), args[1]))
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close() }()
			return netproxy.Pipe(conn, cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
