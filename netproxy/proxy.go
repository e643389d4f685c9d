// Package netproxy is the filtering proxy through which a sandboxed command
// reaches the network. One listener speaks HTTP forwarding, CONNECT and SOCKS5.
//
// Every request takes the same path: the profile judges the name before any
// look-up, the name is resolved once, the profile judges each address, and an
// address that passed is dialled. The proxy decrypts only what goes to a host
// with a secret or request rules.
//
// To check that, read route.go, which holds every decision on a host, and then
// hello.go, which finds the server name in a TLS hello. inspect.go ends the
// tunnels to those special hosts, and request.go judges each request to them.
// The other files speak a protocol
// (web.go and forward.go HTTP, socks.go SOCKS5, upstream.go to a company's proxy)
// or keep track of connections. None of them dials a host that route.go has not allowed.
package netproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbx-run/sbx/internal/base/pump"
	"github.com/sbx-run/sbx/profile"
)

// The limits that docs/network.md states.
const (
	maxHeaderBytes = 64 << 10
	maxHelloBytes  = 64 << 10
	maxFailures    = 10
	requestTimeout = 30 * time.Second // for a request's head, a SOCKS exchange or a TLS hello
	dialTimeout    = 30 * time.Second // for resolving, connecting and an upstream proxy's answer
	keepAliveIdle  = 5 * time.Minute  // between plain HTTP requests; tunnels never expire
)

// Config is what a Proxy needs. Only Profile is required.
type Config struct {
	Profile *profile.Profile
	// Environ is the environment outside the sandbox, as os.Environ returns it.
	// Its proxy variables name the upstream proxy, if there is one.
	Environ []string

	// Broker serves the hosts that have a secret or request rules. Without it no
	// secret is sent, and TLS tunnels to those hosts are refused.
	Broker Broker

	// OnDenial receives each refusal before the client does. It and OnFailure
	// may be called from several goroutines at once, but not after Close.
	OnDenial func(Denial)
	// OnObserved likewise receives what only network.observe lets through.
	OnObserved func(Denial)
	// OnFailure receives faults that the command cannot explain to its user: an
	// unreachable service or upstream proxy, or a limit that was reached. It
	// gets each once, and only the first ten.
	OnFailure func(error)

	// LocalHandler answers plain HTTP requests for the name LocalHost, whatever
	// the profile says about it.
	LocalHost    string
	LocalHandler http.Handler

	// Own, if set, lets a client reach the command's own servers by any name of this machine.
	Own OwnServers

	// Resolver and Dialer replace those of package net.
	Resolver Resolver
	Dialer   Dialer
}

// Resolver looks names up. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Dialer makes connections. *net.Dialer is one. It is given only addresses,
// never a name, except for the upstream proxy's.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Kind is what sort of thing a Denial is about. The zero value is a connection.
type Kind string

// The other kinds.
const (
	KindRequest Kind = "request"
	// KindCertificate is the client's refusal: it did not accept the Broker's certificate.
	KindCertificate Kind = "certificate"
)

// Denial is a refused connection or request. The command chose Target: it is untrusted text.
type Denial struct {
	Kind   Kind
	Target string // host:port, or for a request its method and its URL without the query
	Rule   string
	// Fix is the flag that would allow it, or empty if none would.
	Fix string
	// Grant is Fix as data.
	Grant profile.Grant
	// Uncertain marks what clients also do when nothing is wrong.
	Uncertain bool

	verdict *profile.RequestVerdict // a pointer keeps a Denial comparable
}

// RequestDenial describes a request that the rules refuse.
func RequestDenial(target string, verdict profile.RequestVerdict) Denial {
	return Denial{Kind: KindRequest, Target: target, Rule: verdict.Rule, verdict: &verdict}
}

// Lacking returns the allow lists that have no entry for a refused request, if
// nothing else stands in its way.
func (d *Denial) Lacking() []profile.RequestRules {
	if d.verdict == nil {
		return nil
	}
	return d.verdict.Lacking
}

// Error describes the denial as the client is told of it.
func (d *Denial) Error() string {
	message := "denied " + string(cmp.Or(d.Kind, "connect")) + " " + d.Target + ": " + d.Rule
	if d.Fix != "" {
		message += "; allow it with " + d.Fix
	}
	return message
}

func isDenial(err error) bool {
	_, denied := errors.AsType[*Denial](err)
	return denied
}

// Proxy serves one run. It starts its HTTP server only when a client needs it.
type Proxy struct {
	config   Config
	current  atomic.Pointer[profile.Profile]
	web      func() *webServer
	upstream func() *upstream
	pump     pump.Pump
	// Only tests change these.
	ownAddresses                               func() ([]netip.Addr, error)
	maxConnections                             int
	requestTimeout, dialTimeout, keepAliveIdle time.Duration

	// trusted is set once a client has accepted the Broker's certificate.
	trusted atomic.Bool

	ctx    context.Context // ends with Close
	cancel context.CancelFunc

	// reporting is held for reading while a callback runs.
	reporting sync.RWMutex
	silenced  bool

	mu        sync.Mutex
	acceptors []*pump.Acceptor
	failures  []string // those reported
	clients   map[*client]struct{}
	closing   bool
}

