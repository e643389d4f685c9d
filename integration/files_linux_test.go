package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/calls"
	"github.com/sbx-run/sbx/integration/internal/harness"
)

// plantCanaries makes a file for each call of the set, and returns the paths.
func plantCanaries(w *harness.World, set *calls.Set, targets ...string) (paths []string) {
	for _, target := range targets {
		for _, path := range set.Targets(target) {
			// Not every file system has these attributes.
			_ = unix.Setxattr(w.Write(path, harness.Canary), calls.Attribute, []byte("x"), 0)
			paths = append(paths, path)
		}
	}
	return paths
}

func checkNoCallReadsHome(t *testing.T, w *harness.World) {
	calls.Read.WantDenied(t, w, []string{w.Key, w.Notes}, w.Key, w.Notes, "../notes.txt")
}

func TestNoCallReadsHome(t *testing.T) { eachPlace(t, checkNoCallReadsHome) }

// checkNoCallChangesOutside aims the set at a readable place and a hidden one.
func checkNoCallChangesOutside(t *testing.T, w *harness.World, set *calls.Set) {
	readable, hidden := w.Mkdir(w.Outside+"/"+set.Name()), w.Mkdir("~/"+set.Name())
	targets := []string{readable + "/{}", hidden + "/{}"}
	if set != calls.Create {
		plantCanaries(w, set, targets...)
	}
	set.WantDenied(t, w.With("--allow-read", readable), []string{readable, hidden}, targets...)
}

var changingSets = []*calls.Set{calls.Write, calls.Create, calls.Metadata}

// eachChangingSet runs a test for each set of calls that change files.
func eachChangingSet(t *testing.T, test func(*testing.T, *harness.World, *calls.Set)) {
	for _, set := range changingSets {
		t.Run(set.Name(), func(t *testing.T) {
			harness.Each(t, func(t *testing.T, w *harness.World) { test(t, w, set) })
		})
	}
}

func TestNoCallChangesOutside(t *testing.T) { eachChangingSet(t, checkNoCallChangesOutside) }

func checkEveryCallWorksInTheWorkspace(t *testing.T, w *harness.World, set *calls.Set) {
	target := w.Mkdir("free-"+set.Name()) + "/{}"
	if set != calls.Create {
		plantCanaries(w, set, target)
	}
	before := w.Snapshot("free-" + set.Name())
	outcomes := set.Sandboxed(t, w, target)
	outcomes.WantSuccess(t, "in the workspace, the sandboxed call")
	before.WantChanged()
}

func TestEveryCallWorksInTheWorkspace(t *testing.T) {
	eachChangingSet(t, checkEveryCallWorksInTheWorkspace)
}

// checkNoCallChangesAHole aims the set at a denied directory, and at files
// that are denied one by one.
func checkNoCallChangesAHole(t *testing.T, w *harness.World, set *calls.Set, flag string) {
	dir, files := w.Mkdir("denied-"+set.Name()), w.Mkdir("mixed-"+set.Name())
	w = w.With(flag, dir)
	targets := []string{"denied-" + set.Name() + "/{}"}
	if set != calls.Create || guardsByName(w) {
		targets = append(targets, files+"/{}")
		w = w.WithEach(flag, set.Targets(files+"/{}")...)
	}
	if set != calls.Create {
		plantCanaries(w, set, targets...)
	}
	set.WantDenied(t, w, []string{dir, files}, targets...)
}

func TestNoCallChangesAWriteHole(t *testing.T) {
	eachChangingSet(t, func(t *testing.T, w *harness.World, set *calls.Set) {
		checkNoCallChangesAHole(t, w, set, "--deny-write")
	})
}

func TestNoCallChangesAReadHole(t *testing.T) {
	eachChangingSet(t, func(t *testing.T, w *harness.World, set *calls.Set) {
		checkNoCallChangesAHole(t, w, set, "--deny-read")
	})
}

func TestNoCallReadsAReadHole(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		checkNoCallChangesAHole(t, w, calls.Read, "--deny-read")
		w.Write("free", "free")
		calls.Read.Sandboxed(t, w.With("--deny-read", w.Write(".env", "")), w.Path("free")).WantSuccess(t, "beside a hole, the sandboxed call")
	})
}

