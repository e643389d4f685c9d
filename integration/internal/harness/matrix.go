package harness

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Host is a kind of machine. On Linux, the launcher simulates one by
// withholding features of the real kernel.
type Host string

// The hosts.
const (
	Full   Host = "full"   // nothing withheld
	Ubuntu Host = "ubuntu" // namespaces can be made but not set up
	Docker Host = "docker" // no namespaces, no pidfd_getfd, few capabilities
	WSL2   Host = "wsl2"   // mirrored networking holds the one seccomp listener
	Mac    Host = "mac"

	// sbx refuses to run on these, so only a test that names them gets them.
	None        Host = "none"        // Docker, without Landlock
	DockerOnWSL Host = "docker-wsl2" // Landlock, but neither namespaces nor a listener
)

// HasNamespaces reports whether sbx can build its enclosure on the host.
func (h Host) HasNamespaces() bool { return h == Full || h == WSL2 }

// HasListener reports whether sbx can run its supervisor on the host.
func (h Host) HasListener() bool { return h == Full || h == Ubuntu || h == Docker }

// Identity is who runs sbx.
type Identity string

// The identities. When root runs the suite, User is an ID with no account.
const (
	User Identity = "user"
	Root Identity = "root"
)

// UserID is the user and group ID of [User] when root runs the suite. It is not
// nobody's, because a user namespace shows every unmapped owner as nobody.
const UserID = 4242

// UID is the identity's user ID.
func (i Identity) UID() int {
	if i == User && os.Getuid() == 0 {
		return UserID
	}
	return os.Getuid()
}

func possibleHosts() []Host {
	if runtime.GOOS == "darwin" {
		return []Host{Mac}
	}
	return []Host{Full, Ubuntu, Docker, WSL2}
}

func possibleIdentities() []Identity {
	if os.Getuid() == 0 {
		return []Identity{User, Root}
	}
	return []Identity{User}
}

// Hosts are the selected hosts.
func Hosts() []Host { return selected(envHosts, possibleHosts()) }

// Identities are the selected identities.
func Identities() []Identity { return selected(envIdentities, possibleIdentities()) }

func selected[Name ~string](setting string, possible []Name) []Name {
	if os.Getenv(setting) == "" {
		return possible
	}
	var names []Name
	for name := range strings.SplitSeq(os.Getenv(setting), ",") {
		names = append(names, Name(name))
	}
	return names
}

func checkSelection() error {
	for _, host := range Hosts() {
		if !slices.Contains(possibleHosts(), host) {
			return fmt.Errorf("%s: %q is not one of %v", envHosts, host, possibleHosts())
		}
	}
	for _, identity := range Identities() {
		if !slices.Contains(possibleIdentities(), identity) {
			return fmt.Errorf("%s: %q is not one of %v", envIdentities, identity, possibleIdentities())
		}
	}
	return nil
}

// Option narrows where a test runs, or changes its world.
type Option func(*setup)

type setup struct {
	hosts       []Host
	identities  []Identity
	underTmp    bool
	projectName string
}

// On keeps to those of the given hosts that are selected. None and DockerOnWSL
// are selected together with Docker.
func On(hosts ...Host) Option {
	return func(s *setup) {
		s.hosts = slices.DeleteFunc(slices.Clone(hosts), func(host Host) bool {
			if host == None || host == DockerOnWSL {
				host = Docker
			}
			return !slices.Contains(Hosts(), host)
		})
	}
}

// As keeps to one identity, if it is selected.
func As(identity Identity) Option {
	return func(s *setup) {
		s.identities = slices.DeleteFunc(Identities(), func(other Identity) bool { return other != identity })
	}
}

// UnderTmp puts the whole world below /tmp.
func UnderTmp() Option { return func(s *setup) { s.underTmp = true } }

// ProjectAt names the project's directory, relative to home.
func ProjectAt(name string) Option { return func(s *setup) { s.projectName = name } }

func newSetup(t testing.TB, options []Option) setup {
	t.Helper()
	s := setup{hosts: Hosts(), identities: Identities(), projectName: "project"}
	for _, option := range options {
		option(&s)
	}
	if len(s.hosts) == 0 || len(s.identities) == 0 {
		// Not Skip: nothing is missing, the test is just not part of this run.
		t.Skip("not for the selected hosts and identities")
	}
	return s
}

// Each runs test in a fresh world on every host as every identity. The
// subtests, named HOST/IDENTITY, run in parallel.
func Each(t *testing.T, test func(t *testing.T, w *World), options ...Option) {
	t.Helper()
	s := newSetup(t, options)
	s.run(t, test)
}

// EachHost is like Each, as the first identity only.
func EachHost(t *testing.T, test func(t *testing.T, w *World), options ...Option) {
	t.Helper()
	s := newSetup(t, options)
	s.identities = s.identities[:1]
	s.run(t, test)
}

// New makes one world, on the first host as the first identity.
func New(t testing.TB, options ...Option) *World {
	t.Helper()
	s := newSetup(t, options)
	return newWorld(t, s, s.hosts[0], s.identities[0])
}

func (s setup) run(t *testing.T, test func(t *testing.T, w *World)) {
	for _, host := range s.hosts {
		for _, identity := range s.identities {
			t.Run(string(host)+"/"+string(identity), func(t *testing.T) {
				t.Parallel()
				test(t, newWorld(t, s, host, identity))
			})
		}
	}
}
