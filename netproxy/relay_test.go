package netproxy

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
)

// relay returns the sandbox's end of the policy's only service.
func (r *rig) relay() string {
	listener := listen(r.t)
	r.proxy.Relay(listener, r.proxy.config.Profile.Network.AllowPorts[0])
	return listener.Addr().String()
}

func TestRelayToLoopbackTriesBothFamiliesAndNoUpstream(t *testing.T) {
	for _, address := range []string{"127.0.0.1:5432", "[::1]:5432"} {
		r := newRig(t, `allowPorts: [5432]`, withEnviron("all_proxy="+upstreamURL))
		r.route(address, serveTCP(t, echo))
		// Raw means raw: what looks like TLS for another name passes too.
		data := string(clientHello("example.org"))
		dialWire(t, r.relay()).send(data).expect(data)
		r.wantLookedUp()
	}
}

func TestRelayToANamedService(t *testing.T) {
	for _, address := range []string{"172.18.0.2", "127.0.0.1"} {
		r := newRig(t, `allowPorts: ["db:5432"]`, withEnviron("all_proxy="+upstreamURL))
		r.resolve("db", address)
		r.route(address+":5432", serveTCP(t, echo))
		dialWire(t, r.relay()).send("ping").expect("ping")
		r.wantDialled(address + ":5432")
	}
}

func TestRelayToAServiceThatIsDown(t *testing.T) {
	r := newRig(t, `allowPorts: [5432]`)
	conn, err := net.Dial("tcp4", r.relay())
	if err == nil {
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v, want a reset", err)
	}
	r.wantFailure("localhost:5432", "connection refused")
}

func TestCloseDeliversWhatTheCommandSentLast(t *testing.T) {
	data := strings.Repeat("last words ", 4000)
	for range 20 {
		server, received := collect(t)
		r := newRig(t, anyPortOfA+`, allowPorts: [5432]`)
		r.route("127.0.0.1:5432", server)
		r.route(publicIPv4+":22", server)
		r.tunnelTo("a.example.com:22").send(data).Close()
		dialWire(t, r.relay()).send(data).Close()
		r.proxy.Close()
		for range 2 {
			if got := receive(t, received); got != data {
				t.Fatalf("the server got %d of %d bytes", len(got), len(data))
			}
		}
	}
}
