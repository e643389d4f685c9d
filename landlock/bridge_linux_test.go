package landlock

import (
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/internal/base/pump"
)

func connectedPair(t *testing.T) (dialled, accepted net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if dialled, err = net.Dial("tcp", listener.Addr().String()); err == nil {
		accepted, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(dialled.Close(), accepted.Close()) })
	return dialled, accepted
}

func TestABridgeResetsConnectionsPastItsLimit(t *testing.T) {
	b := &bridge{session: &session{}, port: 3000}
	defer b.pump.Close()
	b.bridged.Store(pump.MaxConnections - 1)
	greeting := func() (string, error) {
		client, accepted := connectedPair(t)
		dialled, server := connectedPair(t)
		if _, err := io.WriteString(server, "hello"); err != nil {
			t.Fatal(err)
		}
		b.relay(accepted, false, func() (net.Conn, error) { return dialled, nil })
		got, err := io.ReadAll(io.LimitReader(client, 5))
		return string(got), err
	}
	if got, err := greeting(); got != "hello" || len(b.notices) > 0 {
		t.Errorf("the last connection within the limit got %q, %v, with notices %q", got, err, b.notices)
	}
	if got, err := greeting(); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the next one got %q, %v; want a reset", got, err)
	}
	if len(b.notices) != 1 || !strings.Contains(b.notices[0], "3000 refused a connection") || b.bridged.Load() != pump.MaxConnections {
		t.Errorf("%d are counted, with notices %q", b.bridged.Load(), b.notices)
	}
}
