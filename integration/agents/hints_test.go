package agents

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/realagent"
)

// Each agent gives its commands other streams: a file, pipes, sockets or a terminal.
func TestDenialsReachTheModel(t *testing.T) {
	realagent.Each(t, func(_ *testing.T, a *realagent.Agent) {
		a.Setup()
		a.Write("read.sh", "cat "+a.Notes+"\n")
		results := a.Play(
			a.Shell("sh read.sh 2>&1 | tail -n 3"),
			a.Shell("cat "+a.Notes+" 2>/dev/null || true"),
			a.Shell("curl -s http://blocked.invalid"),
			a.Shell("ls absent"),
		)
		const read = "sbx: denied read ~/notes.txt; allow with --allow-read ~/notes.txt"
		results[0].Has(read, "only the user can allow that")
		results[1].Has(read)
		results[2].Has("sbx: denied connect blocked.invalid:80; allow with --allow-domain blocked.invalid")
		results[3].Lacks("sbx: denied")
	})
}
