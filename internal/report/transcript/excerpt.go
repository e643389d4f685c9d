package transcript

import "sync"

// The first error is usually near the start of a stream, and the fatal one near its end.
const (
	headSize = 64 << 10
	tailSize = 128 << 10
)

// excerpt keeps the start and the end of a stream. It is safe for concurrent use.
type excerpt struct {
	mu   sync.Mutex
	head []byte
	// tail is a ring once it is full, whose oldest byte is at next.
	tail    []byte
	next    int
	skipped bool
}

func (e *excerpt) add(data []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	n := min(len(data), headSize-len(e.head))
	e.head, data = append(e.head, data[:n]...), data[n:]
	n = min(len(data), tailSize-len(e.tail))
	e.tail, data = append(e.tail, data[:n]...), data[n:]
	for len(data) > 0 {
		n = copy(e.tail[e.next:], data)
		e.next, e.skipped, data = (e.next+n)%tailSize, true, data[n:]
	}
}

func (e *excerpt) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	gap := ""
	if e.skipped {
		gap = "\n"
	}
	return string(e.head) + gap + string(e.tail[e.next:]) + string(e.tail[:e.next])
}
