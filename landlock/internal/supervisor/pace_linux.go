package supervisor

import (
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// pace chooses how a lone receiver waits for the next call.
//
// Normally it sleeps, and the kernel switches straight between it and the caller.
// But handing a descriptor over wakes the caller on any idle processor, so that in
// a run of creates the two keep trading places and both lose their caches. Given
// a spare processor it is then faster to stay put and poll. That depends on the
// machine, so polling goes in stints, each timed against the window before it.
type pace struct {
	window
	// stint is how many windows of polling are left.
	stint int
	// sleeping is how long the window before the stint took, and lost how much
	// longer than that the stint's have taken in all.
	sleeping, lost time.Duration
	// rest is how many windows must pass before the next stint, and penalty how
	// many after one that failed.
	rest, penalty int
}

// window is the calls that are judged together.
type window struct {
	began                  time.Duration
	calls, handOvers, late int
}

const (
	windowCalls  = 64
	stintWindows = 48
	maxPenalty   = 256
	// patience is how long a receiver polls, and so the most that a call can waste.
	patience = 60 * time.Microsecond
)

func (p *pace) polls() bool { return p.stint > 0 }

// note records a call that came at now, after the receiver had waited for it.
// spare says whether a processor is idle.
func (p *pace) note(now, waited time.Duration, spare func() bool) {
	if p.calls == 0 {
		p.began = now
	}
	if waited > patience {
		p.late++
	}
	if p.calls++; p.calls < windowCalls {
		return
	}
	took, busy := now-p.began, p.handOvers >= windowCalls/8 && p.late <= windowCalls/4
	p.window = window{}
	switch {
	case p.polls():
		p.judgeStint(took, busy)
	case p.rest > 0:
		p.rest--
	case busy && spare():
		p.stint, p.sleeping, p.lost = stintWindows, took, 0
	}
}

func (p *pace) judgeStint(took time.Duration, busy bool) {
	p.stint--
	switch p.lost += took - p.sleeping; {
	case !busy || p.lost > p.sleeping:
		p.penalty = min(2*p.penalty+1, maxPenalty)
		p.stint, p.rest = 0, p.penalty
	case p.stint == 0:
		p.penalty = 0
	}
}

// poll waits briefly for a call, if that is the pace. It returns when it began.
func (c *call) poll() (began time.Duration) {
	if wanted := c.pace.polls() && c.receivers.Load() == 1; wanted != c.polling {
		c.polling = wanted
		c.shareProcessor(!wanted)
	}
	began = time.Since(started)
	for c.polling && time.Since(started) < began+patience {
		if c.events() != 0 {
			return began
		}
	}
	c.fresh.drop()
	return began
}

// hasSpareProcessor compares the host's runnable threads with the processors that
// the sandbox may use. It counts this thread, and not a caller that waits for it.
func hasSpareProcessor() bool {
	load, _ := sys.ReadFile("/proc/loadavg") // as in "0.07 0.14 1.33 2/190 4063"
	load, _, _ = strings.Cut(load, "/")
	runnable, err := strconv.Atoi(load[strings.LastIndexByte(load, ' ')+1:])
	return err == nil && runnable < runtime.NumCPU()
}
