package trap

import (
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Budget limits the descriptors that a command can make the supervisor keep: for its
// sockets, its terminals and its blocked calls. Past the limit only the calls that
// need one more fail, with ENFILE, and the supervisor still has enough for all others.
type Budget struct {
	total  int
	notify func(notice string)
	used   atomic.Int64

	mu sync.Mutex
	// tidiers close what is no longer needed. They run whenever use has doubled,
	// which keeps their cost in proportion.
	tidiers []func()
	tidyAt  int
}

const (
	maxBudget = 16384
	// reserve is for the process's own descriptors and those of calls in progress.
	reserve  = 128
	tidyStep = 128
)

// NewBudget makes a budget that fits this process's limit. notify tells the user of a refusal.
func NewBudget(notify func(notice string)) *Budget {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // cannot fail
	files := int(min(limit.Cur, maxBudget+reserve))
	return &Budget{total: max(files-reserve, files/2), notify: notify, tidyAt: tidyStep}
}

// OnShortage adds a function that closes descriptors which are no longer needed.
// Keep may call it, so Keep must not be called with a lock that it takes.
func (b *Budget) OnShortage(tidy func()) { b.tidiers = append(b.tidiers, tidy) }

// Keep calls open if there is room for one more descriptor. Close that with Close.
func (b *Budget) Keep(open func() (int, error)) (int, error) {
	// The rest is for blocked calls: connecting a socket is what frees its descriptor.
	if err := b.take(1, b.total-b.total/16); err != nil {
		return -1, err
	}
	fd, err := open()
	if err != nil {
		b.give(1)
	}
	return fd, err
}

// Close closes a descriptor that Keep returned.
func (b *Budget) Close(fd int) {
	sys.Close(fd)
	b.give(1)
}

func (b *Budget) give(n int) { b.used.Add(int64(-n)) }

func (b *Budget) take(n, ceiling int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if int(b.used.Load())+n > min(b.tidyAt, ceiling) {
		for _, tidy := range b.tidiers {
			tidy()
		}
		b.tidyAt = 2*int(b.used.Load()) + tidyStep
	}
	if int(b.used.Load())+n > ceiling {
		remedy := "; raise `ulimit -n`"
		if b.total == maxBudget {
			remedy = ""
		}
		b.notify(fmt.Sprintf("refused a call with ENFILE: sbx has only %d descriptors to follow the command's sockets, terminals and waiting calls%s", b.total, remedy))
		return unix.ENFILE
	}
	b.used.Add(int64(n))
	return nil
}
