// Package insandbox is what tools inside a sandbox start sbx for: ssh to get through
// the proxy, and package managers to run an install script. The program that they
// start may be one that embeds sbx, so their first argument is one that no
// program would use for itself.
package insandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/gitrepo"
	"github.com/sbx-run/sbx/internal/tools/installscript"
	"github.com/sbx-run/sbx/netproxy"
)

// Serve does what a program's arguments ask, if they are meant for this package,
// and returns the status to exit with.
func Serve(args []string) (status int, served bool, err error) {
	switch {
	case len(args) == 3 && args[0] == gitrepo.ConnectArg:
		return 0, true, Connect(args[1], args[2])
	case len(args) > 1 && args[0] == installscript.Subcommand:
		status, err = installscript.Run(args[1:], func(line string) { fmt.Fprintln(os.Stderr, "sbx:", text.Escape(line)) })
		return status, true, err
	}
	return 0, false, nil
}

// Connect joins the standard input and output to a server, through the proxy.
func Connect(host, port string) error {
	conn, err := netproxy.Dial(context.Background(), os.Environ(), net.JoinHostPort(strings.Trim(host, "[]"), port))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return netproxy.Pipe(conn, os.Stdin, os.Stdout)
}
