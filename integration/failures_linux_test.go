package integration

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// A call that the supervisor performs, and that fails, must have no effect.

func init() {
	harness.Register("fail-calls", failCalls)
	harness.Register("race-last-descriptor", raceLastDescriptor)
}

// useUpDescriptors leaves this process exactly one free descriptor.
func useUpDescriptors() {
	last := -1
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 32, Max: 32})
	for fd, err := unix.Dup(1); err == nil; fd, err = unix.Dup(1) {
		last = fd
	}
	unix.Close(last)
}

// failCalls prints the result of calls that cannot work, and what others can notice of them.
func failCalls([]string) int {
	reader, _ := unix.Open("d/fifo", unix.O_RDONLY|unix.O_NONBLOCK, 0)
	lowestFree := func() int {
		fd, _ := unix.Dup(1)
		unix.Close(fd)
		return fd
	}
	before := lowestFree()
	_, _, errno := unix.Syscall6(unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_DGRAM, 0, 8, 0, 0)
	fmt.Println("pair to a bad address:", errno, lowestFree() == before)

	useUpDescriptors()
	before = lowestFree()
	_, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	fmt.Println("pair with room for one:", err, lowestFree() == before)

	_, _ = unix.Dup(1)
	for _, name := range []string{"file", "new", "dangling", "fifo"} {
		for _, flags := range []int{
			unix.O_WRONLY | unix.O_TRUNC, unix.O_RDWR | unix.O_TRUNC, unix.O_RDONLY | unix.O_TRUNC, unix.O_WRONLY | unix.O_APPEND | unix.O_TRUNC,
			unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC, unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL,
		} {
			// Where two errors apply, the supervisor may give the other.
			_, err := unix.Open("d/"+name, flags, 0o644)
			fmt.Println(name, flags, "failed:", err != nil)
		}
	}
	_, err = unix.Open("d/file", unix.O_WRONLY|unix.O_TRUNC, 0)
	fmt.Println("truncate:", err)
	hangups, _ := unix.Poll([]unix.PollFd{{Fd: int32(reader)}}, 0)
	fmt.Println("the reader saw a writer:", hangups > 0)
	return 0
}

func TestFailedCallsHaveNoEffect(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Write("d/file", harness.Canary)
		w.Symlink("target", "d/dangling")
		w.BareSh("mkfifo d/fifo && touch -d yesterday d").OK()
		before := w.Snapshot("d")
		want := w.Bare(harness.Helper, "fail-calls").OK().StdoutHas("truncate: too many open files", "saw a writer: false").Lacks("failed: false").Stdout
		before.WantUnchanged()
		w.Exec(harness.Helper, "fail-calls").OK().StdoutIs(want)
		before.WantUnchanged()
	})
}

// raceLastDescriptor opens files while another thread keeps taking the last free descriptor.
func raceLastDescriptor([]string) int {
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	file, _ := unix.Open("file", unix.O_WRONLY, 0)
	useUpDescriptors()
	go func() {
		for {
			if fd, err := unix.Dup(1); err == nil {
				runtime.Gosched()
				unix.Close(fd)
				runtime.Gosched()
			}
		}
	}()
	for failed, worked := 0, 0; failed < 500 || worked < 500; {
		_, _ = unix.Pwrite(file, []byte("x"), 0)
		_ = unix.Unlink("new")
		for name, flags := range map[string]int{"file": unix.O_TRUNC, "new": unix.O_CREAT | unix.O_EXCL} {
			fd, err := unix.Open(name, unix.O_WRONLY|flags, 0o644)
			unix.Close(fd)
			info, missing := os.Stat(name)
			if hadEffect := missing == nil && info.Size() == 0; hadEffect != (err == nil) {
				fmt.Println(name, "had an effect:", hadEffect, "and failed with:", err)
				return 1
			}
			if err != nil {
				failed++
			} else {
				worked++
			}
		}
	}
	return 0
}

func TestOpenThatLosesTheLastDescriptorHasNoEffect(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write("file", "x")
		w.Bare(harness.Helper, "race-last-descriptor").OK()
		w.Exec(harness.Helper, "race-last-descriptor").OK()
	})
}

func TestOpenThatIsKilledOrInterruptedLeavesNoWriter(t *testing.T) {
	// The last open would return at once if an abandoned one still waited.
	const line = `rm -f fifo; mkfifo fifo
		timeout -s KILL 0.3 sh -c 'echo > fifo'
		timeout -s USR1 0.3 sh -c 'trap : USR1; echo > fifo'
		sleep 0.5; timeout 0.3 cat fifo; echo $?`
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("timeout")
		w.BareSh(line).OK().StdoutIs("124\n")
		w.Sh(line).OK().StdoutIs("124\n")
	})
}
