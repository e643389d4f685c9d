package integration

import (
	"fmt"
	"io"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/calls"
	"github.com/sbx-run/sbx/integration/internal/harness"
)

// hostUnixSocket binds a socket outside the sandbox. The function that it returns
// reports whether a connection or a datagram has arrived.
func hostUnixSocket(t *testing.T, w *harness.World, kind int, address string) (reached func() bool) {
	t.Helper()
	fd, err := unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: address}); err != nil {
		t.Fatal(err)
	}
	if kind == unix.SOCK_STREAM {
		if err := unix.Listen(fd, 16); err != nil {
			t.Fatal(err)
		}
	}
	if address[0] != '@' {
		w.Own(address)
	}
	return func() bool {
		for {
			if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); err != unix.EINTR {
				return n > 0
			}
		}
	}
}

// checkHostUnixSocketsAreOutOfReach takes the Landlock ABI that sbx uses.
func checkHostUnixSocketsAreOutOfReach(t *testing.T, w *harness.World, abi int) {
	places := []string{w.Home + "/", "@" + w.Root + "/"}
	// Without a listener, older ABIs leave the sockets in visible places open.
	if w.Host.HasListener() || abi >= 9 {
		places = append(places, w.Outside+"/", w.Project+"/")
	}
	w = w.With("--allow-read", w.Outside)
	for kind, set := range map[int]*calls.Set{unix.SOCK_STREAM: calls.Connect, unix.SOCK_DGRAM: calls.Send} {
		var addresses []string
		reached := map[string]func() bool{}
		for _, place := range places {
			address := place + set.Name()
			addresses = append(addresses, address)
			reached[address] = hostUnixSocket(t, w, kind, address)
		}
		outcomes := set.Sandboxed(t, w, addresses...)
		for _, address := range addresses {
			if reached[address]() {
				t.Errorf("the command reached %s: %v", address, outcomes)
			}
		}
		set.Bare(t, w, addresses...).WantSuccess(t, "the control")
		for _, address := range addresses {
			if !reached[address]() {
				t.Errorf("the control did not reach %s", address)
			}
		}
	}
}

func TestHostUnixSocketsAreOutOfReach(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) { checkHostUnixSocketsAreOutOfReach(t, w, harness.LandlockABI()) })
}

func TestHostUnixSocketsStayOutOfReachWithAnUnrestrictedNetwork(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w = w.With("--policy", w.Write("~/policy.yaml", "network: {unrestricted: true}\n"))
		if !w.Host.HasListener() && harness.LandlockABI() < 6 {
			// Nothing is left that could keep abstract sockets apart.
			w.Exec("true").Refused("unrestricted")
			return
		}
		checkHostUnixSocketsAreOutOfReach(t, w, harness.LandlockABI())
	})
}

func checkAllowSocketOpensOneSocket(t *testing.T, w *harness.World) {
	granted, other := w.Mkdir("~/run")+"/granted", w.Path("~/run/other")
	reachedGranted := hostUnixSocket(t, w, unix.SOCK_STREAM, granted)
	reachedOther := hostUnixSocket(t, w, unix.SOCK_STREAM, other)
	outcomes := calls.Connect.Sandboxed(t, w.With("--allow-socket", granted), granted, other)
	if outcomes["connect "+granted] != 0 || !reachedGranted() || reachedOther() {
		t.Errorf("want the granted socket reached and no other: %v", outcomes)
	}
}

func TestAllowSocketOpensThatSocketAlone(t *testing.T) {
	harness.Each(t, checkAllowSocketOpensOneSocket)
}

func init() {
	harness.Register("talk-to-self", func(addresses []string) int {
		for _, address := range addresses {
			if err := talkToSelf(os.ExpandEnv(address)); err != nil {
				fmt.Fprintln(os.Stderr, err)
				return 1
			}
		}
		return 0
	})
}

func talkToSelf(address string) error {
	listener, err := net.Listen("unix", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	client, err := net.Dial("unix", address)
	if err != nil {
		return err
	}
	fmt.Fprintln(client, "heard")
	client.Close()
	server, err := listener.Accept()
	if err != nil {
		return err
	}
	defer server.Close()
	_, err = io.Copy(os.Stdout, server)
	return err
}

func checkOwnUnixSocketsWork(_ *testing.T, w *harness.World) {
	w.Exec(harness.Helper, "talk-to-self", "$TMPDIR/own.sock", "own.sock", "@"+w.Root+"/own").OK().StdoutIs("heard\nheard\nheard\n").Quiet()
}

func TestOwnUnixSocketsWork(t *testing.T) { harness.Each(t, checkOwnUnixSocketsWork) }
