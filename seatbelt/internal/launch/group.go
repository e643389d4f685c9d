package launch

import (
	"errors"
	"slices"
	"sync"

	"github.com/sbx-run/sbx/internal/run/warden"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// group implements sandbox.SharedGroup. Its members meet on the host's loopback,
// as far as their profiles open that. Seatbelt lets a process signal only its own
// sandbox or any process of the user, so they cannot signal one another.
type group struct {
	findHost func() (Host, error)

	mu       sync.Mutex
	services []sandbox.ServiceListener
	wardens  map[*warden.Process]bool
	closed   bool
}

// NewGroup returns an empty group.
func NewGroup(findHost func() (Host, error)) sandbox.SharedGroup {
	return &group{findHost: findHost, wardens: map[*warden.Process]bool{}}
}

func (g *group) Open(p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	host, err := g.findHost()
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return host.openIn(g, p, options)
}

// serves, admit and forget take nil for a sandbox that is alone. serves runs within Open.
func (g *group) serves(service profile.Service) bool {
	return g != nil && slices.ContainsFunc(g.services, func(l sandbox.ServiceListener) bool {
		return l.Service.Host == service.Host && l.Service.Port == service.Port
	})
}

func (g *group) admit(process *warden.Process) error {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return errors.New("the session has ended")
	}
	g.wardens[process] = true
	return nil
}

func (g *group) forget(process *warden.Process) {
	if g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.wardens, process)
	}
}

func (g *group) Services() []sandbox.ServiceListener {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.services)
}

func (g *group) Processes() (pids []int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for process := range g.wardens {
		pids = append(pids, process.Members()...)
	}
	return pids
}

func (g *group) Broken() bool { return false }

// Close dismisses each warden, so that one which has yet to start its command never does.
func (g *group) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for process := range g.wardens {
		process.Dismiss()
	}
	clear(g.wardens)
	for _, service := range g.services {
		_ = service.Listener.Close()
	}
}
