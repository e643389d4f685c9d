package landlock

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

// Serves implements sandbox.Servers.
func (s *session) Serves(at netip.AddrPort) bool {
	if s.ownNetwork {
		_, listens := listenersOf(s.owner().helper.PID)[at.Port()]
		return listens
	}
	name := wire.SocketName{Address: at}
	return s.owns(name) || s.group != nil && s.group.othersOwn(s, name)
}

// DialContext implements sandbox.Servers.
func (s *session) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	switch at, err := netip.ParseAddrPort(address); {
	case err != nil || !at.Addr().IsLoopback():
		return nil, unix.ENETUNREACH
	case s.ownNetwork:
		return s.dialInside(at)
	case !s.Serves(at):
		return nil, unix.ECONNREFUSED
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// machineLine returns a line for /etc/hosts that leads the machine's name to loopback, or
// "" if none is needed. A network namespace has neither the machine's other addresses nor DNS.
func (s *session) machineLine(services map[string]bool) string {
	const hosts = "/etc/hosts"
	if !s.ownNetwork || !s.profile.DecidePath(access.Read, hosts).Allowed {
		return ""
	}
	name, _ := os.Hostname()
	content, err := os.ReadFile(hosts)
	if name = strings.ToLower(name); err != nil || services[name] || len(strings.Fields(name)) != 1 {
		return ""
	}
	for line := range strings.Lines(strings.ToLower(string(content))) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); slices.Contains(fields, name) && net.ParseIP(fields[0]).IsLoopback() {
			return ""
		}
	}
	return "127.0.0.1 " + name + "\n"
}
