package profile

import (
	"net/netip"
	"strings"
	"testing"
)

func TestParseHost(t *testing.T) {
	for text, want := range map[string]string{
		"Example.COM.": "example.com", "BÜCHER.example": "xn--bcher-kva.example", "ｅxample。com": "example.com",
		"my_db": "my_db", "1.2.3.4": "1.2.3.4", "[2001:DB8::1]": "2001:db8::1", "::ffff:127.0.0.1": "127.0.0.1", "1.example": "1.example",
	} {
		if host, err := ParseHost(text); err != nil || host.String() != want {
			t.Errorf("ParseHost(%q) = %s, %v; want %s", text, host, err, want)
		}
	}
	for _, text := range []string{
		"", ".", "a..b", "a.b..", ".a", "-a", "a b", "a\x00.b", "a\n", "a%2eb", "a@b", "a/b", `a\b`, "*.a", "a:80", "[a]", "[1.2.3.4]", "a\u00ad.b", "a\xff",
		"127.1", "2130706433", "0x7f000001", "0x7f.0.0.1", "0177.0.0.1", "1.2.3.4.", "1.2.3.4.5", "a.0x", "１２７.0.0.1", "fe80::1%eth0",
		strings.Repeat("a", 64), strings.Repeat("a.", 127) + "a",
	} {
		if host, err := ParseHost(text); err == nil {
			t.Errorf("ParseHost(%q) = %s, want an error", text, host)
		}
	}
}

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]string{
		"example.com": "example.com:443", "example.com:22": "example.com:22", "::1": "[::1]:443", "HTTP://example.com/a:1": "example.com:80",
		"https://example.com:8443/@scope": "example.com:8443", "https://example.com?at=a:1": "example.com:443", "http://example.com#top": "example.com:80",
	} {
		if host, port, err := ParseTarget(text); err != nil || host.WithPort(port) != want {
			t.Errorf("ParseTarget(%q) = %s, %v; want %s", text, host.WithPort(port), err, want)
		}
	}
}

// FuzzParseHost checks that a host has one spelling, which is safe to dial and print.
func FuzzParseHost(f *testing.F) {
	for _, seed := range []string{"Example.com.", "bücher.example", "[::1]:80", "0x7f.1", "*.example.com:*", "https://a.example/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if host, err := ParseHost(text); err == nil {
			if again, port, err := ParseHostPort(host.WithPort(1)); err != nil || again != host || port != 1 {
				t.Fatalf("%q became %s, then %s, %v", text, host, again, err)
			}
			if _, err := netip.ParseAddr(host.Name); err == nil || strings.Trim(host.Name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" || (host.Name == "") != host.Addr.IsValid() {
				t.Fatalf("%q became %#v", text, host)
			}
		}
		if domain, err := ParseDomain(text); err == nil {
			if again, err := ParseDomain(domain.String()); err != nil || again != domain {
				t.Fatalf("%q became %s, then %s, %v", text, domain, again, err)
			}
		}
		_, _, _ = ParseTarget(text)
	})
}

func TestDecideConnect(t *testing.T) {
	f := newFixture(t)
	if got := connect(t, f.load(), "example.com:443"); got.Allowed || got.Fix != "--allow-domain example.com" {
		t.Errorf("with no policy: %+v", got)
	}
	f.Flags.AllowDomains = []string{"example.com", "*.example.org", "git.example.com:22", "any.example.com:*", "bücher.example", "192.0.2.1", "*:8443", "x.internal.example.org"}
	f.Flags.DenyDomains = []string{"*.internal.example.org", "any.example.com:25"}
	f.Flags.AllowPorts = []string{"5432", "db:6379"}
	p := f.load()
	const allowed = "allowed"
	for target, want := range map[string]string{
		"example.com:80": allowed, "EXAMPLE.com.:443": allowed, "a.b.example.org:443": allowed, "internal.example.org:443": allowed,
		"git.example.com:22": allowed, "any.example.com:9": allowed, "xn--bcher-kva.example:443": allowed, "192.0.2.1:443": allowed,
		"other.example:8443": allowed, "localhost:5432": allowed, "db:6379": allowed,

		"example.com:22":      "--allow-domain example.com:22",
		"www.example.com:443": "--allow-domain www.example.com",
		"example.org:443":     "--allow-domain example.org",
		"badexample.org:443":  "--allow-domain badexample.org",
		"git.example.com:443": "--allow-domain git.example.com",
		"192.0.2.2:8443":      "--allow-domain 192.0.2.2:8443",
		"[2001:db8::1]:443":   "--allow-domain '[2001:db8::1]'",
		"127.0.0.1:3000":      "--allow-port 3000",

		"x.internal.example.org:443": "", "x.internal.example.org:8443": "", "any.example.com:25": "",
	} {
		if got := connect(t, p, target); got.Allowed != (want == allowed) || !got.Allowed && got.Fix != want {
			t.Errorf("%s: %+v, want %q", target, got, want)
		}
	}
	if got := connect(t, p, "x.internal.example.org:443").Rule; got != "deniedDomains *.internal.example.org (--deny-domain)" {
		t.Errorf("the rule is %q", got)
	}
}

func TestDecideAddress(t *testing.T) {
	f := newFixture(t)
	f.Flags.AllowDomains = []string{"exact.example", "*.example", "127.0.0.9"}
	f.Flags.DenyDomains = []string{"192.0.2.66"}
	f.Flags.AllowAddresses = []string{"10.20.0.0/16", "127.0.0.5", "192.0.2.66"}
	p := f.load()
	own := []netip.Addr{netip.MustParseAddr("198.51.100.7"), netip.MustParseAddr("::ffff:10.0.0.7")}
	check := func(name string, want bool, addresses string) {
		host, _ := ParseHost(name)
		for address := range strings.FieldsSeq(addresses) {
			if got := p.DecideAddress(host, 443, netip.MustParseAddr(address), own); got.Allowed != want {
				t.Errorf("%s at %s: %+v", name, address, got)
			}
		}
	}
	const private = "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 198.18.0.1 fd12::1 ::ffff:10.0.0.1"
	for _, name := range []string{"exact.example", "wild.example"} {
		check(name, true, "192.0.2.1 2001:db8::1 64:ff9b::192.0.2.1 10.20.3.4 127.0.0.5")
		check(name, false, `127.0.0.1 ::1 ::ffff:127.0.0.1 0.0.0.0 :: 0.0.0.1 169.254.1.1 fe80::1%eth0 224.0.0.1 255.255.255.255
			198.51.100.7 10.0.0.7 100.100.100.200 fd00:ec2::254 64:ff9b::7f00:1 2002:a00:1:: ::127.0.0.1 192.0.2.66 64:ff9b::192.0.2.66`)
	}
	check("exact.example", true, private)
	check("wild.example", false, private)
	check("127.0.0.9", true, "127.0.0.9")
	check("unlisted.test", false, "192.0.2.1 10.20.3.4")
}

func TestDeniedDomainsBeatOtherWaysOut(t *testing.T) {
	f := newFixture(t)
	f.Flags.AllowPorts = []string{"db.example:5432", "localhost:80", "80"}
	f.Flags.DenyDomains = []string{"*.example"}
	if p := f.load(); len(p.Network.AllowPorts) != 1 || p.Network.AllowPorts[0].String() != "80" || len(p.Notices) != 1 {
		t.Errorf("services %v, notices %q", p.Network.AllowPorts, p.Notices)
	}
	f.trusted("network: {unrestricted: true}")
	f.refused("*.example", "cannot be enforced", ".sbx.yaml:1")
}
