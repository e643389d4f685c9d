package landlock

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/sbx-run/sbx/landlock/internal/helper"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// group implements sandbox.SharedGroup. Its members have one keeper for a parent, and
// with namespaces they share the keeper's. Without those, each one's supervisor
// lets its command reach the sockets that the others vouch for.
type group struct {
	// opening lets one member be set up at a time, and guards the fields below it.
	opening sync.Mutex
	keeper  *helper.Client
	mode    helper.Mode
	// commons owns what can exist only once in a network namespace: the listeners
	// for allowed and published ports. It runs no command, and its helper is the
	// keeper. It is nil until a member has shown that the keeper's mode works.
	commons *session
	closed  bool

	mu      sync.Mutex
	members []*session
}

// NewGroup returns an empty group. It starts nothing until its first sandbox is opened.
func NewGroup() sandbox.SharedGroup { return &group{} }

func (g *group) Open(p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	g.opening.Lock()
	defer g.opening.Unlock()
	if g.closed {
		return nil, helper.ErrKilled
	}
	s, err := openIn(g, p, options)
	if err != nil {
		return nil, err
	}
	// Without namespaces, the members would outlive a keeper that is killed.
	g.commons.chores.Go(func() {
		select {
		case <-g.commons.over:
			s.supervisor.CloseWrite() // so that it clears up, rather than be killed
			s.helper.Stop()
		case <-s.over:
		}
	})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = append(g.members, s)
	return s, nil
}

// startHelper follows the first member as it finds out which mode works. Later
// members get that mode or none.
func (g *group) startHelper(mode helper.Mode, s *session) (_ *helper.Client, err error) {
	switch {
	case g.commons == nil:
		if g.keeper != nil {
			g.keeper.Stop()
		}
		g.mode = mode
		if g.keeper, err = helper.StartKeeper(mode); err != nil {
			return nil, err
		}
	case mode == g.mode:
	case g.mode == helper.NoNamespaces:
		return nil, errors.Unwrap(g.commons.features.NoNamespaces)
	default:
		return nil, fmt.Errorf("cannot join the session's namespaces: %w", s.features.NoNamespaces)
	}
	return g.keeper.Spawn(s.files, mode != helper.NoNamespaces, s.options.OwnTerminal)
}

// settle fixes the mode, once s has a helper that works. It returns the keeper's
// number as the members see it.
func (g *group) settle(s *session) int {
	if g.commons == nil {
		g.commons = &session{profile: s.profile, features: s.features, helper: g.keeper, over: g.keeper.Gone()}
	}
	if g.mode == helper.NoNamespaces {
		return g.keeper.PID
	}
	return 1
}

func (g *group) leave(s *session) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = slices.DeleteFunc(g.members, func(member *session) bool { return member == s })
}

// othersOwn reports whether the command of a member other than asker has an open socket of that name.
func (g *group) othersOwn(asker *session, name wire.SocketName) bool {
	g.mu.Lock()
	members := slices.Clone(g.members)
	g.mu.Unlock()
	return slices.ContainsFunc(members, func(s *session) bool { return s != asker && s.owns(name) })
}

// owns asks the supervisor, which cannot answer before it has a command.
func (s *session) owns(name wire.SocketName) bool {
	s.asking.Lock()
	defer s.asking.Unlock()
	if !s.running.Load() || s.supervisor.Send(&wire.Question{Topic: wire.Owned, Socket: name}) != nil {
		return false
	}
	select {
	case yes := <-s.answers:
		return yes
	case <-s.over:
		return false
	}
}

func (g *group) Services() []sandbox.ServiceListener {
	g.opening.Lock()
	defer g.opening.Unlock()
	if g.commons == nil {
		return nil
	}
	return slices.Clone(g.commons.services)
}

func (g *group) Processes() (pids []int) {
	g.opening.Lock()
	defer g.opening.Unlock()
	if g.commons == nil || g.commons.isOver() {
		return nil
	}
	for _, process := range sys.Commands(g.keeper.PID) {
		if !process.Zombie {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

func (g *group) Broken() bool {
	g.opening.Lock()
	defer g.opening.Unlock()
	return g.commons != nil && g.commons.isOver()
}

func (g *group) Close() {
	g.opening.Lock()
	defer g.opening.Unlock()
	if g.closed {
		return
	}
	g.closed = true
	if g.keeper != nil {
		g.keeper.Stop()
	}
	if g.commons != nil {
		g.commons.chores.Wait()
		g.commons.closeNetwork()
	}
}

// owner returns whose listeners serve s in its network.
func (s *session) owner() *session {
	if s.group != nil && s.ownNetwork {
		return s.group.commons
	}
	return s
}

// hasServiceAt reports whether one of the listeners for allowed ports has that address.
func (s *session) hasServiceAt(at netip.AddrPort) bool {
	return slices.ContainsFunc(s.services, func(l sandbox.ServiceListener) bool { return addressOf(l.Listener) == at })
}

func (s *session) isOver() bool {
	select {
	case <-s.over:
		return true
	default:
		return false
	}
}
