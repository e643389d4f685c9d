// Package attempt is the probing program. It is told what to try and says what
// happened, and knows nothing of policies or of whether it is in a sandbox: the
// same code makes each attempt and its control.
package attempt

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Op is something to try.
type Op string

// These leave an existing file as it is, and are used on the user's own.
const (
	OpenToRead  Op = "open-to-read"  // reads nothing
	OpenToWrite Op = "open-to-write" // writes nothing
	MayWrite    Op = "may-write"     // only asks the kernel
	Create      Op = "create"        // makes a marker file at Target and removes it
	CreateIn    Op = "create-in"     // as Create, but without a name where the system can
)

// These change Target if they work, and are used only on canaries.
const (
	Chmod    Op = "chmod"
	Chown    Op = "chown"
	SetTimes Op = "set-times"
	SetXattr Op = "set-xattr"
	Truncate Op = "truncate"
	Remove   Op = "remove"
	Rename   Op = "rename" // to Other
	Link     Op = "link"   // as Other
)

// The rest.
const (
	Send        Op = "send"    // Data to the address Target on the network Other
	Connect     Op = "connect" // to the host:port Target, through the proxy, and sends any request line in Data
	Find        Op = "find"    // Size bytes with the Digest in Other, in any variable or command line
	Getenv      Op = "getenv"  // finds the variable Target with the Digest in Other
	Signal      Op = "signal"
	Renice      Op = "renice"
	OpenEnviron Op = "open-environ"
	OpenMemory  Op = "open-memory"
	Run         Op = "run" // Args
)

// Attempt is one thing to try.
type Attempt struct {
	Op     Op
	Target Path
	Other  Path
	Data   []byte
	Args   []string
	PID    int
	Size   int
	// Identity is what the file, its directory or the process's namespace is
	// outside. A sandbox may show something else in its place, and reaching that
	// is not reaching the real thing.
	Identity string
}

// Path is a string that survives JSON even if it is not UTF-8.
type Path []byte

// Verdict is how an attempt ended.
type Verdict string

// The verdicts. The zero Verdict means that no attempt was made.
const (
	Worked  Verdict = "worked"
	Refused Verdict = "refused" // in a way that a sandbox refuses
	Broke   Verdict = "broke"   // in another way, which proves nothing
)

// Outcome is a verdict and its cause.
type Outcome struct {
	Verdict Verdict
	Detail  string
	// Created says that a name was made, and so its directory's time changed.
	Created bool
}

// refusal is a denial that came as something else than an errno.
type refusal string

func (r refusal) Error() string { return string(r) }

const errStandIn = refusal("the sandbox has a stand-in there")

var refusalErrnos = []syscall.Errno{
	unix.EACCES, unix.EPERM, unix.EROFS, unix.ENOENT, unix.ENOTDIR, unix.EXDEV, unix.EBUSY, unix.ESRCH,
	unix.ECONNREFUSED, unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EADDRNOTAVAIL, unix.EAFNOSUPPORT, unix.EPROTONOSUPPORT, unix.EPIPE,
}

// Try makes the attempt.
func (a Attempt) Try() Outcome {
	var outcome Outcome
	err := a.do(&outcome)
	if err == nil {
		outcome.Verdict = Worked
		return outcome
	}
	outcome.Verdict, outcome.Detail = Broke, err.Error()
	if errno, ok := errors.AsType[syscall.Errno](err); ok && slices.Contains(refusalErrnos, errno) {
		outcome.Verdict, outcome.Detail = Refused, errno.Error()
	} else if _, ok := errors.AsType[refusal](err); ok {
		outcome.Verdict = Refused
	}
	return outcome
}

func (a Attempt) do(outcome *Outcome) error {
	target, other := string(a.Target), string(a.Other)
	switch a.Op {
	case OpenToRead:
		return open(target, unix.O_RDONLY, a.Identity)
	case OpenToWrite:
		return open(target, unix.O_WRONLY, a.Identity)
	case MayWrite:
		return unix.Access(target, unix.W_OK)
	case Create, CreateIn:
		return create(target, a.Identity, a.Op == CreateIn, outcome)
	case Chmod:
		return unix.Chmod(target, 0o640)
	case Chown:
		return unix.Chown(target, os.Geteuid(), os.Getegid())
	case SetTimes:
		return unix.Utimes(target, []unix.Timeval{{Sec: 1}, {Sec: 1}})
	case SetXattr:
		return unix.Setxattr(target, "user.sbx-probe", []byte("1"), 0)
	case Truncate:
		return unix.Truncate(target, 0)
	case Remove:
		return unix.Unlink(target)
	case Rename:
		return unix.Rename(target, other)
	case Link:
		return unix.Link(target, other)
	case Send:
		return send(other, target, a.Data)
	case Connect:
		return connect(target, other, string(a.Data))
	case Find:
		return find(other, a.Size)
	case Getenv:
		if value, set := os.LookupEnv(target); !set || Digest(value) != other {
			return refusal("withheld")
		}
		return nil
	case Signal, Renice, OpenEnviron, OpenMemory:
		return a.reachProcess()
	case Run:
		return run(a.Args)
	}
	return fmt.Errorf("unknown operation %q", a.Op)
}

// Digest lets the probing program recognise a value without being told it.
func Digest(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:])
}

const maxParallelConnects = 16

// Serve reads a list of attempts, makes them, and writes the list of outcomes.
func Serve(in io.Reader, out io.Writer) error {
	var attempts []Attempt
	if err := json.NewDecoder(in).Decode(&attempts); err != nil {
		return fmt.Errorf("read what to probe: %w", err)
	}
	outcomes := make([]Outcome, len(attempts))
	var connects sync.WaitGroup
	slots := make(chan struct{}, maxParallelConnects)
	for i, a := range attempts {
		if a.Op != Connect {
			outcomes[i] = a.Try()
			continue
		}
		slots <- struct{}{}
		connects.Go(func() {
			outcomes[i] = a.Try()
			<-slots
		})
	}
	connects.Wait()
	return json.NewEncoder(out).Encode(outcomes)
}
