package sys

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Socket is a line of one of the tables in /proc/net.
type Socket struct {
	Address   netip.AddrPort
	Listening bool
	Inode     uint64
}

// ParseSocket parses such a line. An IPv4 address is never in its mapped form.
func ParseSocket(line string) (Socket, bool) {
	var words []byte
	var port uint16
	fields := strings.Fields(line)
	if len(fields) < 10 {
		return Socket{}, false
	}
	if _, err := fmt.Sscanf(fields[1], "%X:%X", &words, &port); err != nil {
		return Socket{}, false
	}
	for word := range slices.Chunk(words, 4) {
		slices.Reverse(word) // printed as little-endian numbers
	}
	address, ok := netip.AddrFromSlice(words)
	inode, err := strconv.ParseUint(fields[9], 10, 64)
	return Socket{netip.AddrPortFrom(address.Unmap(), port), fields[3] == "0A", inode}, ok && err == nil
}

// UDPSockets lists those that have a port in this process's network.
func UDPSockets(port uint16) (found []Socket, _ error) {
	spelled := fmt.Sprintf(":%04X ", port)
	for _, table := range []string{"udp", "udp6"} {
		content, err := os.ReadFile("/proc/self/net/" + table)
		if err != nil && (table == "udp" || !errors.Is(err, fs.ErrNotExist)) { // a host may lack IPv6
			return nil, err
		}
		for line := range strings.Lines(string(content)) {
			if !strings.Contains(line, spelled) {
				continue
			}
			socket, ok := ParseSocket(line)
			if !ok {
				return nil, fmt.Errorf("cannot parse %q", line)
			}
			if socket.Address.Port() == port {
				found = append(found, socket)
			}
		}
	}
	return found, nil
}
