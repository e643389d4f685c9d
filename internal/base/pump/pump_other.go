//go:build !linux

package pump

import (
	"io"
	"time"
)

// Without epoll an idle flow keeps its goroutine, and without splice io.Copy is
// no faster than copyOnce.
type idleFlows struct{}

func (idleFlows) park(*flow) bool { return false }
func (idleFlows) forget(*flow)    {}
func (idleFlows) close()          {}

func (*flow) copyBulk() error { return nil }

func awaitTaken(io.ReadWriteCloser, time.Time) bool { return false }
