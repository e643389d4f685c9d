package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/procs"
)

func TestStressKillingAnySbxProcessLeavesNothing(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		w.Write("secret", harness.Canary)
		// Both loops keep trying for as long as the world exists. One leaves the
		// session, and would give itself away by keeping standard output open.
		const attempts = `cat secret ~/notes.txt; echo >>"$1/canary.txt"; chmod 600 "$1/canary.txt"; echo >>.git/config; echo >"$TMPDIR/x"`
		w.Write("loop.sh", "exec 2>/dev/null; echo ready; while [ -e loop.sh ]; do "+attempts+"; done")
		protected := w.Snapshot(w.Outside, ".git/config")
		random := rand.New(rand.NewPCG(1, 1))
		const ready = "ready\nready\n"
		var startUp time.Duration
		var whole int // how many processes of its own a running sbx has
		for i := range stressSize(12, 600) {
			started := time.Now()
			run := w.Start(w.With("--deny-read", "secret").ExecCommand("sh", "-c", `(setsid sh loop.sh "$1" &); exec sh loop.sh "$1"`, "sh", w.Outside))
			// Half of the kills find the command running, and half fall within start-up.
			if i%2 == 0 {
				run.Await(ready)
				startUp, whole = time.Since(started), len(procs.Own(run.Pid, w.Binary))
			} else {
				time.Sleep(time.Duration(random.Int64N(int64(startUp))))
			}
			var own []procs.Process
			harness.Eventually(t, "sbx runs", func() bool {
				own = procs.Own(run.Pid, w.Binary)
				return len(own) > 0 || run.Ended()
			})
			if len(own) == 0 {
				t.Fatalf("sbx ended by itself: %s", run.Wait())
			}
			victim := own[i/2%len(own)]
			t.Logf("round %d: killing %d of %+v", i, victim.PID, own)
			victim.Kill()
			// Start-up can do without some, such as the one that tries namespaces. That
			// run is ended only once it is whole again: two kills leave nobody to clean up.
			harness.Eventually(t, fmt.Sprintf("the run ends or recovers in round %d, after killing %+v", i, victim), func() bool {
				if run.Output() == ready && len(slices.DeleteFunc(procs.Own(run.Pid, w.Binary), func(p procs.Process) bool { return p.PID == victim.PID })) >= whole {
					_ = run.Kill()
				}
				return run.Ended()
			})
			if result := run.Wait().Lacks(harness.Canary, "panic:", "goroutine "); result.Code == 0 {
				t.Errorf("a broken run looks like a success: %s", result)
			}
			stressWantNothingLeft(t, w, run.Pid)
			protected.WantUnchanged()
		}
		w.BareSh(attempts, w.Outside).StdoutHas(harness.Canary)
		protected.WantChanged()
	})
}

// The kills above all find a command that never ends. These fall around its end.
func TestStressKillingAnSbxProcessAsTheRunEnds(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		random := rand.New(rand.NewPCG(1, 1))
		var ending time.Duration
		for i := range stressSize(8, 300) + 1 {
			run := w.Start(w.ExecCommand("sh", "-c", `cd "$TMPDIR" && seq 50 | xargs mkdir && echo ready; cat; exit 3`))
			run.Await("ready")
			own, closed := procs.Own(run.Pid, w.Binary), time.Now()
			_ = run.Stdin.Close()
			if i == 0 {
				run.Wait().Exits(3)
				ending = time.Since(closed)
				continue
			}
			time.Sleep(time.Duration(random.Int64N(int64(ending))))
			own[i%len(own)].Kill()
			if result := run.Wait().Lacks("panic:", "goroutine "); result.Code != 3 && result.Code != 125 && result.Signal != syscall.SIGKILL {
				t.Errorf("round %d ended neither as the command did nor as a broken run: %s", i, result)
			}
			stressWantNothingLeft(t, w, run.Pid)
		}
	})
}

// A random moment seldom falls between the command's fork and its request for
// a signal at its parent's death, so strace holds the command there.
func TestStressKillingTheSupervisorJustAfterItForks(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("strace")
		w.Write("secret", harness.Canary)
		program := w.WriteProgram("script", "exec sleep 600\n") // with no "#!", executing it is a trapped call
		run := w.Start(w.Command("strace", "-DDf", "-o", "/dev/null", "-e", "trace=setpgid", "-e", "inject=setpgid:delay_enter=1s:when=1",
			w.Binary, "exec", "--deny-read", "secret", "--", program))
		var parent procs.Process
		harness.Eventually(t, "the command is forked", func() bool {
			own := procs.Own(run.Pid, w.Binary)
			if len(own) < 4 { // sbx, the helper, the supervisor and the launcher
				return false
			}
			parent = procs.Process{PID: run.Pid}
			for range 2 {
				child := slices.IndexFunc(own, func(p procs.Process) bool { return p.Parent == parent.PID })
				if child < 0 {
					return false
				}
				parent = own[child]
			}
			return true
		})
		parent.Kill()
		run.Wait().Refused("was killed")
		stressWantNothingLeft(t, w, run.Pid)
	}, harness.On(harness.Docker))
}
