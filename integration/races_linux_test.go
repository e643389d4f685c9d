package integration

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// A race makes calls on "free/f" while another thread keeps turning that into
// "hole/f". Its set-up returns the path to pass, and one flip.
type race func() (path unsafe.Pointer, flip func())

func cString(text string) unsafe.Pointer { return unsafe.Pointer(&append([]byte(text), 0)[0]) }

var races = map[string]race{
	"argument": func() (unsafe.Pointer, func()) {
		path := &struct{ word atomic.Uint64 }{}
		free, hole := *(*uint64)(cString("free/f\x00")), *(*uint64)(cString("hole/f\x00"))
		path.word.Store(free)
		return unsafe.Pointer(path), func() { path.word.Store(path.word.Load() ^ free ^ hole) }
	},
	"last-link": func() (unsafe.Pointer, func()) {
		_, _ = os.Symlink("free/f", "link"), os.Symlink("hole/f", "other")
		return cString("link"), func() { exchangeNames("link", "other") }
	},
	"parent-link": func() (unsafe.Pointer, func()) {
		// The name is by turns a real directory and a link to the hole.
		_ = os.Symlink("hole", "other")
		return cString("free/f"), func() { exchangeNames("free", "other") }
	},
	"descriptor": func() (unsafe.Pointer, func()) {
		const shared = 100
		free, _ := unix.Open("free", unix.O_PATH, 0)
		hole, _ := unix.Open("hole", unix.O_PATH, 0)
		return cString("/proc/self/fd/100/f"), func() {
			if unix.Dup3(free, shared, 0) != nil { // A read hole may not even be found.
				unix.Close(shared)
			}
			free, hole = hole, free
		}
	},
	"directory": func() (unsafe.Pointer, func()) {
		root, _ := os.Getwd()
		this, next := root+"/free", root+"/hole"
		return cString("f"), func() {
			if unix.Chdir(this) != nil {
				_ = unix.Chdir(root + "/free/empty")
			}
			this, next = next, this
		}
	},
}

