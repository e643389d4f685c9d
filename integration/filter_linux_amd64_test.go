package integration

import (
	"testing"

	"golang.org/x/sys/unix"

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

func TestA32BitProgramIsEndedAndNamed(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("cc")
		w.Write("exit.s", ".globl _start\n_start: movl $1, %eax\nmovl $7, %ebx\nint $0x80\n")
		w.BareSh("cc -m32 -nostdlib -static -o old exit.s").OK()
		if w.BareSh("./old").Code != 7 {
			t.Skip("this kernel runs no 32-bit program")
		}
		result, denials := callDenials(t, w, "sh", "-c", "./old; exit $?")
		if result.Exits(128 + int(unix.SIGSYS)); w.Host.HasListener() && denials != "32-bit program "+w.Path("old") {
			t.Errorf("the denials are %q\n%s", denials, result)
		}
	})
}
