package integration

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The projects use no SDK, which keeps this quick: it is MSBuild's own worker
// processes that talk through sockets in /tmp.
func TestMSBuildWorkers(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("dotnet")
		w.Write("all.proj", `<Project><Target Name="Build"><MSBuild Projects="a.proj;b.proj" BuildInParallel="true"/></Target></Project>`)
		for _, name := range []string{"a", "b"} {
			w.Write(name+".proj", `<Project><Target Name="Build"><WriteLinesToFile File="`+name+`.out" Lines="built"/></Target></Project>`)
		}
		w.WithEnv("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "MSBUILDNOINPROCNODE=1").
			Exec("dotnet", "build", "--no-restore", "all.proj").OK().Lacks("sbx:")
		w.WantFile("a.out", "built\n")
		w.WantFile("b.out", "built\n")
	}, harness.On(harness.Full, harness.Ubuntu, harness.Docker))
}
