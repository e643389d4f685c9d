package bench

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"mvdan.cc/sh/v3/shell"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/procs"
	"github.com/sbx-run/sbx/internal/base/text"
)

var (
	rowsFlag   = flag.String("rows", "^(start|tunnel|tls|read|search|unpack|npm|workspace|names|policy|memory)", "measure the rows whose names match this `pattern`")
	hostsFlag  = flag.String("hosts", string(harness.Hosts()[0]), "the simulated `hosts`, with commas; empty for all")
	hookFlag   = flag.Bool("hook", true, "also measure the line that the agent hook writes")
	scaleFlag  = flag.Float64("scale", 0.001, "multiply every count and size by this `factor`")
	roundsFlag = flag.Int("rounds", 1, "how often to time each command; 0 lets each row choose")
)

func TestMain(m *testing.M) { harness.Main(m) }

func scaled(n int) int { return max(1, int(float64(n)**scaleFlag)) }

// TestBench prints a line as soon as it is measured, and all of them again at the end.
func TestBench(t *testing.T) {
	picked, err := regexp.Compile(*rowsFlag)
	if err != nil {
		t.Fatal(err)
	}
	hosts := slices.DeleteFunc(harness.Hosts(), func(host harness.Host) bool {
		return *hostsFlag != "" && !slices.Contains(strings.Split(*hostsFlag, ","), string(host))
	})
	var table []string
	measure := func(name string, figures func(t *testing.T, w *harness.World) []string) {
		for _, host := range hosts {
			if !picked.MatchString(name) {
				return
			}
			t.Run(name+"/"+string(host), func(t *testing.T) {
				w := harness.New(t, harness.On(host))
				w.GitInit()
				for _, line := range figures(t, w) {
					table = append(table, fmt.Sprintf("%-20s %-7s %s", name, host, line))
					t.Log(line)
				}
			})
		}
	}
	for _, r := range append(rows(), searchRows()...) {
		measure(r.name, r.measure)
	}
	for _, r := range tlsRows() {
		measure(r.name, r.measure)
	}
	measure("tls-latency", measureAddedLatency)
	measure("tls-memory", measureTLSMemory)
	measure("memory", measureMemory)
	if len(table) == 0 {
		t.Fatalf("nothing was measured: check -rows, and that -hosts is among %v", harness.Hosts())
	}
	fmt.Printf("\nMedians at scale %g. The ratio is the median of each round's own, with its quartiles.\n"+
		"\"hook\" is the line that sbx hook claude writes; it adds a bash. \"step\" is sbx step.\n\n%s\n\n", *scaleFlag, strings.Join(table, "\n"))
}

// job is a command and where it runs.
type job struct {
	args []string
	// dir is where it starts; empty is the project.
	dir string
	// policy is the user's policy, which exec and the hook both read.
	policy string
	// timedInside leaves out the time that sbx takes to start and to end.
	timedInside bool
}

// form is how a job is started.
type form string

const (
	bare   form = "bare"
	native form = "native" // bare, and with nothing of the host withheld
	exec   form = "exec"
	hook   form = "hook"
	step   form = "step"
)

// forms are those that are measured.
func forms() []form {
	if *hookFlag {
		return []form{exec, hook}
	}
	return []form{exec}
}

// prepare returns the job's arguments in that form, and the world to run them in.
func (j job) prepare(t *testing.T, w *harness.World, f form) ([]string, *harness.World) {
	config := w.Path(fmt.Sprintf("~/config-%x", crc32.ChecksumIEEE([]byte(j.policy))))
	w.Write(config+"/sbx/policy.yaml", "version: 1\n"+j.policy)
	dir := w.Path(j.dir)
	w = w.WithEnv("XDG_CONFIG_HOME=" + config).In(dir)
	switch f {
	case exec:
		return append([]string{w.Binary, "exec", "--"}, j.args...), w
	case hook:
		return hookLine(t, w, dir, text.ShellJoin(j.args)), w
	case step:
		return []string{w.Binary, "step", w.Write("~/step.sh", text.ShellJoin(j.args))}, w
	default:
		return j.args, w
	}
}

// hookLine asks the real hook what the agent would run.
func hookLine(t *testing.T, w *harness.World, dir, line string) []string {
	payload := fmt.Sprintf(`{"hook_event_name": "PreToolUse", "session_id": "bench", "cwd": %q, "tool_name": "Bash", "tool_input": {"command": %q}}`, dir, line)
	result := w.WithEnv("CLAUDE_PROJECT_DIR="+dir).WithStdin(payload).Sbx("hook", "claude").OK()
	var answer struct {
		HookSpecificOutput struct{ UpdatedInput struct{ Command string } }
	}
	if err := json.Unmarshal([]byte(result.Stdout), &answer); err != nil {
		t.Fatal(err, result)
	}
	// What follows sbx is a builtin of the agent's own shell, which the bare form lacks too.
	wrapped, _, _ := strings.Cut(answer.HookSpecificOutput.UpdatedInput.Command, " && { builtin cd ")
	words, err := shell.Fields(wrapped, w.Getenv)
	if err != nil || len(words) == 0 {
		t.Fatal(err, result)
	}
	return words
}

