package main

import (
	"fmt"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/report/transcript"
)

// streamsToWatch relays standard output only for agents and CI steps, where it is
// a log. Elsewhere it may be a stream of data.
func (f *runFlags) streamsToWatch(request execute.Request) transcript.Streams {
	switch {
	case f.quiet && f.report == "":
		return transcript.None
	case request.Caller.Agent != "":
		return transcript.Both
	}
	return max(request.Watch, transcript.Errors)
}

// summarize prints each of sbx's lines on a line of its own.
func (f *runFlags) summarize(result execute.Result, home string) {
	lines := result.Summary(home)
	if len(lines) > 0 && result.MidLine && !f.quiet {
		_, _ = fmt.Fprintln(f.errorOutput())
	}
	for _, line := range lines {
		f.notice(line)
	}
}
