package profile

import (
	"net/netip"
	"slices"
	"sync"
)

// addressClass says how far an address is from this machine.
type addressClass uint8

const (
	addressInvalid addressClass = iota
	addressLoopback
	addressOwn
	addressLinkLocal
	addressMetadata
	addressEmbedded
	addressPrivate
	addressPublic
)

func (c addressClass) String() string {
	return [...]string{
		addressInvalid:   "not the address of one host",
		addressLoopback:  "a loopback address",
		addressOwn:       "an address of this machine",
		addressLinkLocal: "a link-local address",
		addressMetadata:  "a cloud metadata address",
		addressEmbedded:  "a non-public IPv4 address in IPv6 form",
		addressPrivate:   "a private address",
		addressPublic:    "a public address",
	}[c]
}

type addressRange struct {
	prefix netip.Prefix
	class  addressClass
}

// specialRanges are those that package netip has no test for. The first match counts.
var specialRanges = sync.OnceValue(func() []addressRange {
	var ranges []addressRange
	add := func(class addressClass, prefixes ...string) {
		for _, prefix := range prefixes {
			ranges = append(ranges, addressRange{netip.MustParsePrefix(prefix), class})
		}
	}
	add(addressInvalid, "0.0.0.0/8", "255.255.255.255/32")
	add(addressMetadata, "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::/32", "fd20:ce::254/128")
	// IPv4-compatible, IPv4-translated, local NAT64 and Teredo.
	add(addressEmbedded, "::/96", "::ffff:0:0:0/96", "64:ff9b:1::/48", "2001::/32")
	// Carrier-grade NAT, protocol assignments, benchmarking, reserved and site-local.
	add(addressPrivate, "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "fec0::/10")
	return ranges
})

func classify(addr netip.Addr, own []netip.Addr) addressClass {
	switch {
	case !addr.IsValid() || addr.IsUnspecified() || addr.IsMulticast():
		return addressInvalid
	case addr.IsLoopback():
		return addressLoopback
	case addr.IsLinkLocalUnicast():
		return addressLinkLocal
	case slices.ContainsFunc(own, func(a netip.Addr) bool { return a.Unmap().WithZone("") == addr }):
		return addressOwn
	}
	if inner := embeddedIPv4(addr); inner.IsValid() && classify(inner, own) != addressPublic {
		return addressEmbedded
	}
	for _, special := range specialRanges() {
		if special.prefix.Contains(addr) {
			return special.class
		}
	}
	if addr.IsPrivate() {
		return addressPrivate
	}
	return addressPublic
}

// embeddedIPv4 returns the address that a NAT64 or 6to4 address leads to, or
// the zero address.
func embeddedIPv4(addr netip.Addr) netip.Addr {
	switch b := addr.As16(); {
	case [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[0] == 0x20 && b[1] == 0x02:
		return netip.AddrFrom4([4]byte(b[2:6]))
	default:
		return netip.Addr{}
	}
}
