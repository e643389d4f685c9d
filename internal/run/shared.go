package run

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// Shared is what the runs of one agent session have in common: their loopback,
// their view of one another's processes, and the right to leave some running.
//
// Each run is still confined by the policy that was loaded for it. A run could
// get more from an earlier one's server or proxy, though, so before a run with a
// tighter policy starts, everything that came before it is ended.
//
// The zero value is ready, and is safe for concurrent use.
type Shared struct {
	// mu is held while a sandbox is opened, so each is compared with the one before.
	mu      sync.Mutex
	current *generation
	// ended is the reason given to End.
	ended string
}

// generation is the runs since the policy last became tighter.
type generation struct {
	group  sandbox.SharedGroup
	newest atomic.Pointer[Run]
	// relays serve the first relayed of the group's services.
	relays  []*netproxy.Proxy
	relayed int
	brokers brokers
	// reason says why sbx ended the generation. Shared.mu guards it.
	reason string
}

func (g *generation) end(reason string) {
	g.reason = reason
	g.group.Close()
	for _, relay := range g.relays {
		relay.Close()
	}
}

// open returns a sandbox for r, and remembers in r which generation it is of.
func (s *Shared) open(r *Run, options sandbox.Options) (sandbox.Sandbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended != "" {
		return nil, errors.New("the session has ended: " + s.ended)
	}
	if notice := s.makeWayFor(r.profile); notice != "" {
		r.say(notice)
	}
	if s.current == nil {
		s.current = &generation{group: newGroup()}
	}
	g := s.current
	r.generation = g
	g.newest.Store(r)
	r.atEnd(g.brokers.add(r.broker))
	box, err := g.group.Open(r.profile, options)
	// Even a sandbox that failed to open may have added some.
	if services := g.group.Services(); len(services) > g.relayed {
		config := r.proxyConfig()
		config.Broker = &g.brokers
		// A connection does not say whose it is, and is most likely the newest run's.
		config.OnDenial = func(d netproxy.Denial) { notify(g.newest.Load().observer.Refused, d) }
		config.OnFailure = func(err error) { g.newest.Load().say(err.Error()) }
		relay := netproxy.New(config)
		for _, service := range services[g.relayed:] {
			relay.Relay(service.Listener, service.Service)
		}
		g.relays, g.relayed = append(g.relays, relay), len(services)
	}
	return box, err
}

// makeWayFor ends the current generation unless a run under p may join it. It
// returns what to tell the user, if anything.
func (s *Shared) makeWayFor(p *profile.Profile) (notice string) {
	g := s.current
	if g == nil {
		return ""
	}
	reason := "one of sbx's helper processes was killed"
	if !g.group.Broken() {
		change := tightening(g.newest.Load().profile, p)
		if change == "" {
			return ""
		}
		reason = "the policy has changed (" + change + ")"
	}
	if g.group.Broken() || len(g.group.Processes()) > 0 {
		notice = "ended the session's background processes, since " + reason + "; start again those that you need"
	}
	g.end(reason)
	s.current = nil
	return notice
}

// Recheck ends the session's processes if the newest run's policy has become
// tighter, without waiting for another run. It returns what to tell the user, if
// anything. A policy that does not load ends nothing, and refuses the next run.
func (s *Shared) Recheck() (notice string) {
	const saving = 250 * time.Millisecond // an editor may empty a file as it saves it
	s.mu.Lock()
	g := s.current
	s.mu.Unlock()
	if g == nil {
		return ""
	}
	newest := g.newest.Load()
	if now, err := newest.Reload(); err != nil || tightening(newest.profile, now.Profile) == "" {
		return ""
	}
	time.Sleep(saving)
	now, err := newest.Reload()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || s.current != g || g.newest.Load() != newest {
		return ""
	}
	return s.makeWayFor(now.Profile)
}

// explain replaces the error of a run that broke down because sbx ended it.
func (s *Shared) explain(g *generation, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && g.reason != "" {
		return errors.New("ended the command, since " + g.reason)
	}
	return err
}

// Processes lists the living processes of all the runs, by their numbers on the host.
func (s *Shared) Processes() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return nil
	}
	return s.current.group.Processes()
}

// End kills every process of every run, and lets no further run start. The
// reason completes the words "ended the command, since".
func (s *Shared) End(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended = cmp.Or(s.ended, reason); s.current != nil {
		s.current.end(reason)
		s.current = nil
	}
}
