package integration

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/randomfs"
)

// sizeSetting returns the number in an environment variable, if there is one.
func sizeSetting(name string, otherwise int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return n
	}
	return otherwise
}

// The holes lie beside the names that the sequences use. They decide which
// calls the supervisor performs, and no sequence may notice.
func TestRandomFileCallsMatchTheBareKernel(t *testing.T) {
	const steps = 250
	seeds := sizeSetting("SBX_TEST_SEEDS", 12)
	for _, flag := range []string{"--deny-write", "--deny-read"} {
		t.Run(flag[2:], func(t *testing.T) {
			harness.Each(t, func(t *testing.T, w *harness.World) {
				openat2 := supportedOpenat2(w, flag)
				var bare, sandboxed []string
				for seed := range seeds {
					bare = append(bare, w.Path("~/control/"+strconv.Itoa(seed)))
					sandboxed = append(sandboxed, w.Path(strconv.Itoa(seed)))
					w.Write(bare[seed]+"/"+randomfs.Fixed+"/hole", "")
					w = w.With(flag, w.Write(sandboxed[seed]+"/"+randomfs.Fixed+"/hole", ""))
				}
				want := strings.Split(w.Bare(randomfs.Args(steps, openat2, bare...)...).OK().Stdout, "\n\n")
				got := strings.Split(w.Exec(randomfs.Args(steps, openat2, sandboxed...)...).OK().Stdout, "\n\n")
				if worked := strings.Count(strings.Join(want, "\n"), " = ok"); worked < seeds*steps/5 {
					t.Errorf("only %d of %d calls work bare, which shows little", worked, seeds*steps)
				}
				for seed := range seeds {
					wantSameLines(t, seed,
						append(strings.Split(want[seed], "\n"), randomfs.Tree(bare[seed])...),
						append(strings.Split(got[seed], "\n"), randomfs.Tree(sandboxed[seed])...))
				}
			})
		})
	}
}

// supportedOpenat2 leaves out the cases in which, as docs/threat-model.md says,
// sbx answers ENOSYS so that programs fall back to openat.
func supportedOpenat2(w *harness.World, flag string) randomfs.Openat2 {
	switch {
	case w.Host.HasNamespaces():
		return randomfs.AnyOpenat2
	case harness.LandlockABI() < 5:
		return randomfs.NoOpenat2
	case flag == "--deny-read":
		return randomfs.Openat2WithoutPath
	default:
		return randomfs.AnyOpenat2
	}
}

// wantSameLines reports only the first difference: the rest follows from it.
func wantSameLines(t *testing.T, seed int, bare, sandboxed []string) {
	t.Helper()
	if slices.Equal(bare, sandboxed) {
		return
	}
	bare, sandboxed = append(bare, "(end)"), append(sandboxed, "(end)")
	at := 0
	for bare[at] == sandboxed[at] {
		at++
	}
	t.Errorf("seed %d, line %d\n     bare: %s\nsandboxed: %s", seed, at, bare[at], sandboxed[at])
	if testing.Verbose() {
		t.Logf("the calls that worked before it:\n%s", strings.Join(slices.DeleteFunc(bare[:at], func(line string) bool {
			return !strings.HasSuffix(line, " = ok")
		}), "\n"))
	}
}
