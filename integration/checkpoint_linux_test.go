package integration

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func init() {
	harness.Register("checkpoint-scribble", func(args []string) int {
		fd, err := unix.Open(args[0], unix.O_RDWR, 0)
		var page []byte
		if err == nil {
			page, err = unix.Mmap(fd, 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		// On tmpfs a write that follows a read takes no fault, and so leaves ctime alone.
		fmt.Printf("%c", page[0])
		page[0] = 'X'
		return 0
	})
}

// checkpointOnTmpfs runs a shell line, outside the sandbox, in a mount namespace
// of its own in which dir is a tmpfs of 1 MiB.
func checkpointOnTmpfs(t *testing.T, dir, line string) harness.Result {
	w := harness.New(t, harness.On(harness.Full), harness.As(harness.Root))
	w.Need("unshare", "mount")
	if probe := w.Bare("unshare", "--mount", "true"); probe.Code != 0 {
		harness.Skip(t, "cannot make a mount namespace: %s", probe.Stderr)
	}
	return w.Bare("unshare", "--mount", "sh", "-ec", `mount -t tmpfs -o size=1m tmpfs "$1"; cd "$2"; `+line, "sh", w.Mkdir(dir), w.Project)
}

func TestFullDiskStopsACheckpointedRunBeforeItStarts(t *testing.T) {
	checkpointOnTmpfs(t, "~/.local/state", `
		for i in 1 2 3 4; do yes $i | head -c 400000 >big$i; done
		sbx exec --checkpoint -- touch ran || echo "status $?"
		test ! -e ran
		rm big2 big3 big4
		sbx exec --checkpoint -- touch ran
		test -e ran

		rm ran; cat /dev/zero >"$1/filler" 2>/dev/null || true
		sbx exec --checkpoint -- touch ran || echo "again $?"
		test ! -e ran`).OK().StdoutIs("status 125\nagain 125\n").StderrHas("no space left", "not run", "XDG_STATE_HOME")
}

func TestUndoOnAFullDiskLosesNothingAndCanBeFinished(t *testing.T) {
	checkpointOnTmpfs(t, ".", `
		yes old | head -c 400000 >z; echo old >a
		sbx exec --checkpoint -- sh -c 'echo new | tee a z >/dev/null'
		head -c 800000 /dev/zero >filler
		sbx undo --yes >/dev/null || echo "status $?"
		cat a z; rm filler
		sbx undo --yes >/dev/null
		ls -A; head -1 z`).OK().StdoutIs("status 125\nold\nnew\na\nz\nold\n").StderrHas("no space left", "sbx undo 2")
}

func TestCheckpointSeesAWriteThatLeavesCtimeAlone(t *testing.T) {
	checkpointOnTmpfs(t, ".", `
		echo old >a
		sbx exec --checkpoint -- sleep 0.1
		sbx exec --checkpoint -- testhelper checkpoint-scribble a
		sbx changes --patch`).OK().StdoutHas("-old\n+Xld\n")
}
