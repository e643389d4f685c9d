package checkpoint

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

// BenchmarkRepeatCheckpoint compares a whole checkpoint, before and after, of
// an unchanged 100,000-file repository with one git status. They take turns, and
// CPU time is compared too: on a busy machine git's many threads win it a larger
// share of the cores. Contents repeat only to make the setup quicker.
func BenchmarkRepeatCheckpoint(b *testing.B) {
	f := newFixture(b)
	for i := range 100_000 {
		dir := fmt.Sprintf("%s/module%d/package%d", f.root, i/1000, i/20%50)
		if i%20 == 0 {
			must(b, os.MkdirAll(dir, 0o755))
		}
		must(b, os.WriteFile(fmt.Sprintf("%s/file%d.go", dir, i%20), fmt.Appendln(nil, "package p //", i%4999), 0o644))
	}
	f.sh(`printf '%s\n' '*.log' '*.o' '*.py[cod]' node_modules/ /dist '**/tmp/*' .env >.gitignore; touch ignored.log
		git init -q; git -c core.bigFileThreshold=1 add .; git -c gc.auto=0 commit -qm all`)
	checkpoint := func() { (&fixture{openAt(f.home), b, f.home}).around(func() {}) }
	status := func() { f.sh("git status") }
	checkpoint()
	status()
	var ours, gits timings
	for b.Loop() {
		ours.measure(checkpoint)
		gits.measure(status)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours.wall), "checkpoint-ms")
	b.ReportMetric(median(gits.wall), "git-status-ms")
	b.ReportMetric(median(ours.wall)/median(gits.wall), "x-wall")
	b.ReportMetric(median(ours.cpu)/median(gits.cpu), "x-cpu")
}

// timings are in milliseconds.
type timings struct{ wall, cpu []float64 }

func (t *timings) measure(work func()) {
	start, used := time.Now(), cpuTime()
	work()
	t.wall = append(t.wall, time.Since(start).Seconds()*1000)
	t.cpu = append(t.cpu, (cpuTime()-used).Seconds()*1000)
}

func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage)
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