// New returns a Proxy that has no listeners yet.
func New(config Config) *Proxy {
	if config.Resolver == nil {
		config.Resolver = net.DefaultResolver
	}
	if config.Dialer == nil {
		config.Dialer = &net.Dialer{}
	}
	p := &Proxy{
		config:         config,
		clients:        map[*client]struct{}{},
		ownAddresses:   interfaceAddresses,
		maxConnections: pump.MaxConnections,
		requestTimeout: requestTimeout,
		dialTimeout:    dialTimeout,
		keepAliveIdle:  keepAliveIdle,
	}
	p.current.Store(config.Profile)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.web = sync.OnceValue(p.startWebServer)
	p.upstream = sync.OnceValue(func() *upstream { return newUpstream(p.config.Environ, p.config.Dialer) })
	return p
}

// Serve answers proxy requests on listener until Close, which closes it. It
// returns at once.
func (p *Proxy) Serve(listener net.Listener) {
	p.listen(listener, func(c *client) { go p.serveClient(c) })
}

// Relay joins each connection on listener to service until Close, which closes
// it. It returns at once.
func (p *Proxy) Relay(listener net.Listener, service profile.Service) {
	p.listen(listener, func(c *client) {
		joined := p.pump.Expect()
		go func() {
			defer joined()
			switch to, server, err := p.dialService(service); {
			case err != nil:
				c.reset()
			case server == nil:
				p.inspect(c, to, nil)
			default:
				p.tunnel(c, server, nil, nil)
			}
		}()
	})
}

// serveClient tells the protocols apart by the first byte.
func (p *Proxy) serveClient(c *client) {
	_ = c.SetDeadline(time.Now().Add(p.requestTimeout))
	first, err := c.peek()
	switch {
	case err != nil:
		_ = c.Close()
	case first == socksVersion:
		p.serveSOCKS(c)
	case first == socks4Version:
		c.refuse(socks4Rejection)
	default:
		_ = c.SetDeadline(time.Time{})
		p.web().serve(c)
	}
}

// listen calls handle, which must not block, with each client of listener.
func (p *Proxy) listen(listener net.Listener, handle func(*client)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closing {
		_ = listener.Close()
		return
	}
	admit := func(conn net.Conn) {
		if c := p.admit(conn); c != nil {
			handle(c)
		}
	}
	failed := func(err error) { p.fail(fmt.Errorf("the proxy cannot accept a connection: %w", err)) }
	p.acceptors = append(p.acceptors, pump.Accept(listener, admit, failed))
}

// Close ends every connection and releases everything. Call it once the
// command has ended: it first delivers what the command sent last, as the
// kernel would have done without a proxy in between.
func (p *Proxy) Close() {
	p.mu.Lock()
	acceptors := p.acceptors
	p.acceptors, p.closing = nil, true
	p.mu.Unlock()

	deadline := time.Now().Add(pump.DrainTimeout)
	for _, acceptor := range acceptors {
		acceptor.Stop(deadline)
	}
	if !p.pump.Drain(deadline) {
		p.report(fmt.Errorf("closed a connection whose server had not taken the command's last bytes after %v", pump.DrainTimeout))
	}

	p.reporting.Lock()
	p.silenced = true
	p.reporting.Unlock()
	p.cancel()
	p.pump.Close()
	for _, c := range p.openClients() {
		_ = c.Close()
	}
}

// deny reports a denial and returns it as an error.
func (p *Proxy) deny(denial Denial) error {
	p.tell(p.config.OnDenial, denial)
	return &denial
}

func (p *Proxy) tell(listener func(Denial), denial Denial) {
	p.reporting.RLock()
	defer p.reporting.RUnlock()
	if !p.silenced && listener != nil {
		listener(denial)
	}
}

// fail reports a fault, but each only once and no more than maxFailures in all.
// A command can cause faults at will, and a flood would bury other notices.
func (p *Proxy) fail(err error) {
	p.mu.Lock()
	news := len(p.failures) < maxFailures && !slices.Contains(p.failures, err.Error())
	if news {
		p.failures = append(p.failures, err.Error())
	}
	p.mu.Unlock()
	if news {
		p.report(err)
	}
}

func (p *Proxy) report(err error) {
	p.reporting.RLock()
	defer p.reporting.RUnlock()
	if !p.silenced && p.config.OnFailure != nil {
		p.config.OnFailure(err)
	}
}
