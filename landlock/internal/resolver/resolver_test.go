package resolver

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

type rig struct {
	*Resolver
	t       *testing.T
	refused []string
	full    bool
}

// newRig allows the names below example.com.
func newRig(t *testing.T, settings string) *rig {
	r := &rig{t: t}
	r.Resolver = New(Config{
		Block: netip.MustParseAddr("127.130.0.53"), Machine: "Box", Settings: ParseSettings(settings),
		Allows:    func(name string) bool { return strings.HasSuffix(name, ".example.com") },
		Refuse:    func(name string) { r.refused = append(r.refused, name) },
		Answering: func(string, netip.Addr) {}, Full: func() { r.full = true },
	})
	return r
}

func query(name string, kind dnsmessage.Type) []byte {
	packed, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	return packed
}

func (r *rig) ask(name string, kind dnsmessage.Type) (address netip.Addr, code dnsmessage.RCode) {
	var reply dnsmessage.Message
	if err := reply.Unpack(r.Answer(query(name, kind))); err != nil {
		r.t.Fatal(err)
	}
	for _, answer := range reply.Answers {
		if a, ok := answer.Body.(*dnsmessage.AResource); ok {
			address = netip.AddrFrom4(a.A)
		}
	}
	return address, reply.RCode
}

func TestAnswers(t *testing.T) {
	r := newRig(t, "")
	for _, test := range []struct {
		name, want string
		kind       dnsmessage.Type
		code       dnsmessage.RCode
	}{
		{"A.example.com", "127.130.", dnsmessage.TypeA, dnsmessage.RCodeSuccess},
		{"a.example.com", "invalid", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess},
		{"a.example.com", "invalid", dnsmessage.TypeTXT, dnsmessage.RCodeSuccess},
		{"app.localhost", "127.0.0.1", dnsmessage.TypeA, dnsmessage.RCodeSuccess},
		{"box", "127.0.0.1", dnsmessage.TypeA, dnsmessage.RCodeSuccess},
		{"example.org", "invalid", dnsmessage.TypeA, dnsmessage.RCodeNameError},
		{"a\r\nb.example.com", "invalid", dnsmessage.TypeA, dnsmessage.RCodeNameError},
		{"192.0.2.1", "invalid", dnsmessage.TypeA, dnsmessage.RCodeNameError},
	} {
		if address, code := r.ask(test.name, test.kind); !strings.HasPrefix(address.String(), test.want) || code != test.code {
			t.Errorf("%q %v: %v, %v", test.name, test.kind, address, code)
		}
	}
	if !slices.Equal(r.refused, []string{"example.org"}) {
		t.Errorf("refused %q", r.refused)
	}
	whole := query("cut.example.com", dnsmessage.TypeA)
	for size := range whole {
		var reply dnsmessage.Message
		if packed := r.Answer(whole[:size]); packed != nil && (reply.Unpack(packed) != nil || reply.RCode != dnsmessage.RCodeFormatError) {
			t.Errorf("%d bytes of a query got %v", size, reply)
		}
	}
}

func TestNoAddressServesTwoNames(t *testing.T) {
	r := newRig(t, "")
	given := map[netip.Addr]string{}
	for i := range MaxNames {
		name := fmt.Sprintf("n%d.example.com", i)
		address, _ := r.ask(name, dnsmessage.TypeA)
		given[address] = name
	}
	if _, code := r.ask("more.example.com", dnsmessage.TypeA); len(given) != MaxNames || code != dnsmessage.RCodeServerFailure || !r.full {
		t.Errorf("%d addresses, and then %v", len(given), code)
	}
	for address, name := range given {
		if again, _ := r.ask(name, dnsmessage.TypeA); again != address || r.NameOf(address) != name {
			t.Fatalf("%s had %v, and now has %v", name, address, again)
		}
	}
}

// Each case is the queries of a client, which stops at the first address.
func TestSearchDomainsDoNotHideTheNameThatWasMeant(t *testing.T) {
	for _, test := range []struct{ settings, queries, answered, refused string }{
		{"search corp.example.com", "example.org example.org.corp.example.com", "", "example.org"},
		{"search corp.example.com\noptions ndots:5", "a.example.com.corp.example.com a.example.com", "a.example.com", ""},
		{"search corp.example.com", "a.b.corp.example.com", "a.b.corp.example.com", ""},
		{"search corp.test\noptions ndots:5", "example.org.corp.test example.org", "", "example.org"},
		{"search corp.test", "db.corp.test db", "", "db"},
		{"search corp.test", "git.corp.test git.corp.test.corp.test", "", "git.corp.test"},
	} {
		r, answered := newRig(t, test.settings), ""
		for name := range strings.FieldsSeq(test.queries) {
			if address, _ := r.ask(name, dnsmessage.TypeA); address.IsValid() {
				answered = r.NameOf(address)
				break
			}
		}
		if answered != test.answered || strings.Join(r.refused, " ") != test.refused {
			t.Errorf("%q: answered %q, refused %q", test.queries, answered, r.refused)
		}
	}
}
