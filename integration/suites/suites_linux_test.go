package suites

import (
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

var (
	enabled   = flag.Bool("suites", false, "run the suites")
	gitSource = flag.String("git", "", "a directory in which git has been built")
	only      = flag.String("only", "", "a pattern for the parts to run")
)

func TestMain(m *testing.M) { harness.Main(m) }

// The parts that use the operating system most.
const (
	pythonModules = `os posix posixpath shutil tempfile pathlib glob fileio filecmp stat fcntl mmap resource pty openpty
		select selectors poll epoll signal eintr subprocess fork1 wait4 socket httplib httpservers urllib2_localnet
		ftplib xmlrpc logging syslog uuid pwd grp mailbox zipimport
		asyncio.test_events asyncio.test_sock_lowlevel asyncio.test_unix_events asyncio.test_subprocess`
	gitScripts = `t0000 t0001 t0003 t0035 t0050 t0055 t0060 t0061 t0301 t1001 t1301 t1304 t1350 t1500 t1501 t1504 t2000 t2003 t2007
		t2400 t2403 t3010 t3700 t4102 t4115 t5000 t5570 t5601 t5604 t5605 t7001 t7005 t7300 t7504 t7508`
)

// part runs one module or script in a new world, and returns the cases that passed.
type part func(w *harness.World, run func(args ...string) harness.Result) (passed []string)

// runModule notes each case as it passes. CPython's own runner loses a module's results to one error in a thread.
const runModule = `import os, sys, test.support, unittest
test.support.use_resources = []  # no network, nothing large
class Result(unittest.TestResult):
    def addSuccess(self, case):
        os.write(passed, case.id().replace(" ", "_").encode() + b"\n")
if __name__ == "__main__":
    passed = os.open(sys.argv[2], os.O_WRONLY)
    unittest.defaultTestLoader.loadTestsFromName(sys.argv[1]).run(Result())
    os._exit(0)  # a failed case may have left a thread
`

func TestPython(t *testing.T) {
	parts := map[string]part{}
	for module := range strings.FieldsSeq(pythonModules) {
		parts[module] = func(w *harness.World, run func(...string) harness.Result) []string {
			run("python3", w.Write("run.py", runModule), "test.test_"+module, w.Write("passed", ""))
			return strings.Fields(w.Read("passed"))
		}
	}
	compare(t, parts)
}

func TestGit(t *testing.T) {
	if *gitSource == "" {
		t.Skip("needs -git")
	}
	parts := map[string]part{}
	for number := range strings.FieldsSeq(gitScripts) {
		scripts, _ := filepath.Glob(*gitSource + "/t/" + number + "-*.sh")
		for _, script := range scripts {
			parts[number] = func(w *harness.World, run func(...string) harness.Result) (passed []string) {
				const line = `cd "${0%/*}" && TEST_OUTPUT_DIRECTORY=$1 exec sh "$0" --no-chain-lint`
				for result := range strings.Lines(run("sh", "-c", line, script, w.Project).Stdout) {
					if strings.HasPrefix(result, "ok ") && !strings.Contains(result, "# skip") {
						passed = append(passed, strings.ReplaceAll(strings.TrimSpace(result), w.Root, "")) // some names hold a path
					}
				}
				return passed
			}
		}
	}
	compare(t, parts)
}

// compare wants 99% of the cases that pass bare to pass on each host. One that is
// skipped inside counts as failed.
func compare(t *testing.T, parts map[string]part) {
	if !*enabled {
		t.Skip("needs -suites")
	}
	bare, lost := 0, map[harness.Host]int{}
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		if !regexp.MustCompile(*only).MatchString(name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			w := harness.New(t).WithEnv("LC_ALL=C.UTF-8")
			want := parts[name](w, w.Bare)
			if bare += len(want); len(want) == 0 {
				t.Fatal("nothing passes bare")
			}
			for _, host := range harness.Hosts() {
				w := harness.New(t, harness.On(host)).WithEnv("LC_ALL=C.UTF-8")
				w.GitInit() // so that the workspace has protected paths
				if *gitSource != "" {
					w = w.With("--allow-read", *gitSource)
				}
				got := parts[name](w, w.Exec)
				for _, c := range want {
					if !slices.Contains(got, c) {
						lost[host]++
						fmt.Printf("%s\t%s\t%s\n", host, name, c)
					}
				}
			}
		})
	}
	for _, host := range harness.Hosts() {
		fmt.Printf("%s on %s: %d of %d\n", t.Name(), host, bare-lost[host], bare)
		if bare == 0 || lost[host]*100 > bare {
			t.Errorf("on %s, %d of the %d cases that pass bare do not", host, lost[host], bare)
		}
	}
}
