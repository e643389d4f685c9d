package execute

import (
	"cmp"
	"crypto/rand"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/sandbox"
)

const (
	// livePause lets a command that fails at once have its own say first.
	livePause = 250 * time.Millisecond
	// agentPause is longer. An agent reads the end of a call's output, where all
	// denials are repeated, and gets to see the rest only if the call takes long.
	agentPause = 5 * time.Second
	// liveLines are printed in liveWindow at most, so that a flood buries nothing.
	liveLines  = 8
	liveWindow = time.Minute
	// scrolledAway is when a line has probably left the screen.
	scrolledAway = 10 * time.Second
)

// live is what a run tells while its command runs. execution.mu guards it.
type live struct {
	// printing is set from the command's start to its end, and over once nothing
	// of the run is left.
	printing, over bool
	// due says that a look is coming. It and cost need no lock, so that a standard
	// error which nobody reads cannot hold up the reporter of a denial.
	due atomic.Bool
	// cost lengthens the pause, where there are so many denials that a look takes long.
	cost atomic.Int64
	// pending names the run's pending records, once there are any.
	pending string

	// held are the lines that wait for a full-screen program to leave the screen.
	held []string
	// agentHasScreen is set once a whole agent has been seen to fill the screen.
	agentHasScreen bool
	// told are the denials that have been printed.
	told                   map[toldDenial]bool
	firstDenied, firstTold time.Time
	windowStart            time.Time
	inWindow               int
}

type toldDenial struct {
	kind   sandbox.Kind
	target string
}

func (e *execution) noticeDenial(incidental bool) {
	if !incidental {
		e.lookSoon()
	}
}

// lookSoon has the denials so far told and stored, after a pause.
func (e *execution) lookSoon() {
	if !e.live.due.Swap(true) {
		time.AfterFunc(max(livePause, time.Duration(e.live.cost.Load())), e.look)
	}
}

func (e *execution) look() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.live.due.Store(false); e.live.over {
		return
	}
	began := time.Now()
	entries, _ := e.collector().Explain(e.profile, false)
	if len(entries) > 0 {
		// The log keeps the first of many, and a hanging command most likely waits for the last.
		latest := slices.Clone(entries)
		slices.Reverse(latest)
		slices.SortStableFunc(latest, func(a, b denial.Entry) int { return cmp.Compare(networkFirst(a), networkFirst(b)) })
		e.live.pending = cmp.Or(e.live.pending, rand.Text())
		_ = e.author().SetPending(e.profile.Dirs, e.live.pending, e.findings(nil, latest)) // as with the log, a full disk stops nothing
	}
	const shareOfTime = 20
	e.live.cost.Store(int64(min(shareOfTime*time.Since(began), agentPause)))
	if e.live.printing && e.Say != nil && e.tell(entries) {
		e.lookSoon()
	}
}

func networkFirst(entry denial.Entry) int {
	if isNetwork(entry) {
		return 0
	}
	return 1
}

func isNetwork(entry denial.Entry) bool {
	return entry.Kind == sandbox.KindConnect || entry.Kind == denial.KindLookup || entry.Kind == denial.KindRequest || entry.Kind == denial.KindCertificate
}

// tell prints the network denials that are new, and reports whether some must wait.
func (e *execution) tell(entries []denial.Entry) (waiting bool) {
	l := &e.live
	entries = slices.DeleteFunc(entries, func(entry denial.Entry) bool {
		return !isNetwork(entry) || l.told[toldDenial{entry.Kind, entry.Target}]
	})
	if len(entries)+len(l.held) == 0 {
		return false
	}
	if l.firstDenied.IsZero() {
		l.firstDenied = time.Now()
	}
	if e.screenIsTaken() || e.Caller.Agent != "" && time.Since(l.firstDenied) < agentPause {
		return true
	}
	e.releaseHeld()
	if time.Since(l.windowStart) > liveWindow {
		l.windowStart, l.inWindow = time.Now(), 0
	}
	for _, entry := range entries {
		if l.inWindow++; l.inWindow > liveLines {
			return true
		}
		if l.told == nil {
			l.told, l.firstTold = map[toldDenial]bool{}, time.Now()
		}
		l.told[toldDenial{entry.Kind, entry.Target}] = true
		e.Say(denial.Summary([]denial.Entry{entry}, 0, e.profile.Dirs.Home)[0])
	}
	return false
}

// print passes a line to Request.Say, now or when the screen is free. The caller holds mu.
func (e *execution) print(line string) {
	switch {
	case e.Say == nil:
	case e.live.printing && (len(e.live.held) > 0 || e.screenIsTaken()):
		e.live.held = append(e.live.held, line)
		e.lookSoon()
	default:
		e.Say(line)
	}
}

// screenIsTaken stays true for a whole agent, which after Ctrl-Z and fg takes a moment
// to come back, and would then draw over what sbx had printed.
func (e *execution) screenIsTaken() bool {
	taken := e.live.agentHasScreen || e.isFullScreen()
	e.live.agentHasScreen = taken && e.Agent != nil
	return taken
}

func (e *execution) releaseHeld() {
	for _, line := range e.live.held {
		e.Say(line)
	}
	e.live.held = nil
}

// isFullScreen reports whether sbx's lines would go to a terminal on which a program
// reads single keys, as every full-screen program and line editor does. Under
// "stty tostop" a line would stop sbx, which has lent the terminal.
func (e *execution) isFullScreen() bool {
	mode, err := unix.IoctlGetTermios(int(cmp.Or(e.Stdio[2], os.Stderr).Fd()), getTermios)
	return err == nil && (mode.Lflag&unix.ICANON == 0 || mode.Lflag&unix.TOSTOP != 0)
}

// beginLive comes just before the command starts.
func (e *execution) beginLive() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.live.printing = true
}

// endLive comes when the command has ended, and its output has been passed on.
func (e *execution) endLive() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.live.printing = false
	e.releaseHeld()
	if e.Caller.Agent == "" && e.live.told != nil {
		e.result.told, e.result.toldLongAgo = e.live.told, time.Since(e.live.firstTold) > scrolledAway
	}
}

// dropPending comes when the log has all of the run's denials.
func (e *execution) dropPending() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.live.over = true; e.live.pending != "" {
		_ = e.author().SetPending(e.profile.Dirs, e.live.pending, nil) // it is pruned in time
	}
}

// untold returns the result without the denials that were printed as they happened.
func (r Result) untold() Result {
	if r.told == nil {
		return r
	}
	if !r.Thorough { // those still explain the failure
		r.Denials = denial.Telling(r.Denials, true, r.ForAgent)
	}
	r.Denials = slices.DeleteFunc(slices.Clone(r.Denials), func(entry denial.Entry) bool { return r.told[toldDenial{entry.Kind, entry.Target}] })
	if r.toldLongAgo && r.ExitCode != 0 {
		r.Causes = append(slices.Clone(r.Causes), `the network denials are further up; "sbx allow" lists them`)
	}
	return r
}
