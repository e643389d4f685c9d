package bench

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// row is one line of the table, for each host and form.
type row struct {
	name   string
	rounds int
	limit  target
	setUp  setUp
}

// target returns the highest acceptable ratio, or 0 where none is set.
type target func(harness.Host, form) float64

type setUp func(*testing.T, *harness.World) comparison

type comparison struct {
	baseline, subject job
	// baselineForm is empty if the baseline is sandboxed just as the subject is.
	baselineForm form
	// reset is a shell line that runs, untimed, before each command.
	reset string
	// forms, if set, are measured in place of the usual ones.
	forms []form
}

func rows() []row {
	return []row{
		{"start", 200, limits(2.5, 0), start},
		{"tunnel", 7, limits(2, 2), tunnel},
		{"read-10k", 31, limits(1.15, 0), read(10_000, "")},
		{"read-10k-inside", 31, limits(1.15, 0), timedInside(read(10_000, ""))},
		{"unpack-10k", 11, limits(2.5, 0), unpack(10_000, kibibyte, "")},
		{"unpack-10k-empty", 11, limits(2.5, 0), unpack(10_000, 0, "")},
		{"npm-ci", 5, limits(1.25, 0), npmCI},
		{"build", 7, limits(1.05, 1.15), build},

		{"read-100k", 5, limits(1.15, 0), read(100_000, "")},
		{"read-100k-denied", 5, withNamespaces(1.15), read(100_000, "filesystem: {denyRead: [README]}")},
		{"unpack-100k", 3, withNamespaces(2.5), unpack(100_000, kibibyte, "")},
		{"unpack-100k-existing", 3, withNamespaces(1.1), unpack(100_000, kibibyte, "filesystem: {protect: existing}")},

		// Start-up in a workspace of 200,000 files, over that in an empty one.
		{"workspace-200k", 100, limits(1.1, 1.1), largeWorkspace},
		// A start that searches 100,000 files for names, over one that runs git status on them.
		{"names-100k", 21, limits(1, 1), namePatterns},
		// Start-up with a policy, over that with a tenth of it: linear growth stays below 10.
		{"policy-5k-allows", 9, limits(10, 10), largePolicy(5000, allowedPaths)},
		{"policy-5k-denies", 9, limits(10, 10), largePolicy(5000, deniedPaths)},
		{"policy-50k-domains", 9, limits(10, 10), largePolicy(50_000, domains)},
	}
}

func limits(forExec, forHook float64) target {
	return func(_ harness.Host, f form) float64 { return map[form]float64{exec: forExec, hook: forHook}[f] }
}

func withNamespaces(forExec float64) target {
	return func(host harness.Host, f form) float64 {
		if host.HasNamespaces() && f == exec {
			return forExec
		}
		return 0
	}
}

func againstBare(j job, reset string) comparison {
	return comparison{baseline: j, baselineForm: bare, subject: j, reset: reset}
}

func timedInside(whole setUp) setUp {
	return func(t *testing.T, w *harness.World) comparison {
		c := whole(t, w)
		c.baseline.timedInside, c.subject.timedInside = true, true
		return c
	}
}

var nothing = []string{"true"}

func start(_ *testing.T, w *harness.World) comparison {
	w.Need("bwrap")
	// By its path, or the hook's bash would use its builtin.
	program := w.Which("true")
	return comparison{
		baseline:     job{args: []string{"bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", program}},
		baselineForm: native,
		subject:      job{args: []string{program}, policy: "network: {allowedDomains: [packages.example.com]}"},
	}
}

func tunnel(t *testing.T, _ *harness.World) comparison {
	return againstBare(download(t, scaled(1<<30)), "")
}

// download starts a server that sends size bytes, and returns the job that fetches them.
func download(t *testing.T, size int) job {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go serveBytes(listener, size)
	address := listener.Addr().String()
	return job{
		args:   []string{harness.HelperPath(), "fetch", address, strconv.Itoa(size)},
		policy: fmt.Sprintf("network: {allowedDomains: [%q], allowAddresses: [127.0.0.1/32]}", address),
	}
}

const readTree = "find tree -type f -exec cat {} +"

