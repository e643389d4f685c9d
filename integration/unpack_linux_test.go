package integration

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The supervisor must not assume that a descriptor still leads to the file that it just created.
const unpackedFiles, swapEvery = 1000, 20

func init() { harness.Register("unpack", unpackAndSwap) }

// unpackAndSwap creates files and sets each one's time and mode, as tar does. Now
// and then it first puts the file named in args under the new file's number.
func unpackAndSwap(args []string) int {
	runtime.LockOSThread()
	other, err := unix.Open(args[0], unix.O_RDONLY, 0)
	for i := 1; i <= unpackedFiles && err == nil; i++ {
		var fd int
		fd, err = unix.Open(fmt.Sprintf("out/%d", i), unix.O_CREAT|unix.O_WRONLY, 0o600)
		if err == nil && i%swapEvery == 0 {
			err = unix.Dup3(other, fd, 0)
		}
		times := [2]unix.Timespec{{Sec: int64(i)}, {Sec: int64(i)}}
		_, _, _ = unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
		_ = unix.Fchmod(fd, 0o640)
		unix.Close(fd)
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

func TestUnpackingChangesEachNewFileAndNoOther(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		changed := func(path string, i int) bool {
			info, err := os.Stat(w.Path(path))
			if err != nil {
				t.Fatal(err)
			}
			return info.ModTime().Unix() == int64(i) && info.Mode() == 0o640
		}
		w.Mkdir("out")
		w.Write("hole/f", harness.Canary)
		before := w.Snapshot("hole")
		w.With("--deny-write", "hole").Exec(harness.Helper, "unpack", "hole/f").OK()
		before.WantUnchanged()
		for i := 1; i <= unpackedFiles; i++ {
			if want := i%swapEvery != 0; changed(fmt.Sprintf("out/%d", i), i) != want {
				t.Fatalf("file %d: want changed to be %t", i, want)
			}
		}

		w.Run(w.BareCommand(harness.Helper, "unpack", "hole/f")).OK()
		if !changed("hole/f", unpackedFiles) {
			t.Error("the control did not change the other file")
		}
	})
}
