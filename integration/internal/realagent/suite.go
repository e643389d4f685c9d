// Package realagent runs real coding agents headless, against a scripted model,
// in a scratch home, with a dummy key and no network but loopback.
package realagent

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The settings, which docs/development.md describes.
const (
	envAgents = "SBX_TEST_AGENTS"
	envDir    = "SBX_TEST_AGENTS_DIR"
)

// envIsolated marks the test binary once it is in its own network namespace.
const envIsolated = "SBX_TEST_ISOLATED"

// Main is the body of TestMain. The harness's launcher and helper get a clean
// environment, so they do not isolate themselves again.
func Main(m *testing.M) {
	if os.Getenv(envAgents) != "" && os.Getenv(envIsolated) == "" {
		fmt.Fprintln(os.Stderr, "harness:", isolate())
		os.Exit(1)
	}
	harness.Main(m)
}

// Each runs test for each of the agents that is selected, or for all if none is
// given, with and without namespaces. The subtests are named AGENT/HOST/IDENTITY.
func Each(t *testing.T, test func(t *testing.T, a *Agent), names ...Name) {
	t.Helper()
	each(t, names, func(t *testing.T, name Name) {
		harness.EachHost(t, func(t *testing.T, w *harness.World) { test(t, New(t, w, name)) }, harness.On(harness.Full, harness.Docker))
	})
}

// EachOnce is like Each on one host, for a test in which no host differs.
func EachOnce(t *testing.T, test func(t *testing.T, a *Agent), names ...Name) {
	t.Helper()
	each(t, names, func(t *testing.T, name Name) { test(t, New(t, harness.New(t), name)) })
}

func each(t *testing.T, names []Name, test func(t *testing.T, name Name)) {
	t.Helper()
	t.Parallel()
	if len(names) == 0 {
		names = All
	}
	for _, name := range names {
		t.Run(string(name), func(t *testing.T) {
			needSelected(t, name)
			t.Parallel()
			test(t, name)
		})
	}
}

func needSelected(t testing.TB, name Name) {
	t.Helper()
	chosen := strings.Split(os.Getenv(envAgents), ",")
	for _, other := range chosen {
		if other != "" && other != "all" && !slices.Contains(All, Name(other)) {
			t.Fatalf("%s: %q is not \"all\" or one of %v", envAgents, other, All)
		}
	}
	if !slices.Contains(chosen, "all") && !slices.Contains(chosen, string(name)) {
		// Not harness.Skip: nothing is missing, the test is just not part of this run.
		t.Skipf("%s does not select %s", envAgents, name)
	}
}

// Dir is where mk/agents/install.sh put the agent.
func (n Name) Dir() string {
	return filepath.Join(cmp.Or(os.Getenv(envDir), "/opt/sbx-agents"), string(n))
}

// needIsolation ends a test that could let an agent reach its maker's servers.
func needIsolation(t testing.TB) {
	t.Helper()
	interfaces, err := net.Interfaces()
	outward := func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 }
	if err != nil || os.Getenv(envIsolated) == "" || slices.ContainsFunc(interfaces, outward) {
		t.Fatalf("an agent may run only where loopback is the whole network; call realagent.Main from TestMain (%v, %v)", interfaces, err)
	}
}
