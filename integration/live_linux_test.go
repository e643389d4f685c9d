package integration

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestSessionsBackgroundProcessGainsADomain(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w, _ = withCompanyProxy(t, w)
		s := newSession(t, w, "live")
		s.call(`(until [ -e go ]; do sleep 0.1; done; until curl -fs http://a.example.com/ >part; do sleep 0.1; done; mv part got) >/dev/null 2>&1 &`).OK()
		w.Write("go", "")
		harness.Eventually(t, "the denial to be offered", func() bool { return strings.Contains(w.Sbx("allow").Stdout, "domain a.example.com") })
		w.Sbx("allow", "domain", "a.example.com").OK()
		harness.Eventually(t, "the download", func() bool { return w.Exists("got") })
		w.WantFile("got", "hello from a.example.com")
	})
}

func TestNoNamespacesRunsAsOnARunner(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		const line = "readlink /proc/self/ns/net /proc/self/ns/mnt /proc/self/ns/pid"
		host := w.BareSh(line).OK().Stdout
		w.Sh(line).OK().Lacks(strings.Fields(host)...)
		w = w.With("--no-namespaces")
		w.With("--report", "report.json").Sh(line).OK().StdoutIs(host).Quiet()
		if !strings.Contains(w.Read("report.json"), "turned off with --no-namespaces") {
			t.Error(w.Read("report.json"))
		}
		w.WantDenied([]string{w.Notes}, "cat ~/notes.txt", "echo >>~/notes.txt")
		newSession(t, w, "plain", "--no-namespaces").call(line).OK().StdoutIs(host)
	}, harness.On(harness.Full))
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.With("--no-namespaces").Exec("true").Refused("--no-namespaces")
	}, harness.On(harness.WSL2))
}
