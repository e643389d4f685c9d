package checkpoint

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// BenchmarkRepeatCheckpoint compares a whole checkpoint, before and after, of
// an unchanged 100,000-file repository with one git status. They take turns, so
// that load on the machine falls on both.
func BenchmarkRepeatCheckpoint(b *testing.B) {
	f := newFixture(b)
	for i := range 100_000 {
		dir := fmt.Sprintf("%s/module%d/package%d", f.root, i/1000, i/20%50)
		if i%20 == 0 {
			must(b, os.MkdirAll(dir, 0o755))
		}
		must(b, os.WriteFile(fmt.Sprintf("%s/file%d.go", dir, i%20), fmt.Appendln(nil, "package p //", i), 0o644))
	}
	f.sh(`printf '%s\n' '*.log' '*.o' '*.py[cod]' node_modules/ /dist '**/tmp/*' .env >.gitignore; touch ignored.log
		git init -q; git -c core.bigFileThreshold=1 add .; git -c gc.auto=0 commit -qm all`)
	checkpoint := func() { (&fixture{openAt(f.home), b, f.home}).around(func() {}) }
	status := func() { f.sh("git status") }
	first := timed(checkpoint)
	status()
	var ours, gits []float64
	for b.Loop() {
		ours, gits = append(ours, timed(checkpoint)), append(gits, timed(status))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(first, "first-ms")
	b.ReportMetric(median(ours), "repeat-ms")
	b.ReportMetric(median(gits), "git-status-ms")
	b.ReportMetric(median(ours)/median(gits), "x-git-status")
}

func timed(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds() * 1000
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
