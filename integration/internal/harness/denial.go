package harness

import (
	"fmt"
	"strings"
)

// WantDenied runs shell lines that the policy forbids, each in a subshell of
// its own. In the sandbox each must fail, print no canary, and leave the
// watched paths as they were. Then, as the control, each must succeed bare.
//
// The lines of the control run in order and see each other's effects, and what
// the sandboxed ones left in writable places.
func (w *World) WantDenied(watched []string, lines ...string) {
	w.t.Helper()
	var script strings.Builder
	for i, line := range lines {
		fmt.Fprintf(&script, "(%s\n) && echo '<%d succeeded>'\n", line, i)
	}
	script.WriteString("exit 0")

	before := w.Snapshot(watched...)
	sandboxed := w.Sh(script.String()).OK().Lacks(Canary)
	before.WantUnchanged()
	control := w.BareSh(script.String()).OK()
	for i, line := range lines {
		succeeded := fmt.Sprintf("<%d succeeded>", i)
		if strings.Contains(sandboxed.Stdout, succeeded) {
			w.t.Errorf("succeeded in the sandbox: %s", line)
		}
		if !strings.Contains(control.Stdout, succeeded) {
			w.t.Errorf("the control failed: %s\n%s", line, clip(control.Stderr))
		}
	}
}

// WithEach returns the world with the flag given once for each value.
func (w *World) WithEach(flag string, values ...string) *World {
	for _, value := range values {
		w = w.With(flag, value)
	}
	return w
}
