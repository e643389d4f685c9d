package integration

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestGoAPILeavesNothingBehind(t *testing.T) {
	eachEmbedderTest(t, "leaks_linux_test.go", func(t *testing.T, w *harness.World, name string) {
		w.Need("setsid")
		wantPassed(t, w.Run(w.Command(embedderTest(t, name)...)), name)
		wantPassed(t, w.With("--quiet", "--allow-read", embedderProgram(t, "embedder")).Exec(embedderTest(t, name)...), name)
	})
}

func TestImportingStartsAndChangesNothing(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		files := w.Snapshot(w.Home, w.Temp)
		plain := w.Run(w.Command(embedderProgram(t, "plain"))).OK().StdoutHas("SigCgt", "children: no child processes")
		w.Run(w.Command(embedderProgram(t, "importing"))).OK().Quiet().StdoutIs(plain.Stdout)
		files.WantUnchanged()
	})
}
