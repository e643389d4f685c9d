package profile

import (
	"net/netip"
	"testing"
)

func TestObserveOpensOnlyPublicAddresses(t *testing.T) {
	f := newFixture(t)
	f.trusted("network: {observe: true, deniedDomains: [203.0.113.9]}")
	p, own := f.load(), []netip.Addr{netip.MustParseAddr("203.0.113.2")}
	for _, c := range []struct {
		host, address string
		allowed       bool
		fix           string
	}{
		{"a.example.com", "203.0.113.1", true, "--allow-domain a.example.com:22"},
		{"203.0.113.1", "203.0.113.1", true, "--allow-domain 203.0.113.1:22"},
		{"a.example.com", "10.0.0.1", false, "--allow-domain a.example.com:22"},
		{"a.example.com", "127.0.0.1", false, "--allow-address 127.0.0.1"},
		{"a.example.com", "169.254.1.1", false, "--allow-address 169.254.1.1"},
		{"a.example.com", "203.0.113.9", false, ""},
		{"203.0.113.2", "203.0.113.2", false, "--allow-domain 203.0.113.2:22"},
		{"10.0.0.1", "10.0.0.1", false, "--allow-domain 10.0.0.1:22"},
		{"localhost", "127.0.0.1", false, "--allow-port 22"},
	} {
		host, err := ParseHost(c.host)
		f.must(err)
		if got := p.DecideAddress(host, 22, netip.MustParseAddr(c.address), own); got.Allowed != c.allowed || got.Observed != c.allowed || got.Fix != c.fix {
			t.Errorf("%s at %s: %+v", c.host, c.address, got)
		}
	}
}
