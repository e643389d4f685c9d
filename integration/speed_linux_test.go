package integration

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// comparison times two commands by turns, so that both meet the same load. It
// runs in the helper, which keeps the launcher out of the times.
type comparison struct {
	Rounds            int
	Baseline, Subject []string
	// Reset runs, untimed, before each command.
	Reset []string
}

func init() {
	harness.Register("compare", func(args []string) int {
		var c comparison
		if err := json.Unmarshal([]byte(args[0]), &c); err != nil {
			panic(err)
		}
		var baseline, subject []time.Duration
		for range c.Rounds {
			baseline = append(baseline, c.time(c.Baseline))
			subject = append(subject, c.time(c.Subject))
		}
		slices.Sort(baseline)
		slices.Sort(subject)
		fmt.Println(baseline[c.Rounds/2].Seconds(), subject[c.Rounds/2].Seconds())
		return 0
	})
}

func (c comparison) time(command []string) time.Duration {
	run := func(args []string) {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil {
			panic(fmt.Sprint(args, ": ", err))
		}
	}
	if c.Reset != nil {
		run(c.Reset)
	}
	start := time.Now()
	run(command)
	return time.Since(start)
}

// report gives the medians and their ratio.
func (c comparison) report(b *testing.B, w *harness.World) {
	encoded, err := json.Marshal(c)
	if err != nil {
		b.Fatal(err)
	}
	var baseline, subject float64
	if _, err := fmt.Sscan(w.Run(w.Command(harness.Helper, "compare", string(encoded))).OK().Stdout, &baseline, &subject); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(baseline*1000, "baseline-ms")
	b.ReportMetric(subject*1000, "sbx-ms")
	b.ReportMetric(subject/baseline, "ratio")
}

// benchmarkHosts gives each selected host a world whose project is a repository.
func benchmarkHosts(b *testing.B, benchmark func(*testing.B, *harness.World)) {
	for _, host := range harness.Hosts() {
		b.Run(string(host), func(b *testing.B) {
			w := harness.New(b, harness.On(host))
			w.GitInit()
			benchmark(b, w)
		})
	}
}

// The baseline is bubblewrap where it can run, and the bare command elsewhere.
func BenchmarkStartup(b *testing.B) {
	benchmarkHosts(b, func(b *testing.B, w *harness.World) {
		baseline := []string{"true"}
		if w.Host.HasNamespaces() {
			w.Need("bwrap")
			baseline = strings.Fields("bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc true")
		}
		comparison{Rounds: 301, Baseline: baseline, Subject: []string{w.Binary, "exec", "--", "true"}}.report(b, w)
	})
}

func BenchmarkReadFiles(b *testing.B) {
	benchmarkHosts(b, func(b *testing.B, w *harness.World) {
		w.Bare("tar", "xf", writeManyFilesArchive(b, w)).OK()
		benchmarkPolicies(b, w, comparison{Rounds: 7, Baseline: []string{"grep", "-r", "content", "tree"}})
	})
}

func BenchmarkUnpackFiles(b *testing.B) {
	benchmarkHosts(b, func(b *testing.B, w *harness.World) {
		unpack := []string{"tar", "xf", writeManyFilesArchive(b, w)}
		benchmarkPolicies(b, w, comparison{Rounds: 3, Baseline: unpack, Reset: []string{"sh", "-c", "rm -rf tree && sync -f ."}})
	})
}

// benchmarkPolicies compares the baseline with itself under each policy that
// changes which calls are trapped.
func benchmarkPolicies(b *testing.B, w *harness.World, c comparison) {
	for _, policy := range []struct{ name, text string }{
		{"default", "version: 1"},
		{"protect-existing", "filesystem: {protect: existing}"},
		{"read-hole", "filesystem: {denyRead: [README]}"},
	} {
		b.Run(policy.name, func(b *testing.B) {
			w := w.For(b)
			c.Subject = append([]string{w.Binary, "exec", "--policy", w.Write("~/policy.yaml", policy.text), "--"}, c.Baseline...)
			c.report(b, w)
		})
	}
}

// writeManyFilesArchive archives small files, a hundred to a directory.
func writeManyFilesArchive(b *testing.B, w *harness.World) string {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	content := bytes.Repeat([]byte("content "), 64)
	for i := range sizeSetting("SBX_TEST_FILES", 100_000) {
		name := "tree/" + strconv.Itoa(i/100) + "/" + strconv.Itoa(i)
		if err := writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}); err != nil {
			b.Fatal(err)
		}
		if _, err := writer.Write(content); err != nil {
			b.Fatal(err)
		}
	}
	if err := writer.Close(); err != nil {
		b.Fatal(err)
	}
	return w.Write("files.tar", archive.String())
}