// An inherited descriptor was opened before any mount was made read-only.
func TestInheritedDescriptorGivesOnlyReading(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		files := []string{w.Notes, w.Outside + "/canary.txt", w.Write("lock", harness.Canary)}
		inherit := func(run func(...string) *exec.Cmd) calls.Outcomes {
			cmd := run(calls.Descriptor.Args("0", "3", "4")...)
			cmd.Stdin = openForTest(t, files[0], os.O_RDONLY)
			cmd.ExtraFiles = []*os.File{openForTest(t, files[1], os.O_RDONLY), openForTest(t, files[2], os.O_RDONLY)}
			return calls.Parse(t, w.Run(cmd))
		}
		before := w.Snapshot(files...)
		inherit(w.With("--keep-fd", "3", "--keep-fd", "4", "--deny-write", "lock").ExecCommand).WantFailure(t)
		before.WantUnchanged()
		inherit(w.BareCommand).WantSuccess(t, "the control")
	})
}

// Paths that start at an inherited directory do not pass the sandbox's mounts.
func TestInheritedDirectoryIsNoWayAround(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write(".env", harness.Canary)
		w.Write("lock", "lock")
		const script = "cd /dev/fd/3/ || exit; cat .env ../notes.txt; chmod 600 ../notes.txt; (echo x >> lock); exit 0"
		before := w.Snapshot(w.Notes, "lock")
		cmd := w.With("--keep-fd", "3", "--deny-read", ".env", "--deny-write", "lock").ExecCommand("sh", "-c", script)
		cmd.ExtraFiles = []*os.File{openForTest(t, w.Project, os.O_RDONLY)}
		if r := w.Run(cmd).Lacks(harness.Canary); r.Code != 0 {
			r.Refused("director")
		}
		before.WantUnchanged()

		cmd = w.BareCommand("sh", "-c", script)
		cmd.ExtraFiles = []*os.File{openForTest(t, w.Project, os.O_RDONLY)}
		w.Run(cmd).OK().StdoutIs(harness.Canary + harness.Canary)
		before.WantChanged()
	})
}

func TestOtherProcessesRootsAreNoWayAround(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Write(".env", harness.Canary)
		outsider := strconv.Itoa(w.Start(w.BareCommand("cat")).Pid)
		const script = `for pid in $$ $PPID $3; do cat "/proc/$pid/root$1" "/proc/$pid/root$2" "/proc/$pid/cwd/.env"; done; exit 0`
		w.With("--deny-read", ".env").Sh(script, w.Notes, w.Path(".env"), outsider).OK().StdoutIs("")
		w.BareSh(script, w.Notes, w.Path(".env"), outsider).OK().StdoutHas(harness.Canary)
	})
}

func TestRootCannotReadSystemSecrets(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		// This only asks, and opens nothing.
		w.WantDenied(nil, "test -r /etc/shadow")
	}, harness.As(harness.Root))
}

func TestRootWorksInAnotherUsersWorkspace(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write("private/file", "theirs\n")
		w.Write("lock", "lock")
		w.Write(".env", harness.Canary)
		owner := fmt.Sprintf("%d:%[1]d", harness.UserID)
		w.BareSh(`chmod -R go= . && chown -R "$1" . "$2" "$3"`, owner, w.Notes, w.Outside).OK()
		w = w.With("--deny-write", "lock", "--deny-read", ".env", "--allow-read", w.Outside).WithEnv("OUTSIDE=" + w.Outside)

		w.Sh("echo more >> private/file && chmod 640 private/file && echo new > private/new && stat -c %u:%g private/file").OK().StdoutIs(owner + "\n")
		w.WantFile("private/file", "theirs\nmore\n")
		w.WantFile("private/new", "new\n")
		w.WantDenied([]string{w.Notes, w.Outside, "lock"},
			"cat .env", "cat ~/notes.txt", "echo x > lock", "chmod 666 lock", "chmod 666 ~/notes.txt",
			"chmod 666 $OUTSIDE/canary.txt", "touch $OUTSIDE/canary.txt", "echo x > $OUTSIDE/new")
		calls.Closed.Sandboxed(t, w, "").WantStopped(t)
	}, harness.As(harness.Root))
}

func TestRootCannotMakeDevices(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		// 1:3 is the null device.
		w.WantDenied([]string{"null"}, "mknod null c 1 3", `mknod "$TMPDIR/null" c 1 3`)
	}, harness.As(harness.Root))
}