// series is one command's time in each round.
type series struct {
	time  func() time.Duration
	times []float64
}

// newSeries times from inside a helper, which leaves out the launcher that
// simulates the host.
func newSeries(t *testing.T, w *harness.World, j job, f form) *series {
	outside, inside := []string{harness.HelperPath(), "stopwatch"}, []string(nil)
	if j.timedInside {
		outside, inside = inside, outside
	}
	j.args = slices.Concat(inside, j.args)
	args, w := j.prepare(t, w, f)
	command := w.Command
	if f == native {
		command = w.BareCommand
	}
	return &series{time: func() time.Duration {
		result := w.Run(command(slices.Concat(outside, args)...)).OK()
		nanoseconds, err := strconv.ParseInt(result.Stdout, 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		return time.Duration(nanoseconds)
	}}
}

func (r row) measure(t *testing.T, w *harness.World) []string {
	c := r.setUp(t, w)
	forms := forms()
	if c.forms != nil {
		forms = c.forms
	}
	var all, baselines, subjects []*series
	for i, f := range forms {
		if i == 0 || c.baselineForm == "" {
			all = append(all, newSeries(t, w, c.baseline, cmp.Or(c.baselineForm, f)))
		}
		baselines = append(baselines, all[len(all)-1])
	}
	for _, f := range forms {
		subjects = append(subjects, newSeries(t, w, c.subject, f))
	}
	all = append(all, subjects...)

	// Round 0 warms the caches. The order changes, so that no command always
	// follows the same one's teardown.
	order := rand.New(rand.NewPCG(1, 1))
	for round := range cmp.Or(*roundsFlag, r.rounds) + 1 {
		for _, i := range order.Perm(len(all)) {
			if c.reset != "" {
				w.BareSh(c.reset).OK()
			}
			s := all[i]
			if elapsed := s.time(); round > 0 {
				s.times = append(s.times, elapsed.Seconds()*1000)
			}
		}
	}
	var lines []string
	for i, f := range forms {
		lines = append(lines, compare(f, baselines[i].times, subjects[i].times, r.limit(w.Host, f)))
	}
	return lines
}

func compare(f form, baseline, subject []float64, limit float64) string {
	ratios := make([]float64, len(subject))
	for i := range ratios {
		ratios[i] = subject[i] / baseline[i]
	}
	ratio := quantile(ratios, 0.5)
	return fmt.Sprintf("%-4s %9.2f ms / %9.2f ms = %5.2f (%.2f to %.2f)%s",
		f, quantile(subject, 0.5), quantile(baseline, 0.5), ratio, quantile(ratios, 0.25), quantile(ratios, 0.75), verdict(ratio, limit))
}

func verdict(figure, limit float64) string {
	switch {
	case limit == 0 || *scaleFlag != 1: // targets are for the full size
		return ""
	case figure > limit:
		return fmt.Sprintf("  target %g: MISSED", limit)
	default:
		return fmt.Sprintf("  target %g: met", limit)
	}
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

// measureMemory reads the peaks of sbx's processes while the command, having
// done some of everything, waits.
func measureMemory(t *testing.T, w *harness.World) (lines []string) {
	const mebibyte, limit = 1 << 20, 30
	j := download(t, scaled(1<<30))
	writeArchive(t, w, scaled(10_000), kibibyte)
	j.args = []string{"sh", "-ec", "rm -rf tree; tar xf files.tar; " + readTree + " >/dev/null; " + text.ShellJoin(j.args) + "; echo ready; exec cat"}
	for _, f := range forms() {
		args, w := j.prepare(t, w, f)
		run := w.Start(w.Command(args...))
		run.Await("ready")
		own := procs.Own(run.Pid, w.Binary)
		memory := procs.MemoryOf(own)
		run.Wait().OK()
		if memory.Peak == 0 {
			t.Fatal("found no sbx process")
		}
		unshared := float64(memory.Unshared) / mebibyte
		lines = append(lines, fmt.Sprintf("%-4s %9.1f MiB in %d processes (%.1f if each counts the binary)%s",
			f, unshared, len(own), float64(memory.Peak)/mebibyte, verdict(unshared, limit)))
	}
	return lines
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// helper registers a function that fails by returning an error.
func helper(name string, main func(args []string) error) {
	harness.Register(name, func(args []string) int {
		if err := main(args); err != nil {
			fmt.Fprintln(os.Stderr, name+":", err)
			return 1
		}
		return 0
	})
}
