package sbpl

import (
	"fmt"
	"slices"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	listenOperations = "network-bind network-inbound"
	localSocket      = "(local unix-socket (subpath %s))"
	remoteSocket     = "(remote unix-socket (subpath %s))"
)

func (w *writer) network(p *profile.Profile, run Run, rules *access.Rules, files filePlan) {
	w.unixSockets(p, run, rules, files)
	// Outbound rules name only the remote end, and only allow. One that names
	// the local end admits every destination, and denying a port is unreliable.
	switch {
	case p.Network.Unrestricted:
		w.comment("network.unrestricted: every IP address, and the resolver.")
		w.rule(true, listenOperations, fixed(`(local ip "*:*")`))
		w.rule(true, "network-outbound", fixed(`(remote ip "*:*")`, `(remote unix-socket (subpath "/private/var/run/mDNSResponder"))`))
		w.rule(true, "file-read*", w.literals("/private/var/run/resolv.conf"))
		w.rule(true, "file-read-metadata", w.literals("/private/var/run", "/private/var/run/mDNSResponder"))
	case p.MacOS.LocalServers:
		w.comment("macos.localServers: all of loopback, the proxy included.")
		w.rule(true, listenOperations, fixed(`(local ip "localhost:*")`))
		w.rule(true, "network-outbound", fixed(`(remote ip "localhost:*")`))
	default:
		w.comment("The proxy, network.allowPorts and network.publish.")
		reachable := append([]uint16{run.ProxyPort}, p.Network.Publish...)
		for _, service := range p.Network.AllowPorts {
			reachable = append(reachable, service.Port)
		}
		w.rule(true, listenOperations, loopbackPorts("local", p.Network.Publish))
		w.rule(true, "network-outbound", loopbackPorts("remote", reachable))
	}
}

func loopbackPorts(end string, ports []uint16) []filter {
	var filters []filter
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		filters = append(filters, fixed(fmt.Sprintf(`(%s tcp "localhost:%d")`, end, port))...)
	}
	return filters
}

// unixSockets goes by path, as Seatbelt cannot tell who listens. The temp
// directory holds only the command's sockets; the workspace may hold the host's.
func (w *writer) unixSockets(p *profile.Profile, run Run, rules *access.Rules, files filePlan) {
	w.comment("Unix sockets, which file rules do not govern.")
	w.layers(files.write, listenOperations, localSocket)
	if p.MacOS.LocalServers {
		w.layers(files.write, "network-outbound", remoteSocket)
	} else if temp := canonical(run.TempDir); rules.Decide(access.Write, temp).Allowed {
		w.rule(true, "network-outbound", w.pathFilters(remoteSocket, []string{temp}))
	}
	var granted []string
	for _, socket := range p.Network.AllowSockets {
		if socket = canonical(socket); rules.Decide(access.Read, socket).Allowed {
			granted = append(granted, socket)
		}
	}
	w.rule(true, "network-outbound", w.pathFilters(remoteSocket, sortedSet(granted)))
}

func (w *writer) services(p *profile.Profile) {
	if p.MacOS.SystemVIPC {
		w.comment("macos.systemVIPC: Seatbelt cannot tell the command's objects from the host's.")
		w.text("(allow ipc-sysv*)\n")
	}
	if p.Network.Unrestricted {
		w.comment("network.unrestricted: the system's network settings.")
		w.rule(true, "mach-lookup", fixed(
			`(global-name "com.apple.SystemConfiguration.DNSConfiguration")`,
			`(global-name "com.apple.SystemConfiguration.configd")`))
	}
	if p.Network.Unrestricted || p.MacOS.Trustd {
		w.comment("The certificate verifier, which fetches URLs without the proxy.")
		w.rule(true, "mach-lookup", fixed(
			`(global-name "com.apple.TrustEvaluationAgent")`,
			`(global-name "com.apple.trustd.agent")`))
	}
}
