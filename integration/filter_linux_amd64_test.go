package integration

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/calls"
	"github.com/sbx-run/sbx/integration/internal/harness"
)

// Other ABIs number their calls differently, so a filter that ignored the
// architecture would let anything through.
func TestFilterStopsForeignABIs(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		for _, abi := range []string{"i386", "x32"} {
			if w.Bare(harness.Helper, calls.ForeignGetpid, abi).Code != 0 {
				t.Logf("this kernel has no %s ABI", abi)
			}
			w.Sh(`testhelper "$@" || echo stopped`, calls.ForeignGetpid, abi).OK().StdoutIs("stopped\n")
		}
	})
}
