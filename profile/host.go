package profile

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Host is a host name or an address, in the one spelling that rules match and
// that is dialled. Exactly one field is set.
type Host struct {
	// Name is in lower-case ASCII, with no trailing dot.
	Name string
	// Addr has no zone and is not an IPv4-mapped address.
	Addr netip.Addr
}

// String returns the name, or the address without brackets.
func (h Host) String() string {
	if h.Addr.IsValid() {
		return h.Addr.String()
	}
	return h.Name
}

// WithPort returns host:port.
func (h Host) WithPort(port uint16) string {
	return net.JoinHostPort(h.String(), strconv.Itoa(int(port)))
}

const (
	maxNameLength  = 253
	maxLabelLength = 63
)

// ParseHost is the one parser of hosts, for rules and for requests alike. It
// takes a name or an address, which may be IPv6 in brackets, and refuses
// whatever a resolver might read in another way, such as 0x7f.1.
func ParseHost(text string) (Host, error) {
	if len(text) > 4*maxNameLength {
		return Host{}, fmt.Errorf("a host name has at most %d characters", maxNameLength)
	}
	host, err := parseHost(text)
	if err != nil {
		return Host{}, fmt.Errorf("%q is not a host: %w", text, err)
	}
	return host, nil
}

func parseHost(text string) (Host, error) {
	if strings.Contains(text, ":") {
		if text[0] == '[' && text[len(text)-1] == ']' {
			text = text[1 : len(text)-1]
		}
		addr, err := netip.ParseAddr(text)
		if err != nil || addr.Zone() != "" {
			return Host{}, errors.New("only an IPv6 address without a zone may hold a colon")
		}
		return Host{Addr: addr.Unmap()}, nil
	}
	name, err := asciiName(text)
	if err != nil {
		return Host{}, err
	}
	name = strings.TrimSuffix(name, ".")
	if err := checkLabels(name); err != nil {
		return Host{}, err
	}
	if !endsInNumber(name) {
		return Host{Name: name}, nil
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return Host{}, errors.New("write an IPv4 address as four plain decimal numbers")
	}
	return Host{Addr: addr}, nil
}

func asciiName(text string) (string, error) {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(text), nil
	}
	// The mapping drops some invisible characters, which would let two names
	// that a reader can tell apart only by their bytes count as one.
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "", errors.New("it holds an invisible character; type it again")
	}
	name, err := idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false)).ToASCII(text)
	if err != nil {
		return "", errors.New("it is not a valid international name; try its xn-- form")
	}
	return name, nil
}

func checkLabels(name string) error {
	if len(name) > maxNameLength {
		return fmt.Errorf("a name has at most %d characters", maxNameLength)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelLength {
			return fmt.Errorf("each part between dots needs 1 to %d characters", maxLabelLength)
		}
		for _, c := range []byte(label) {
			if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' {
				return fmt.Errorf("a name cannot hold %q; give one name, made of letters, digits, - and _", c)
			}
		}
	}
	if name[0] == '-' {
		return errors.New("a name cannot start with -")
	}
	return nil
}

// endsInNumber reports whether inet_aton(3) or a URL parser might take name for
// an address.
func endsInNumber(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	if last[0] < '0' || last[0] > '9' {
		return false
	}
	if hex, ok := strings.CutPrefix(last, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return strings.Trim(last, "0123456789") == ""
}

// ParseHostPort parses host:port, with an IPv6 address in brackets.
func ParseHostPort(text string) (Host, uint16, error) {
	hostText, portText, ok := cutPort(text)
	if !ok {
		return Host{}, 0, fmt.Errorf("%q has no port; write host:port, or [address]:port for IPv6", text)
	}
	host, err := ParseHost(hostText)
	if err != nil {
		return Host{}, 0, err
	}
	port, err := parsePort(portText)
	return host, port, err
}

// errUserName does not repeat the entry, which may hold a password.
var errUserName = errors.New("the entry holds a user name; give the host alone")

// ParseTarget parses a destination as a person types it: host:port, a URL, or a
// bare host, which means port 443.
func ParseTarget(text string) (Host, uint16, error) {
	port := "443"
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		switch strings.ToLower(scheme) {
		case "http":
			port = "80"
			fallthrough
		case "https":
			text = rest[:strings.IndexAny(rest+"/", "/?#")]
		}
	}
	if strings.Contains(text, "@") {
		return Host{}, 0, errUserName
	}
	if _, _, ok := cutPort(text); ok {
		return ParseHostPort(text)
	}
	host, err := ParseHost(text)
	number, _ := parsePort(port)
	return host, number, err
}

// cutPort splits off a port. An IPv6 address without brackets has none.
func cutPort(text string) (host, port string, found bool) {
	i := strings.LastIndexByte(text, ':')
	if i < 0 || strings.Contains(text[:i], ":") && text[i-1] != ']' {
		return text, "", false
	}
	return text[:i], text[i+1:], true
}
