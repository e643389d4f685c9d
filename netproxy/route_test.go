package netproxy

import (
	"net"
	"net/http"
	"net/netip"
	"testing"
)

func TestAllowedNameIsResolvedOnceAndItsAddressDialled(t *testing.T) {
	eachProtocol(t, func(t *testing.T, reaches func(*rig, string, uint16) bool) {
		for spelling, canonical := range map[string]string{
			"a.example.com":      "a.example.com",
			"A.Example.COM.":     "a.example.com",
			"bücher.example.com": "xn--bcher-kva.example.com",
		} {
			r := newRig(t, `allowedDomains: ["*.example.com"]`)
			r.route(publicIPv4+":80", serveHTTP(t, hello))
			if !reaches(r, spelling, 80) {
				t.Errorf("%s was not reached", spelling)
			}
			r.wantLookedUp(canonical)
			r.wantDialled(publicIPv4 + ":80")
		}
	})
}

func TestDeniedNameIsNotLookedUp(t *testing.T) {
	eachProtocol(t, func(t *testing.T, reaches func(*rig, string, uint16) bool) {
		for _, c := range []struct {
			name        string
			port        uint16
			target, fix string
		}{
			{"example.org", 443, "example.org:443", "--allow-domain example.org"},
			{"example.com", 80, "example.com:80", "--allow-domain example.com"},
			{"notexample.com", 80, "notexample.com:80", "--allow-domain notexample.com"},
			{"a.example.com", 22, "a.example.com:22", "--allow-domain a.example.com:22"},
			{publicIPv4, 80, publicIPv4 + ":80", "--allow-domain " + publicIPv4},
			{"SECRET.example.com.", 443, "secret.example.com:443", ""},
		} {
			r := newRig(t, `allowedDomains: ["*.example.com", secret.example.com], deniedDomains: [secret.example.com]`)
			if reaches(r, c.name, c.port) {
				t.Errorf("%s was reached", c.target)
			}
			if got := r.onlyDenial(); got.Target != c.target || got.Fix != c.fix || got.Rule == "" {
				t.Errorf("got %+v, want target %q and fix %q", got, c.target, c.fix)
			}
			r.wantLookedUp()
			r.wantDialled()
		}
	})
}

func TestAmbiguousNamesGoNowhere(t *testing.T) {
	eachProtocol(t, func(t *testing.T, reaches func(*rig, string, uint16) bool) {
		r := newRig(t, `allowedDomains: ["*"]`)
		for _, name := range []string{
			"", ".", "2130706433", "0x7f.1", "127.1", "0177.0.0.1", "fe80::1%eth0", "*.example.com",
			"evil.example.org\x00.example.com", "a..example.com", "a b.example.com", "a\x1b[2J.example.com",
		} {
			if reaches(r, name, 80) {
				t.Errorf("%q was reached", name)
			}
		}
		r.wantLookedUp()
		r.wantDialled()
	})
}

func TestRefusalIsA403ThatNamesTheRule(t *testing.T) {
	for _, request := range []string{getRequest("a.example.com"), connectRequest("a.example.com:443")} {
		r := newRig(t, `allowedDomains: ["*"], deniedDomains: ["*.example.com"]`)
		status, header, body := r.send(request).response()
		if status != http.StatusForbidden || "sbx: "+header.Get(errorHeader)+"\n" != body {
			t.Errorf("got %d, %v, %q", status, header, body)
		}
		wantContains(t, body, "a.example.com:", "*.example.com", "policy.yaml")

		newRig(t, "").send(request).wantResponse(http.StatusForbidden, "--allow-domain a.example.com")
	}
}

func TestResolvedAddressesAreChecked(t *testing.T) {
	const exact, wildcard = "exact.example.org", "a.example.com"
	eachProtocol(t, func(t *testing.T, reaches func(*rig, string, uint16) bool) {
		for _, c := range []struct {
			name, address, allowAddresses string
			want                          bool
		}{
			{wildcard, publicIPv6, "", true},
			{exact, "10.1.2.3", "", true},
			{wildcard, "10.1.2.3", "", false},
			{wildcard, "10.1.2.3", "10.1.0.0/16", true},
			{wildcard, "fd12::1", "", false},
			{exact, "127.0.0.1", "", false},
			{exact, "127.0.0.1", "127.0.0.1/32", true},
			{exact, "::1", "", false},
			{exact, "0.0.0.0", "", false},
			{exact, "169.254.1.1", "", false},
			{exact, "::ffff:127.0.0.1", "", false},
			{wildcard, "64:ff9b::a01:203", "", false},
		} {
			r := newRig(t, `allowedDomains: ["*.example.com", exact.example.org], allowAddresses: [`+c.allowAddresses+`]`)
			r.resolve(c.name, c.address)
			r.route(net.JoinHostPort(c.address, "80"), serveHTTP(t, hello))
			if got := reaches(r, c.name, 80); got != c.want {
				t.Fatalf("%+v: reached is %v", c, got)
			}
			if !c.want {
				r.wantDialled()
				wantContains(t, r.onlyDenial().Target, c.name+":80")
			}
		}
	})
}

func TestTheHostsOwnAddressIsRefused(t *testing.T) {
	r := newRig(t, `allowedDomains: [a.example.com]`, func(p *Proxy) {
		p.ownAddresses = func() ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr(publicIPv4)}, nil }
	})
	r.send(connectRequest("a.example.com:443")).wantResponse(http.StatusForbidden, publicIPv4)
	r.wantDialled()
}

func TestOnlyTheAnswersThatPassAreDialled(t *testing.T) {
	r := newRig(t, `allowedDomains: ["*.example.com"]`)
	r.resolve("a.example.com", "127.0.0.1", publicIPv4, "10.0.0.1")
	r.send(connectRequest("a.example.com:443")).wantResponse(http.StatusBadGateway, "connection refused")
	r.wantDialled(publicIPv4 + ":443")
}

func TestADeadAddressFamilyIsPassedOver(t *testing.T) {
	for _, dead := range []string{"", blackHole} {
		r := newRig(t, `allowedDomains: [a.example.com]`)
		r.resolve("a.example.com", publicIPv6, "2a00::2", publicIPv4)
		r.route("["+publicIPv6+"]:443", dead)
		r.route(publicIPv4+":443", serveTCP(t, echo))
		r.tunnelTo("a.example.com:443").send("ping").expect("ping")
		r.wantDialled("["+publicIPv6+"]:443", publicIPv4+":443")
	}
}

func TestAddressLiteralsWithAnEntryOfTheirOwn(t *testing.T) {
	eachProtocol(t, func(t *testing.T, reaches func(*rig, string, uint16) bool) {
		r := newRig(t, `allowedDomains: [`+publicIPv4+`, "[`+publicIPv6+`]"]`)
		for _, address := range []string{publicIPv4, publicIPv6} {
			r.route(net.JoinHostPort(address, "80"), serveHTTP(t, hello))
			if !reaches(r, address, 80) {
				t.Errorf("%s was not reached", address)
			}
		}
		r.wantLookedUp()
	})
}

func TestUnknownNameIsABadGatewayAndNoDenial(t *testing.T) {
	r := newRig(t, `allowedDomains: [a.example.com]`)
	r.resolve("a.example.com")
	r.send(getRequest("a.example.com")).wantResponse(http.StatusBadGateway, "no such host")
	r.locked(func() {
		if len(r.denials) > 0 {
			t.Errorf("denials: %v", r.denials)
		}
	})
}
