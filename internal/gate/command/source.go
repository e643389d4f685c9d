package command

import (
	"errors"
	"io"
	"runtime"
	"strings"
)

// maxFrames lets the shell parser follow hundreds of nested brackets.
const maxFrames = 5000

var errTooDeep = errors.New("it is nested too deeply")

// Source returns shell text for the parser to read. The parser recurses without
// limit, and a line of brackets would take it a gigabyte of stack. It reads in
// small pieces, so reading fails once it has gone too deep.
func Source(text string) io.Reader { return depthGuard{strings.NewReader(text)} }

type depthGuard struct{ text *strings.Reader }

func (g depthGuard) Read(buffer []byte) (int, error) {
	// Counting takes time, and a short text cannot go much too deep.
	const short = 4 << 10
	if left := int64(g.text.Len()); left > 0 && g.text.Size()-left >= short && runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errTooDeep
	}
	return g.text.Read(buffer)
}
