package run

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"slices"
	"sync"

	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
)

// brokers is the netproxy.Broker for the listeners that a generation's runs share. A
// connection to one does not say whose it is. The runs agree on which secrets go where,
// but each has read the values anew, and its broker knows only its own placeholders.
type brokers struct {
	mu sync.Mutex
	// newest stays after its run has ended, for what the command sent last.
	newest netproxy.Broker
	living []netproxy.Broker
}

// add must come before any other method. Call remove when the run has ended.
func (all *brokers) add(b netproxy.Broker) (remove func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.newest, all.living = b, append(all.living, b)
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.living = slices.DeleteFunc(all.living, func(other netproxy.Broker) bool { return other == b })
	}
}

// list starts with the newest.
func (all *brokers) list() []netproxy.Broker {
	all.mu.Lock()
	defer all.mu.Unlock()
	older := slices.DeleteFunc(slices.Clone(all.living), func(b netproxy.Broker) bool { return b == all.newest })
	return slices.Insert(older, 0, all.newest)
}

func (all *brokers) Certificate(host profile.Host) (*tls.Certificate, error) {
	return all.list()[0].Certificate(host) // a session has one authority
}

func (all *brokers) Roots() *x509.CertPool { return all.list()[0].Roots() }

// Review refuses a request that none of the runs could make.
func (all *brokers) Review(r *http.Request, host profile.Host, port uint16) (refusal, notice string) {
	accepted := false
	for _, b := range all.list() {
		broken, remark := b.Review(r, host, port)
		accepted, refusal, notice = accepted || broken == "", cmp.Or(refusal, broken), cmp.Or(notice, remark)
	}
	if accepted {
		return "", notice
	}
	return refusal, ""
}

// RoundTrip lets each broker swap its own placeholders.
func (all *brokers) RoundTrip(next http.RoundTripper, r *http.Request, host profile.Host, port uint16) (*http.Response, error) {
	for _, b := range all.list() {
		next = throughBroker{b, next, host, port}
	}
	return next.RoundTrip(r)
}

type throughBroker struct {
	broker netproxy.Broker
	next   http.RoundTripper
	host   profile.Host
	port   uint16
}

func (t throughBroker) RoundTrip(r *http.Request) (*http.Response, error) {
	return t.broker.RoundTrip(t.next, r, t.host, t.port)
}
