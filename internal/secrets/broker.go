// Package secrets lets a command use secrets that it never holds. The command
// gets a placeholder, and the proxy swaps that for the value in requests to the
// secret's own hosts.
//
// A value is in this package and nowhere else. To check that, follow the calls of
// the type hidden: source.go makes one, swap.go sends it, and the rest only look
// for it in order to keep it from the command.
package secrets

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/secrets/authority"
	"github.com/sbx-run/sbx/profile"
)

// hidden returns a secret's value. Being a function, it shows nothing when it is
// printed or encoded by mistake.
type hidden func() string

// held is one value of a secret. There are several if masked files disagree.
type held struct {
	profile.Secret
	value       hidden
	placeholder string
	// fromMask is set unless the secret's variable, file or command gave the value.
	fromMask bool
}

// shortestSought is the length from which a value is looked for in other text. A
// shorter one would be found there by chance.
const shortestSought = 8

func (h held) isIn(text string) bool {
	return len(h.value()) >= shortestSought && strings.Contains(text, h.value())
}

// Options say what a Broker is for.
type Options struct {
	Profile *profile.Profile
	// Environ is sbx's own environment, unfiltered.
	Environ []string
	// Offered is the environment that the caller means for the command. A secret's
	// variable counts from there first, but nothing else in it acts outside the sandbox.
	Offered []string
	Paths   *safefile.Resolver
	// Session, if set, names the runs of this process that share placeholders and
	// an authority, so that what one of them saved still works in the next.
	Session string
}

// Broker holds the secrets of one run, and what the proxy needs to read the
// requests to their hosts. It is safe for concurrent use.
type Broker struct {
	Options
	shared *shared
	roots  roots

	mu   sync.RWMutex
	held []held
}

// Open reads the secrets that have a variable, a file or a command. Call Mask for
// the values in masked files, and then Complete. For a profile with no secret and
// no request rule it makes no system call.
func Open(options Options) (*Broker, error) {
	b := &Broker{Options: options, shared: sharedBy(options.Session)}
	if !b.inspects() {
		return b, nil
	}
	for _, secret := range b.Profile.Secrets {
		value, found, err := b.fetch(secret)
		if err == nil && found {
			_, err = b.hold(secret, value, false)
		}
		if err != nil {
			return nil, fmt.Errorf("the secret %s (%s): %w", secret.Name, secret.Origin, err)
		}
	}
	// Now, since a command that has started might be able to change them.
	var err error
	b.roots, err = b.readRoots()
	return b, err
}

func (b *Broker) inspects() bool { return len(b.Profile.Secrets)+len(b.Profile.Network.Requests) > 0 }

func (b *Broker) hold(secret profile.Secret, value string, fromMask bool) (placeholder string, err error) {
	if value, err = checkValue(value); err != nil {
		return "", err
	}
	placeholder = b.shared.placeholder(secret.Name, value)
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.ContainsFunc(b.held, func(h held) bool { return h.placeholder == placeholder }) {
		b.held = append(b.held, held{secret, func() string { return value }, placeholder, fromMask})
	}
	return placeholder, nil
}

// selected returns the held values that keep accepts.
func (b *Broker) selected(keep func(held) bool) (list []held) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, h := range b.held {
		if keep(h) {
			list = append(list, h)
		}
	}
	return list
}

func (b *Broker) all() []held { return b.selected(func(held) bool { return true }) }

func (b *Broker) named(name string) []held {
	return b.selected(func(h held) bool { return h.Name == name })
}

// Names reports whether the policy has a secret of this name.
func (b *Broker) Names(name string) bool {
	return slices.ContainsFunc(b.Profile.Secrets, func(s profile.Secret) bool { return s.Name == name })
}

