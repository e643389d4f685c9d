// Package transcript keeps the start and the end of what a command prints, so
// that a failure can be explained afterwards without trapping its reads. The
// command must not be able to tell, so each kind of stream has its own way:
//
//	a terminal, or any other device   is left alone, and nothing is kept
//	a regular file                    is left alone, and read back afterwards
//	a pipe or a Unix stream socket    is replaced by one of the same kind, which sbx relays
//
// Standard output and error that lead to one place stay one stream, so that their
// order holds. The command chose all the text: no verdict may rest on it.
package transcript

import (
	"cmp"
	"context"
	"os"
	"strings"
)

// Streams says which of a command's streams to watch.
type Streams uint8

// The choices.
const (
	None Streams = iota
	// Errors is standard error, and standard output only where that takes no
	// relay of its own.
	Errors
	// Both also finds the errors of "make 2>&1 | tail".
	Both
)

// Text is what a command printed, with the middle of a long stream left out.
type Text struct {
	Content string
	// HasErrors and HasOutput say which streams were watched, and so whether
	// what is not in Content may still have been printed.
	HasErrors, HasOutput bool
	// MidLine says that standard error ended without a line break.
	MidLine bool
}

// Watch is the watch over one command.
type Watch struct {
	// Stdio is what to give the command in place of the files given to Start.
	Stdio [3]*os.File

	output, errors source // either may be nil
	// joined says that errors carries the output too.
	joined bool
}

// source is one watched stream.
type source interface {
	finish(context.Context) *excerpt
}

// Start begins to watch. A nil file stands for this process's own. A stream that
// cannot be watched is passed on as it is. Finish must follow.
func Start(stdio [3]*os.File, streams Streams) *Watch {
	w := &Watch{Stdio: stdio}
	if streams == None {
		return w
	}
	output, errors := cmp.Or(stdio[1], os.Stdout), cmp.Or(stdio[2], os.Stderr)
	outputInfo, outputErr := output.Stat()
	errorsInfo, errorsErr := errors.Stat()
	if outputErr != nil || errorsErr != nil {
		return w
	}
	w.errors = w.watch(2, errors, errorsInfo)
	switch w.joined = os.SameFile(outputInfo, errorsInfo); {
	case !w.joined:
		if streams == Both || outputInfo.Mode().IsRegular() {
			w.output = w.watch(1, output, outputInfo)
		}
	case w.Stdio[2] != stdio[2]:
		w.Stdio[1] = w.Stdio[2]
	}
	return w
}

// watch returns nil for a stream that it leaves unwatched.
func (w *Watch) watch(number int, file *os.File, info os.FileInfo) source {
	if info.Mode().IsRegular() {
		if log, err := openLog(file, info); err == nil {
			return log
		}
	} else if relay, err := startRelay(file, info); err == nil {
		w.Stdio[number] = relay.inlet
		return relay
	}
	return nil
}

// Finish returns once all that the command has printed so far is passed on, or
// ctx is done. It does not wait for a background process that still holds a
// relayed stream: what that writes from then on is thrown away.
func (w *Watch) Finish(ctx context.Context) (text Text) {
	// Both at once: a reader may wait for one stream before it takes the other.
	output := make(chan string, 1)
	go func() {
		defer close(output)
		if w.output != nil {
			output <- w.output.finish(ctx).String()
		}
	}()
	if w.errors != nil {
		text.Content, text.HasErrors = w.errors.finish(ctx).String(), true
		text.MidLine = text.Content != "" && !strings.HasSuffix(text.Content, "\n")
	}
	text.Content += "\n" + <-output
	text.HasOutput = w.output != nil || w.joined && text.HasErrors
	return text
}
