package supervisor

import (
	"testing"
	"time"
)

// workload is a caller that makes one call after another.
type workload struct {
	// sleeping and polling are the time from call to call at either pace.
	sleeping, polling time.Duration
	waited            time.Duration
	handsOver, spare  bool
}

// polledShare is the part of many calls for which a receiver would poll.
func (w workload) polledShare(p *pace) float64 {
	const calls = 4000 * windowCalls
	now, polled := time.Second, 0
	for range calls {
		if p.polls() {
			now += w.polling
			polled++
		} else {
			now += w.sleeping
		}
		p.note(now, w.waited, func() bool { return w.spare })
		if w.handsOver {
			p.handOvers++
		}
	}
	return float64(polled) / calls
}

func TestAReceiverPollsOnlyWhileThatIsFaster(t *testing.T) {
	const us = time.Microsecond
	unpacking := workload{sleeping: 50 * us, polling: 40 * us, waited: 10 * us, handsOver: true, spare: true}
	with := func(change func(*workload)) workload {
		changed := unpacking
		change(&changed)
		return changed
	}
	for name, c := range map[string]struct {
		workload
		least, most float64
	}{
		"faster":             {unpacking, 0.95, 0.99},
		"slightly slower":    {with(func(w *workload) { w.polling = 55 * us }), 0.001, 0.1},
		"much slower":        {with(func(w *workload) { w.polling = 150 * us }), 0.001, 0.01},
		"no spare processor": {with(func(w *workload) { w.spare = false }), 0, 0},
		"nothing handed":     {with(func(w *workload) { w.handsOver = false }), 0, 0},
		"calls far apart":    {with(func(w *workload) { w.waited = 2 * patience }), 0, 0},
	} {
		var p pace
		if share := c.polledShare(&p); share < c.least || share > c.most {
			t.Errorf("%s: polled for %.3f of the calls, want %g to %g", name, share, c.least, c.most)
		}
		if share := unpacking.polledShare(&p); share < 0.9 {
			t.Errorf("%s: polled for only %.3f of the calls once that had become faster", name, share)
		}
	}
}
