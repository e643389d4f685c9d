package integration

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func init() {
	harness.Register("use-mebibytes", func(args []string) int {
		size, _ := strconv.Atoi(args[0])
		memory := make([]byte, size<<20)
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
		runtime.KeepAlive(memory)
		return 0
	})
	// start-sleepers prints how many of that many processes it could start.
	harness.Register("start-sleepers", func(args []string) int {
		wanted, _ := strconv.Atoi(args[0])
		started := 0
		sleep, _ := exec.LookPath("sleep")
		for ; started < wanted; started++ {
			if _, err := syscall.ForkExec(sleep, []string{"sleep", "600"}, nil); err != nil {
				break
			}
		}
		fmt.Print(started)
		return 0
	})
}

type doctorReport struct {
	Usable     bool     `json:"usable"`
	Nested     bool     `json:"nested"`
	Mechanisms []string `json:"mechanisms"`
	Guarantees []struct {
		Name      string `json:"name"`
		Mechanism string `json:"mechanism"`
	} `json:"guarantees"`
	Missing []struct {
		Remedy string `json:"remedy"`
	} `json:"missing"`
	Gaps []struct {
		ID string `json:"id"`
	} `json:"gaps"`
	Limits []runLimit `json:"limits"`
}

func parseDoctor(t *testing.T, result harness.Result) (report doctorReport) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatal(err, result)
	}
	return report
}

func (d doctorReport) limit(name string) runLimit {
	return d.Limits[slices.IndexFunc(d.Limits, func(limit runLimit) bool { return limit.Name == name })]
}

func TestLimitTimeout(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("setsid")
		// The command outlives TERM and has stopped itself; its daemon cleans up.
		w.With("--timeout", "1s", "--report", "report.json").
			Sh(`setsid sh -c 'trap "touch cleaned; exit" TERM; sleep 600 & wait' & trap '' TERM; kill -STOP $$; exec sleep 600`).
			Exits(124).StderrHas("sbx: timed out after 1s")
		w.WantFile("cleaned", "")
		if report := readRunReport(t, w); !report.TimedOut || report.ExitCode != 124 {
			t.Errorf("report: %+v", report)
		}
		w.With("--timeout", "10m").Sh("exit 3").Exits(3).Quiet()
	})
}

func TestLimitMemory(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		limited := w.With("--policy", w.Write("limits.yaml", "limits: {memory: 160MiB}\n"), "--report", "report.json")
		w.Exec(harness.Helper, "use-mebibytes", "200").OK()
		limited.Exec(harness.Helper, "use-mebibytes", "10").OK()
		if got := limited.Exec(harness.Helper, "use-mebibytes", "200"); got.Code == 0 || got.Code == 125 {
			t.Errorf("%v", got)
		}
		want := parseDoctor(t, w.Sbx("doctor", "--json")).limit("memory")
		t.Log("the mechanism is", want.Mechanism)
		if got := readRunReport(t, w).Limits; len(got) != 1 || got[0] != want || want.Bounds == "" {
			t.Errorf("the report says %+v, and doctor %+v", got, want)
		}
	})
}

func TestLimitProcesses(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		limited := w.With("--policy", w.Write("limits.yaml", "limits: {processes: 150}\n"))
		mechanism := parseDoctor(t, w.Sbx("doctor", "--json")).limit("processes").Mechanism
		if mechanism == "none" {
			limited.Exec("touch", "ran").Refused("limits.processes", "another user")
			w.WantAbsent("ran")
			return
		}
		// Without namespaces the rlimit's count is shared with every other test, so
		// the number that can start says little.
		if mechanism == "rlimit" && !w.Host.HasNamespaces() {
			const show = "grep processes /proc/self/limits"
			if got := limited.Sh(show).OK(); got.Stdout == w.BareSh(show).OK().Stdout {
				t.Errorf("no limit was set: %v", got)
			}
			return
		}
		w.Exec(harness.Helper, "start-sleepers", "180").OK().StdoutIs("180")
		got := limited.Exec(harness.Helper, "start-sleepers", "180").OK()
		if started, _ := strconv.Atoi(got.Stdout); started < 130 || started > 165 {
			t.Errorf("%v", got)
		}
		if mechanism == "cgroup v2" {
			got.StderrHas("reached limits.processes")
		}
	})
}

func TestDoctor(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		report, text := parseDoctor(t, w.Sbx("doctor", "--json").OK()), w.Sbx("doctor").OK().Quiet()
		if !report.Usable || len(report.Guarantees) == 0 ||
			slices.Contains(report.Mechanisms, "enclosure") != w.Host.HasNamespaces() ||
			slices.Contains(report.Mechanisms, "supervisor") != w.Host.HasListener() {
			t.Errorf("%+v", report)
		}
		if complete := w.Host == harness.Full; (len(report.Missing) == 0) != complete || !complete && len(report.Gaps) == 0 {
			t.Errorf("%+v", report)
		}
		for _, guarantee := range report.Guarantees {
			text.StdoutHas(guarantee.Name, guarantee.Mechanism)
		}
		for _, missing := range report.Missing {
			text.StdoutHas("remedy: " + missing.Remedy)
		}
		if !parseDoctor(t, w.Exec("sbx", "doctor", "--json").OK()).Nested {
			t.Error("doctor does not see that it is in a sandbox")
		}
	})
}

func TestDoctorOnAHostWhereNothingRuns(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Sbx("doctor").Exits(1).StdoutHas("sbx cannot run commands here")
		if report := parseDoctor(t, w.Sbx("doctor", "--json").Exits(1)); report.Usable {
			t.Errorf("%+v", report)
		}
	}, harness.On(harness.None, harness.DockerOnWSL))
}
