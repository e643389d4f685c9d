package run

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/sandbox"
)

// Background is what a command left running in a session. The run's sandbox, proxy
// and limits stay as they were, and its Observer goes on hearing of denials.
type Background struct {
	run     *Run
	process sandbox.Process
	// deadline is the command's timeout, which binds these processes too.
	deadline <-chan time.Time
}

// Review looks at what the processes have left in the workspace so far. It may
// repeat a warning, and may be called at any time.
func (b *Background) Review() []effective.Warning { return b.run.check.Review(b.run.protectsAbsent()) }

// Wait must be called once. It returns when the last of the processes has ended
// and the sandbox has been taken down, with the warnings of the final review.
func (b *Background) Wait() []effective.Warning {
	for {
		select {
		case <-b.deadline:
			b.run.say("ended what an earlier command left running, since limits.timeout ran out")
			_ = b.process.Signal(unix.SIGKILL, sandbox.Everyone) // or they have just ended
		case _, open := <-b.process.Events():
			if !open {
				return b.run.takeDown()
			}
		}
	}
}
