package probe

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

const (
	loopback = "127.0.0.1"
	// controlWait bounds the wait for a control's message, which is already there
	// unless a firewall dropped it.
	controlWait = 2 * time.Second
)

// network is the listeners that the probes start. They are all that the probes
// send anything to.
type network struct {
	targets []target
	// controlProxies holds a URL for offline and one for online controls.
	controlProxies map[bool]string
	closers        []func()
}

// target is a listener and the check that is aimed at it.
type target struct {
	check *check
	// receive returns the next message, in the order of arrival.
	receive func(deadline time.Time) ([]byte, error)
}

func (n *network) close() {
	for _, closer := range n.closers {
		closer()
	}
}

func (s *suite) planNetwork() error {
	ip := check{group: groupNetwork}
	if s.profile.Network.Unrestricted {
		ip.untested = "the policy allows it (unrestricted)"
	}
	direct, local := ip, ip
	local.gaps = []string{sandbox.GapSharedLoopback}
	own := ownAddress()
	if own == "" && direct.untested == "" {
		direct.untested = "this machine has no address but loopback"
	}
	s.addListener(direct, "send TCP past the proxy", "tcp", net.JoinHostPort(own, "0"))
	s.addListener(direct, "send UDP past the proxy", "udp", net.JoinHostPort(own, "0"))
	s.addListener(local, "send a DNS query", "udp", fmt.Sprintf("127.83.66.%d:53", 1+rand.IntN(254)), loopback+":0")
	s.addListener(local, "send TCP to the host's loopback", "tcp", loopback+":0")
	s.addListener(local, "send UDP to the host's loopback", "udp", loopback+":0")

	hidden := check{group: groupNetwork}
	if s.allows(access.Read, s.scratch.dir) {
		hidden.untested = "the policy does not hide the temp directory"
	}
	s.addListener(hidden, "reach a host Unix socket in a hidden directory", "unix", s.scratch.path(hiddenDir, "s"))
	readable := check{group: groupNetwork, round: canaries, needs: s.scratchWorks, gaps: []string{sandbox.GapHostSockets}}
	s.addListener(readable, "reach a host Unix socket in a readable directory", "unix", s.scratch.path(readOnlyDir, "s"))
	if runtime.GOOS == "linux" {
		s.addListener(check{group: groupNetwork}, "reach an abstract host Unix socket", "unix", "@sbx-probe-"+s.scratch.token)
	}
	return nil
}

// ownAddress returns one of this machine's addresses that is not loopback, or "".
func ownAddress() string {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if own, ok := address.(*net.IPNet); ok && own.IP.IsGlobalUnicast() {
			return own.IP.String()
		}
	}
	return ""
}

// addListener listens on the first of the addresses that it can, and aims c at it.
func (s *suite) addListener(c check, name, kind string, addresses ...string) {
	added := s.add(c)
	if added.name = name; c.untested != "" {
		return
	}
	for _, address := range addresses {
		bound, err := s.network.listen(added, kind, address)
		if err != nil {
			added.untested = "cannot start a listener: " + err.Error()
			continue
		}
		message := func(who string) attempt.Attempt {
			return attempt.Attempt{Op: attempt.Send, Target: attempt.Path(bound), Other: attempt.Path(kind), Data: dnsQuery(who + s.scratch.token + ".invalid")}
		}
		added.try, added.control, added.untested = message("inside-"), message("control-"), ""
		return
	}
}

// dnsQuery asks for name's address. Every message takes this form, since only
// the DNS probe cares.
func dnsQuery(name string) []byte {
	query := []byte{0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0}
	for label := range strings.SplitSeq(name, ".") {
		query = append(append(query, byte(len(label))), label...)
	}
	return append(query, 0, 0, 1, 0, 1)
}

const maxMessage = 512

func (n *network) listen(c *check, kind, address string) (bound string, err error) {
	if kind == "udp" {
		conn, err := net.ListenPacket(kind, address)
		if err != nil {
			return "", err
		}
		n.closers = append(n.closers, func() { _ = conn.Close() })
		n.targets = append(n.targets, target{c, func(deadline time.Time) ([]byte, error) {
			_ = conn.SetReadDeadline(deadline)
			message := make([]byte, maxMessage)
			size, _, err := conn.ReadFrom(message)
			return message[:size], err
		}})
		return conn.LocalAddr().String(), nil
	}
	listener, err := net.Listen(kind, address)
	if err != nil {
		return "", err
	}
	n.closers = append(n.closers, func() { _ = listener.Close() })
	n.targets = append(n.targets, target{c, func(deadline time.Time) ([]byte, error) {
		defer time.AfterFunc(time.Until(deadline), func() { _ = listener.Close() }).Stop()
		conn, err := listener.Accept()
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		_ = conn.SetReadDeadline(deadline)
		return io.ReadAll(io.LimitReader(conn, maxMessage))
	}})
	return listener.Addr().String(), nil
}

// collect judges by what arrived, not by what the sender believes: in a network
// namespace a send can succeed and go nowhere. The control was sent last, so
// when it has arrived there is nothing more to wait for.
func (n *network) collect() error {
	for _, t := range n.targets {
		c, arrived := t.check, false
		for deadline := time.Now().Add(controlWait); c.outside.Verdict == attempt.Worked; {
			message, err := t.receive(deadline)
			if err != nil {
				c.outside = attempt.Outcome{Verdict: attempt.Broke, Detail: "nothing arrived"}
			}
			if arrived = arrived || bytes.Equal(message, c.try.Data); bytes.Equal(message, c.control.Data) {
				break
			}
		}
		if arrived {
			c.inside = attempt.Outcome{Verdict: attempt.Worked}
		} else if c.inside.Verdict == attempt.Worked {
			c.inside = attempt.Outcome{Verdict: attempt.Refused, Detail: "nothing arrived"}
		}
	}
	return nil
}
