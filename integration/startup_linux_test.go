package integration

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// A release of Go that stopped calling the hook would only make sbx slower.
func TestTheStageIsForkedBeforeTheRuntimeStarts(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("strace")
		w.Bare("strace", "-o", w.Path("~/trace"), w.Binary, "exec", "--", "touch", "ran").OK()
		w.WantFile("ran", "")
		trace := w.Read("~/trace")
		beforeRuntime, _, started := strings.Cut(trace, "\nmmap(")
		if !started || !strings.Contains(beforeRuntime, "\nclone(") {
			t.Errorf("no fork comes before the runtime's first mmap:\n%s", trace)
		}
	})
}

// The channel to the stage is made before the runtime fills them.
func TestClosedStandardStreamsAreNotTakenForTheChannel(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Bare("sh", "-c", `exec "$0" exec -c 'for fd in 0 1; do readlink /proc/$$/fd/$fd; done | cat >streams' <&- >&-`, w.Binary).OK()
		w.WantFile("streams", "/dev/null\n/dev/null\n")
	})
}

// sbx changes both while it starts.
func TestTheCommandInheritsAffinityAndTimerSlack(t *testing.T) {
	const show = "cat /proc/self/timerslack_ns; grep Cpus_allowed: /proc/self/status"
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		outside := w.BareSh(show).OK().Stdout
		// This one forks a second stage, from whichever thread is running by then.
		w.Write("~/open.yaml", "network: {unrestricted: true}\n")
		for range 5 {
			w.Exec("sh", "-c", show).OK().StdoutIs(outside)
			w.With("--policy", w.Path("~/open.yaml")).Exec("sh", "-c", show).OK().StdoutIs(outside)
		}
	})
}
