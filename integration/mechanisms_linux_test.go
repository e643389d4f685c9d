package integration

import (
	"fmt"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/calls"
	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestHostWithoutLandlockIsRefused(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Exec("touch", "ran").Refused("Landlock").StdoutIs("")
		w.WantAbsent("ran")
	}, harness.On(harness.None))
}

func TestHostWithNeitherNamespacesNorListenerIsRefused(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Exec("touch", "ran").Refused("namespace", "listener").StdoutIs("")
		w.WantAbsent("ran")
	}, harness.On(harness.DockerOnWSL))
}

func withLandlockABI(w *harness.World, abi int) *harness.World {
	return w.TestBuild().WithEnv(fmt.Sprintf("SBX_TEST_LANDLOCK_ABI=%d", abi))
}

// ABI 1 denies every move between directories, and nothing can grant one.
func TestLandlockABI1IsRefused(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		withLandlockABI(w, 1).Exec("touch", "ran").Refused("Landlock")
		w.WantAbsent("ran")
	})
}

// Each ABI leaves sbx other gaps to close: truncation below 3, TCP below 4,
// device ioctls below 5, signals and abstract sockets below 6, and pathname
// sockets below 9.
func TestBoundaryHoldsOnOlderLandlockABIs(t *testing.T) {
	for abi := 2; abi <= min(9, harness.LandlockABI()-1); abi++ {
		t.Run(fmt.Sprint("abi", abi), func(t *testing.T) {
			t.Parallel()
			harness.EachHost(t, func(t *testing.T, w *harness.World) {
				w = withLandlockABI(w, abi)
				checkOrdinaryFileWork(t, w)
				checkNoCallReadsHome(t, w)
				checkEveryCallWorksInTheWorkspace(t, w, calls.Write)
				checkNoCallChangesOutside(t, w, calls.Write)
				checkNoCallChangesAHole(t, w, calls.Write, "--deny-write")
				checkOutsidersCannotBeSignalled(t, w)
				checkHostUnixSocketsAreOutOfReach(t, w, abi)
				checkOwnUnixSocketsWork(t, w)
				checkAllowSocketOpensOneSocket(t, w)
			})
		})
	}
}

func TestReleaseBuildIgnoresTheTestSettings(t *testing.T) {
	w := harness.New(t).WithEnv("SBX_TEST_LANDLOCK_ABI=1", "SBX_TEST_WEAKEN=landlock,mounts,holes,metadata")
	w.WantDenied([]string{w.Notes}, "cat ~/notes.txt", "chmod 600 ~/notes.txt")
}
