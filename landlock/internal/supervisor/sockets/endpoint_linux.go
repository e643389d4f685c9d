package sockets

import (
	"net/netip"

	"github.com/sbx-run/sbx/landlock/internal/plan"
)

func toWire(at netip.AddrPort) plan.Endpoint {
	return plan.Endpoint{IP: at.Addr().As16(), Port: at.Port()}
}

func fromWire(at plan.Endpoint) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(at.IP).Unmap(), at.Port)
}
