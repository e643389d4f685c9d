package landlock

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/resolver"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// How the command's queries get to the resolver. With a network namespace and an allowed
// domain, its resolv.conf names a socket of sbx's there. Otherwise nothing is set up in
// advance, and the supervisor asks when a socket connects to one of the host's name servers.

const (
	resolvConf = "/etc/resolv.conf"
	dnsPort    = 53
)

// planResolver gives the command a resolv.conf of its own, if it needs one.
func (s *session) planResolver(request *planner.Request) error {
	if !s.ownNetwork || !s.profile.Network.AllowsDomains() {
		return nil
	}
	path, err := filepath.EvalSymlinks(resolvConf)
	if err != nil || !s.profile.DecidePath(access.Read, resolvConf).Allowed {
		if !s.features.Listener() { // clients then ask loopback; another sandbox of the group may have that
			_ = s.bindResolver(loopback4)
		}
		return nil
	}
	if err := s.openResolver(); err != nil {
		return fmt.Errorf("opening the resolver's port: %w", err)
	}
	request.ResolverPath, request.Resolver = path, "nameserver "+s.resolverAt.String()+"\nsearch .\n"
	s.ownSettings = true
	return nil
}

// openResolver takes the first free address. With it go the stand-ins of the same /16, so
// the sandboxes of a group do not get one another's connections.
func (s *session) openResolver() error {
	const blocks = 128
	err, first := error(unix.EADDRINUSE), wire.FirstResolver.As4()
	for n := 0; errors.Is(err, unix.EADDRINUSE) && n < blocks*blocks; n++ {
		err = s.bindResolver(netip.AddrFrom4([4]byte{first[0], first[1] + byte(n%blocks), first[2], first[3] + byte(n/blocks)}))
	}
	return err
}

func (s *session) bindResolver(at netip.Addr) error {
	family, address := socketAddress(netip.AddrPortFrom(at, dnsPort))
	fd, err := s.helper.OpenDatagramSocket(family)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "resolver")
	defer func() { _ = file.Close() }() // the connection has its own copy
	if err := unix.Bind(fd, address); err != nil {
		return err
	}
	if s.queries, err = net.FilePacketConn(file); err == nil && wire.StandIns.Contains(at) {
		s.resolverAt = at
	}
	return err
}

// startResolver answers queries until closeNetwork.
func (s *session) startResolver() {
	var settings resolver.Settings
	if !s.ownSettings {
		settings = hostSettings()
	}
	if !s.resolverAt.IsValid() {
		s.resolverAt = wire.FirstResolver
	}
	machine, _ := os.Hostname() // which may then not resolve
	s.resolver = resolver.New(resolver.Config{
		Block: s.resolverAt, Machine: machine, Settings: settings,
		Allows: func(name string) bool { return len(s.gateway.OpenPorts(name)) > 0 },
		Refuse: s.gateway.RefuseLookup, Answering: s.listenAhead,
		Full: func() {
			s.notify(fmt.Sprintf("a look-up failed: the command has already resolved %d names; have it use the proxy in HTTP_PROXY", resolver.MaxNames))
		},
	})
	if s.queries != nil {
		s.resolving.Go(s.serveQueries)
	}
}

func (s *session) serveQueries() {
	for query := make([]byte, resolver.MaxQuery); ; {
		size, client, err := s.queries.ReadFrom(query)
		if err != nil {
			return
		}
		if reply := s.resolver.Answer(query[:size]); reply != nil {
			_, _ = s.queries.WriteTo(reply, client) // as with any datagram, the client asks again
		}
	}
}

func hostSettings() resolver.Settings {
	text, _ := os.ReadFile(resolvConf) // without it the defaults apply
	return resolver.ParseSettings(string(text))
}

// findResolver says where the queries for a name server go. Those for any other than
// the host's go nowhere.
func (s *session) findResolver(server netip.Addr) (netip.Addr, bool) {
	if server != s.resolverAt && !slices.Contains(hostSettings().Servers, server) {
		return server, false
	}
	if s.resolver == nil {
		if s.ownNetwork && s.openResolver() != nil {
			return server, false
		}
		s.startResolver()
	}
	return s.resolverAt, true
}

// namesToResolve lists the allowed names in /etc/hosts. The command must ask the resolver
// for those too, since the addresses in that file lead nowhere.
func (s *session) namesToResolve() (names []string) {
	if !s.profile.Network.AllowsDomains() || !s.profile.DecidePath(access.Read, "/etc/hosts").Allowed {
		return nil
	}
	content, _ := os.ReadFile("/etc/hosts") // without it every name goes to the resolver
	machine, _ := os.Hostname()
	for line := range strings.Lines(strings.ToLower(string(content))) {
		line, _, _ = strings.Cut(line, "#")
		fields := append(strings.Fields(line), "")
		address, err := netip.ParseAddr(fields[0])
		isService := func(service profile.Service) bool { return strings.Trim(service.Host, "[]") == fields[0] }
		if err != nil || address.IsUnspecified() || slices.ContainsFunc(s.profile.Network.AllowPorts, isService) {
			continue
		}
		for _, name := range fields[1 : len(fields)-1] {
			host, err := profile.ParseHost(name)
			leadsThere := func(port uint16) bool { return s.profile.DecideAddress(host, port, address, nil).Allowed }
			if err == nil && !strings.HasSuffix("."+name, ".localhost") && !strings.EqualFold(name, machine) &&
				slices.ContainsFunc(s.profile.OpenPorts(host), leadsThere) {
				names = append(names, name)
			}
		}
	}
	return names
}