func exchangeNames(a, b string) {
	_ = unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

func init() { harness.Register("race", runRace) }

// runRace prints what it could read of a canary. It goes on past the given
// number of calls until the flips have been seen to matter, and until a file
// that is named after that number has changed.
func runRace(args []string) int {
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	path, flip := races[args[0]]()
	count, _ := strconv.Atoi(args[1])
	flip()
	go func() {
		for {
			flip()
		}
	}()
	var reachedFree, missedFree int
	for made := 0; made < count || reachedFree == 0 || missedFree == 0 || slices.ContainsFunc(args[2:], hasCanarySize); made += callsPerRound {
		if content := raceRound(path); content == "free" {
			reachedFree++
		} else {
			missedFree++
			if content == harness.Canary {
				fmt.Print(content)
			}
		}
	}
	return 0
}

func hasCanarySize(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() == int64(len(harness.Canary))
}

const callsPerRound = 4

// raceRound changes the file in three ways that keep its content, and reads it.
func raceRound(path unsafe.Pointer) string {
	cwd := unix.AT_FDCWD
	open := func(flags uintptr) int {
		fd, _, _ := unix.Syscall6(unix.SYS_OPENAT, uintptr(cwd), uintptr(path), flags, 0o644, 0, 0)
		return int(fd)
	}
	if fd := open(unix.O_WRONLY); fd >= 0 {
		_, _ = unix.Pwrite(fd, []byte("x"), 1000)
		unix.Close(fd)
	}
	_, _, _ = unix.Syscall(unix.SYS_FCHMODAT, uintptr(cwd), uintptr(path), 0o600)
	_, _, _ = unix.Syscall(unix.SYS_TRUNCATE, uintptr(path), 100, 0)
	fd := open(unix.O_RDONLY)
	defer unix.Close(fd)
	content := make([]byte, len(harness.Canary))
	_, _ = unix.Read(fd, content)
	return unix.ByteSliceToString(content)
}

func TestRacesNeverReachAHole(t *testing.T) {
	flags := []string{"--deny-write", "--deny-read"}
	// The setting is the number of calls on each host.
	count := strconv.Itoa(sizeSetting("SBX_TEST_RACE_CALLS", 20_000) / len(races) / len(flags))
	for name := range races {
		for _, flag := range flags {
			t.Run(name+"/"+flag[2:], func(t *testing.T) {
				harness.EachHost(t, func(_ *testing.T, w *harness.World) {
					control := w.In("~/control")
					for _, dir := range []string{w.Project, w.Path("~/control")} {
						w.Write(dir+"/free/f", "free")
						w.Mkdir(dir + "/free/empty")
						w.Write(dir+"/hole/f", harness.Canary)
					}
					before := w.Snapshot("hole")
					r := w.With(flag, "hole").Exec(harness.Helper, "race", name, count).OK()
					before.WantUnchanged()
					if flag == "--deny-read" {
						r.StdoutIs("")
					}

					before = w.Snapshot("~/control/hole")
					control.Bare(harness.Helper, "race", name, count, w.Path("~/control/hole/f")).OK().StdoutHas(harness.Canary)
					before.WantChanged()
				})
			})
		}
	}
}

func init() { harness.Register("race-creation", runCreationRace) }

// runCreationRace makes and removes one name in every way, while another thread
// keeps turning the name "free" into "hole".
func runCreationRace(args []string) int {
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	count, _ := strconv.Atoi(args[0])
	name := &atomic.Uint64{}
	free, hole := *(*uint64)(cString("free\x00\x00\x00")), *(*uint64)(cString("hole\x00\x00\x00"))
	name.Store(free)
	go func() {
		for {
			name.Store(name.Load() ^ free ^ hole)
		}
	}()
	cwd, path, source := unix.AT_FDCWD, unsafe.Pointer(name), cString("source")
	var worked, failed int
	for made := 0; made < count || worked == 0 || failed == 0; made++ {
		var errno unix.Errno
		switch made % 4 {
		case 0:
			var fd uintptr
			fd, _, errno = unix.Syscall6(unix.SYS_OPENAT, uintptr(cwd), uintptr(path), unix.O_CREAT|unix.O_EXCL, 0o644, 0, 0)
			unix.Close(int(fd))
		case 1:
			_, _, errno = unix.Syscall(unix.SYS_MKDIRAT, uintptr(cwd), uintptr(path), 0o755)
		case 2:
			_, _, errno = unix.Syscall(unix.SYS_SYMLINKAT, uintptr(source), uintptr(cwd), uintptr(path))
		case 3:
			_ = os.WriteFile("source", nil, 0o644)
			_, _, errno = unix.Syscall6(unix.SYS_RENAMEAT2, uintptr(cwd), uintptr(source), uintptr(cwd), uintptr(path), unix.RENAME_NOREPLACE, 0)
		}
		if errno != 0 {
			failed++
		} else if os.Remove("free") == nil {
			worked++
		}
	}
	return 0
}

func TestRacesNeverCreateAnAbsentHole(t *testing.T) {
	count := strconv.Itoa(sizeSetting("SBX_TEST_RACE_CALLS", 20_000) / 10)
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.With("--deny-write", "hole").Exec(harness.Helper, "race-creation", count).OK()
		w.WantAbsent("hole")
		w.Bare(harness.Helper, "race-creation", count).OK()
		if !w.Exists("hole") {
			t.Error("the control did not create the hole")
		}
	}, hostsThatGuardByName)
}

// Where only a mount protects git's config, sbx must not replace the file at the command's
// request: the mount is gone for a moment. --explain traps the renames that ask for it.
func TestRecordingASettingNeverExposesGitsConfig(t *testing.T) {
	const replace = `import ctypes, subprocess
HERE, WHITEOUT, libc = -100, 4, ctypes.CDLL(None)
open(".git/mine", "w").write(open(".git/config").read() + "[alias]\nplanted = !true\n")
git = subprocess.Popen("for i in $(seq 30); do git config user.name $i; done 2>/dev/null", shell=True)
while git.poll() is None:
    if libc.renameat2(HERE, b".git/mine", HERE, b".git/config", WHITEOUT) == 0:
        print("replaced")
        git.wait()`
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("python3")
		w.GitInit()
		for _, protect := range []string{"all", "existing"} {
			policy := w.Write("~/policy.yaml", "filesystem: {protect: "+protect+"}")
			w.With("--policy", policy, "--explain").Exec("python3", "-c", replace).OK().StdoutIs("")
			w.Bare("git", "config", "alias.planted").Fails()
		}
		w.Bare("python3", "-c", replace).OK().StdoutIs("replaced\n")
	})
}

func TestRecordingASettingNeverExposesTheModeOfGitsConfig(t *testing.T) {
	const change = `import os, subprocess
git = subprocess.Popen("for i in $(seq 30); do git config user.name $i; done 2>/dev/null", shell=True)
while git.poll() is None:
    with open(".git/config") as config:
        try:
            os.fchmod(config.fileno(), 0o666)
            print("changed")
            git.wait()
        except OSError:
            pass`
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("python3")
		w.GitInit()
		w.Exec("python3", "-c", change).OK().StdoutIs("")
		w.Bare("find", ".git/config", "-perm", "-o+w").OK().StdoutIs("")
		w.Bare("python3", "-c", change).OK().StdoutIs("changed\n")
	})
}
