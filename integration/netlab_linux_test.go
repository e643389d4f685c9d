package integration

import (
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The lab's addresses. labOwn is on an interface of its own, as a machine's
// network address is. The others lie in ranges that loopback answers for, and
// so do not count as the machine's.
const (
	labOwn     = "198.51.100.1"
	labPublic  = "203.0.113.2"
	labPrivate = "10.9.0.2"
)

// labNames is the lab's DNS.
var labNames = map[string]string{
	"a.example.com.":        labPublic,
	"b.example.com.":        labPublic,
	"private.example.com.":  labPrivate,
	"own.example.com.":      labOwn,
	"loopback.example.com.": "127.0.0.1",
	"db.":                   labPrivate,
}

// enterNetLab moves the test's goroutine, and every socket and process that it
// makes from then on, to a network of its own, with its own DNS server. There a
// test may use any address and port, and reaches only what it started. It
// returns a world like w inside the lab, and a log of the names looked up.
func enterNetLab(t *testing.T, w *harness.World) (*harness.World, *netLog) {
	t.Helper()
	// Never unlocked, so the thread ends with the test.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		harness.Skip(t, "a private network needs root: %v", err)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	for name, content := range map[string]string{
		"resolv.conf":   "nameserver 127.0.0.1\nsearch .\noptions timeout:1 attempts:1\n",
		"nsswitch.conf": "hosts: files dns\n", // not a resolver daemon, which is outside
	} {
		must(unix.Mount(w.Write(w.Root+"/"+name, content), "/etc/"+name, "", unix.MS_BIND, ""))
	}
	tun, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		harness.Skip(t, "a private network needs /dev/net/tun: %v", err)
	}
	t.Cleanup(func() { unix.Close(tun) })
	device, _ := unix.NewIfreq("lab0")
	device.SetUint16(unix.IFF_TUN)
	must(unix.IoctlIfreq(tun, unix.TUNSETIFF, device))
	for name, address := range map[string]string{"lab0": labOwn, "lo:1": "203.0.113.1", "lo:2": "10.9.0.1"} {
		must(raiseInterface(name, address))
	}

	conn, err := net.ListenPacket("udp4", "127.0.0.1:53")
	must(err)
	t.Cleanup(func() { conn.Close() })
	lookups := new(netLog)
	go serveLabDNS(conn, lookups)
	return harness.New(t, harness.On(w.Host), harness.As(w.Identity)), lookups
}

// raiseInterface gives an interface or an alias an address, with the mask of its class.
func raiseInterface(name, address string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, _ := unix.NewIfreq(strings.Split(name, ":")[0])
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		return err
	}
	request, _ = unix.NewIfreq(name)
	_ = request.SetInet4Addr(netip.MustParseAddr(address).AsSlice())
	return unix.IoctlIfreq(fd, unix.SIOCSIFADDR, request)
}

func serveLabDNS(conn net.PacketConn, lookups *netLog) {
	for buffer := make([]byte, 1500); ; {
		n, client, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(buffer[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		question := query.Questions[0]
		reply := dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, RecursionAvailable: true}, Questions: query.Questions}
		address, known := labNames[question.Name.String()]
		if question.Type == dnsmessage.TypeA {
			lookups.add(strings.TrimSuffix(question.Name.String(), "."))
		}
		if !known {
			reply.RCode = dnsmessage.RCodeNameError
		} else if question.Type == dnsmessage.TypeA {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
				Body:   &dnsmessage.AResource{A: netip.MustParseAddr(address).As4()},
			}}
		}
		packed, _ := reply.Pack()
		_, _ = conn.WriteTo(packed, client)
	}
}
