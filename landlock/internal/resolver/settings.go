package resolver

import (
	"net/netip"
	"strconv"
	"strings"
)

// Settings are what matters here of resolv.conf.
type Settings struct {
	Servers []netip.Addr
	Search  []string
	// Dots is how many a name needs to be tried as it is before the search domains are.
	Dots int
}

// ParseSettings parses the text of resolv.conf, and fills in the C library's defaults.
func ParseSettings(text string) Settings {
	s := Settings{Dots: 1}
	for line := range strings.Lines(strings.ToLower(text)) {
		fields := append(strings.Fields(line), "")
		switch fields[0] {
		case "nameserver":
			if server, err := netip.ParseAddr(fields[1]); err == nil {
				s.Servers = append(s.Servers, server.Unmap().WithZone(""))
			}
		case "search", "domain":
			s.Search = fields[1 : len(fields)-1]
		case "options":
			for _, option := range fields {
				if dots, ok := strings.CutPrefix(option, "ndots:"); ok {
					s.Dots, _ = strconv.Atoi(dots)
				}
			}
		}
	}
	if s.Servers == nil {
		s.Servers = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	return s
}

// withoutSearchDomain takes the longest one off a name.
func (s Settings) withoutSearchDomain(name string) (short string, found bool) {
	short = name
	for _, domain := range s.Search {
		if rest, ok := strings.CutSuffix(name, "."+strings.TrimSuffix(domain, ".")); ok && len(rest) < len(short) {
			short = rest
		}
	}
	return short, short != name
}