func read(files int, policy string) setUp {
	return func(t *testing.T, w *harness.World) comparison {
		writeArchive(t, w, scaled(files), kibibyte)
		w.BareSh("tar xf files.tar && sync -f .").OK()
		return againstBare(job{args: strings.Fields(readTree), policy: policy}, "")
	}
}

func unpack(files, size int, policy string) setUp {
	return func(t *testing.T, w *harness.World) comparison {
		writeArchive(t, w, scaled(files), size)
		return againstBare(job{args: []string{"tar", "xf", "files.tar"}, policy: policy}, "rm -rf tree && sync -f .")
	}
}

const kibibyte = 1024

// writeArchive writes files.tar: files of the given size, 100 to a directory, below tree.
func writeArchive(t *testing.T, w *harness.World, files, size int) {
	file, err := os.Create(w.Write("files.tar", ""))
	must(t, err)
	buffered := bufio.NewWriter(file)
	archive := tar.NewWriter(buffered)
	content := []byte(strings.Repeat("0123456789abcde\n", size/16))
	for i := range files {
		must(t, archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("tree/%d/%d.txt", i/100, i), Mode: 0o644, Size: int64(len(content))}))
		_, err := archive.Write(content)
		must(t, err)
	}
	must(t, errors.Join(archive.Close(), buffered.Flush(), file.Close()))
}

// build compiles a program and some fifty packages of the standard library from
// an empty cache; below full scale, only the runtime.
func build(_ *testing.T, w *harness.World) comparison {
	w.Need("go")
	w.Write("go.mod", "module example.com/app\n\ngo 1.21\n")
	w.Write("main.go", "package main\n\nfunc main() {}\n")
	if *scaleFlag >= 1 {
		w.Write("imports.go", "package main\n\nimport _ \"text/template\"\n")
	}
	args := []string{"env", "CGO_ENABLED=0", "GOPROXY=off", "GOCACHE=" + w.Path("cache"), "go", "build", "-buildvcs=false", "-o", "app", "."}
	return againstBare(job{args: args}, "rm -rf cache app")
}

func largeWorkspace(t *testing.T, w *harness.World) comparison {
	writeArchive(t, w, scaled(200_000), kibibyte)
	w.BareSh("git clone -q . ../empty && tar xf files.tar && sync -f .").OK()
	return comparison{baseline: job{args: nothing, dir: "../empty"}, subject: job{args: nothing}}
}

func namePatterns(t *testing.T, w *harness.World) comparison {
	writeArchive(t, w, scaled(100_000), 0)
	w.Write("tree/0/.env", "TOKEN=dummy\n")
	// The pause keeps git from taking the files for changed in the second of its index.
	w.BareSh("tar xf files.tar && rm files.tar && git add -A && git commit -qm files && sleep 1 && git status && sync -f .").OK()
	return comparison{
		baseline: job{args: []string{"git", "status", "--porcelain"}},
		subject:  job{args: nothing, policy: `filesystem: {denyNames: ["*.key", "*.pem", secrets/, "config/**/*.p12"], maskNames: [.env, ".env.*", "!.env.example"]}`},
	}
}

func largePolicy(entries int, policy func(w *harness.World, entries int) string) setUp {
	return func(_ *testing.T, w *harness.World) comparison {
		return comparison{
			baseline: job{args: nothing, policy: policy(w, scaled(entries/10))},
			subject:  job{args: nothing, policy: policy(w, scaled(entries))},
		}
	}
}

func list(heading string, entries int, entry func(i int) string) string {
	var out strings.Builder
	out.WriteString(heading)
	for i := range entries {
		out.WriteString("    - " + entry(i) + "\n")
	}
	return out.String()
}

func allowedPaths(w *harness.World, entries int) string {
	return list("filesystem:\n  allowRead:\n", entries, func(i int) string { return w.Write(fmt.Sprintf("~/data/%d/%d", i/100, i), "") })
}

func deniedPaths(w *harness.World, entries int) string {
	return list("filesystem:\n  denyRead:\n", entries, func(i int) string { return w.Write(fmt.Sprintf("private/%d/%d", i/100, i), "") })
}

func domains(_ *harness.World, entries int) string {
	return list("network:\n  allowedDomains:\n", entries, func(i int) string { return fmt.Sprintf("h%d.example.com", i) })
}
