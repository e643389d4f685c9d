//go:build !linux

package pump

import (
	"io"
	"time"
)

// Without epoll an idle flow keeps its goroutine, and without splice it copies.
type (
	idleFlows struct{}
	pipePool  struct{}
)

func (idleFlows) park(*flow) bool { return false }
func (idleFlows) forget(*flow)    {}
func (idleFlows) close()          {}
func (pipePool) close()           {}

func (*flow) spliceBurst() error { return nil }

func awaitTaken(io.ReadWriteCloser, time.Time) bool { return false }
