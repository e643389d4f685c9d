package netproxy

import (
	"bytes"
	"errors"
	"net/netip"
	"testing"
)

func TestSOCKSExchanges(t *testing.T) {
	chosen := func(status socksStatus) string { return socksChosen + string(status.reply()) }
	ipv6 := string(netip.MustParseAddr(publicIPv6).AsSlice())
	for what, c := range map[string]struct{ sent, want string }{
		"IPv4":               {socksHello + "\x05\x01\x00\x01\x0b\x00\x00\x01\x00\x50", chosen(socksSucceeded)},
		"IPv6":               {socksHello + "\x05\x01\x00\x04" + ipv6 + "\x00\x50", chosen(socksSucceeded)},
		"password":           {"\x05\x01\x02\x01\x01u\x01p" + socksRequest(publicIPv4, 80), "\x05\x02\x01\x00" + string(socksSucceeded.reply())},
		"denied":             {socksHello + socksRequest("example.org", 80), chosen(socksNotAllowed)},
		"port 0":             {socksHello + socksRequest(publicIPv4, 0), chosen(socksNotAllowed)},
		"nobody listens":     {socksHello + socksRequest(publicIPv4, 443), chosen(socksRefused)},
		"unknown name":       {socksHello + socksRequest("gone.example.com", 80), chosen(socksHostUnreachable)},
		"BIND":               {socksHello + "\x05\x02\x00\x01\x0b\x00\x00\x01\x00\x50", chosen(socksUnsupportedCommand)},
		"UDP":                {socksHello + "\x05\x03\x00\x01\x0b\x00\x00\x01\x00\x50", chosen(socksUnsupportedCommand)},
		"odd address":        {socksHello + "\x05\x01\x00\x09", chosen(socksUnsupportedAddress)},
		"odd second version": {socksHello + "\x04\x01\x00\x01", chosen(socksFailed)},
		"no usable method":   {"\x05\x01\x01", "\x05\xff"},
		"cut short":          {socksHello + "\x05\x01\x00\x03\x20abc", socksChosen},
		"SOCKS4":             {"\x04\x01\x00\x50\x0b\x00\x00\x01\x00", socks4Rejection},
	} {
		r := newRig(t, `allowedDomains: [gone.example.com, "`+publicIPv4+`:*", "[`+publicIPv6+`]"]`)
		r.resolve("gone.example.com")
		r.route(publicIPv4+":80", serveTCP(t, echo))
		r.route("["+publicIPv6+"]:80", serveTCP(t, echo))
		w := r.send(c.sent)
		_ = w.CloseWrite()
		if got := w.rest(); got != c.want {
			t.Errorf("%s: got %q, want %q", what, got, c.want)
		}
	}
}

// FuzzSOCKS wants a request to mean the same when it is made again in its plain
// form, and to be read to its last byte and no further.
func FuzzSOCKS(f *testing.F) {
	f.Add([]byte(socksHello + socksRequest("a.example.com", 443) + "data"))
	f.Add([]byte("\x05\x01\x02\x01\x01u\x01p\x05\x01\x00\x01\x0b\x00\x00\x01\x00\x50"))
	f.Add([]byte(socksHello + "\x05\x01\x00\x04" + string(make([]byte, 18))))
	f.Fuzz(func(t *testing.T, input []byte) {
		read := func(input []byte) (name string, port uint16, used int, err error) {
			in, out := bytes.NewReader(input), &bytes.Buffer{}
			name, port, err = readSOCKSRequest(scriptedConn{in: in, out: out})
			if out.Len() > 4 {
				t.Errorf("answered %q before any decision", out)
			}
			return name, port, len(input) - in.Len(), err
		}
		name, port, used, err := read(input)
		if err != nil {
			if refusal, ok := errors.AsType[socksRefusal](err); ok && refusal[1] == byte(socksSucceeded) {
				t.Errorf("refused with the success %q", []byte(refusal))
			}
			return
		}
		if _, _, _, err := read(input[:used-1]); err == nil {
			t.Error("read a byte that it did not need")
		}
		if again, portAgain, _, err := read([]byte(socksHello + socksRequest(name, port))); err != nil || again != name || portAgain != port {
			t.Errorf("%q:%d came back as %q:%d, %v", name, port, again, portAgain, err)
		}
		if to, err := parseTarget(name, port); err == nil && bytes.ContainsFunc([]byte(to.String()), func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Errorf("accepted %q as %q", name, to)
		}
	})
}