// Mask returns what a masked file shows in place of a key's value. If the key
// names a secret the placeholder is brokered: for that secret's own value if it
// has one, and otherwise for this one.
func (b *Broker) Mask(key, value string) (placeholder string, err error) {
	i := slices.IndexFunc(b.Profile.Secrets, func(s profile.Secret) bool { return s.Name == key })
	switch known := b.named(key); {
	case len(known) > 0 && !known[0].fromMask:
		return known[0].placeholder, nil
	case value == "":
		return "", nil
	case i < 0:
		return b.shared.placeholder(key, value), nil
	}
	if placeholder, err = b.hold(b.Profile.Secrets[i], value, true); err != nil {
		return "", fmt.Errorf("the secret %s (%s): %w", key, b.Profile.Secrets[i].Origin, err)
	}
	return placeholder, nil
}

// Complete fails if a secret still has no value.
func (b *Broker) Complete() error {
	for _, secret := range b.Profile.Secrets {
		if len(b.named(secret.Name)) == 0 {
			return fmt.Errorf("the secret %s (%s) has no value: the variable is not set or is empty, and no masked file has that key\nexport %[1]s before you run sbx, or give the secret a file", secret.Name, secret.Origin)
		}
	}
	return nil
}

// CheckArgs refuses a command line or a policy that holds a secret. Swapping it there would
// not do: without namespaces the command can read sbx's own command line.
func (b *Broker) CheckArgs(args []string) error {
	for _, h := range b.all() {
		if slices.ContainsFunc(b.Profile.Env.Set, h.isIn) {
			return fmt.Errorf("--env or env.set holds the value of the secret %s; export that variable before you run sbx, and pass it by name", h.Name)
		}
		if slices.ContainsFunc(args, h.isIn) {
			return fmt.Errorf("the command line holds the value of the secret %s, probably because your shell expanded it\nlet the sandbox's shell expand it, with single quotes: sbx exec ... -c '... \"$%[1]s\" ...'", h.Name)
		}
	}
	return nil
}

// Conceal returns text with each secret's placeholder in place of its value.
func (b *Broker) Conceal(text string) string {
	for _, h := range b.all() {
		if h.isIn(text) {
			text = strings.ReplaceAll(text, h.value(), h.placeholder)
		}
	}
	return text
}

// Fingerprint lets "sbx probe" search for a value that it does not know.
type Fingerprint struct {
	profile.Secret
	Size   int
	SHA256 string
	// Short values occur by chance. InEnvironment ones are in sbx's own variables.
	Short, InEnvironment bool
}

// Fingerprints returns one for each value.
func (b *Broker) Fingerprints() (list []Fingerprint) {
	for _, h := range b.all() {
		size := len(h.value())
		list = append(list, Fingerprint{h.Secret, size, fmt.Sprintf("%x", sha256.Sum256([]byte(h.value()))), size < shortestSought, slices.ContainsFunc(b.Environ, h.isIn)})
	}
	return list
}

// Certificate returns what the proxy presents to the command in place of host's own.
func (b *Broker) Certificate(host profile.Host) (*tls.Certificate, error) {
	issuer, err := b.shared.authority()
	if err != nil {
		return nil, err
	}
	return issuer.Issue(host)
}

// Roots returns the authorities that the proxy trusts to vouch for a real server.
func (b *Broker) Roots() *x509.CertPool { return b.roots.pool() }

// shared is what the runs of one session have in common.
type shared struct {
	authority func() (*authority.Authority, error)
	// placeholders maps a hash of a name and a value to a string.
	placeholders sync.Map
}

// sessions maps a session's name to its *shared.
var sessions sync.Map

func sharedBy(session string) *shared {
	fresh := &shared{authority: sync.OnceValues(authority.New)}
	if session == "" {
		return fresh
	}
	known, _ := sessions.LoadOrStore(session, fresh)
	return known.(*shared)
}

func (s *shared) placeholder(name, value string) string {
	known, _ := s.placeholders.LoadOrStore(sha256.Sum256([]byte(name+"\x00"+value)), Placeholder(value))
	return known.(string)
}
