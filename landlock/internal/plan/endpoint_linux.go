package plan

// Endpoint is a TCP or UDP address; one with port 0 is not in use. It stands in
// for netip.AddrPort, whose package is initialised too late for the stage.
type Endpoint struct {
	IP   IP
	Port uint16
}

// IP is an IPv6 address, or an IPv4 address in its mapped form.
type IP [16]byte

// IPv4 returns the mapped form of an address.
func IPv4(a [4]byte) IP { return IP{10: 0xff, 11: 0xff, 12: a[0], 13: a[1], 14: a[2], 15: a[3]} }

// Is4 reports whether the address is an IPv4 one.
func (ip IP) Is4() bool { return ip == IPv4([4]byte(ip[12:])) }

// IsUnspecified reports whether the address is 0.0.0.0 or ::.
func (ip IP) IsUnspecified() bool { return ip == IP{} || ip == IPv4([4]byte{}) }

// IsLoopback reports whether the address is in 127/8 or is ::1.
func (ip IP) IsLoopback() bool { return ip == Loopback(false) || ip.Is4() && ip[12] == 127 }

// Loopback returns 127.0.0.1 or ::1.
func Loopback(v4 bool) IP {
	if v4 {
		return IPv4([4]byte{127, 0, 0, 1})
	}
	return IP{15: 1}
}
