// Package wire is the protocol between sbx and the processes of package helper.
// It runs on three private socket pairs, none of which the command inherits.
// Brackets show the descriptors that travel with a message.
//
//	sbx                  helper
//	 |-- Prepare ------->|  Reply [the proxy's listener]; only with namespaces
//	 |-- OpenSocket ---->|  Reply [socket]; at any time
//	 |-- SetUp --------->|  Reply [a socket to the supervisor]
//	 |     [rulesets]    |
//	 |-- Remount ------->|  Reply
//	 |<- Done -----------|  nothing of the sandbox is left
//
//	sbx                  keeper, which only a group has
//	 |-- Spawn --------->|  Reply [a socket to the new helper]
//	 |     [files]       |
//	 |-- OpenSocket ---->|  Reply [socket]
//
//	sbx                  supervisor           launcher
//	 |-- Start --------->|-- Launch --------->|
//	 | [ruleset, cgroup] | [ruleset, cgroup]  |
//	 |                   |<- Confined --------|  [the seccomp listener]
//	 |<- Started --------|<- Started ---------|  or, if the program runs, the end of the stream
//	 |-- Signal -------->|
//	 |-- Foreground ---->|
//	 |<- Denied ---------|
//	 |<- Question -------|  the trapped call waits
//	 |-- Answer -------->|
//	 |-- Question ------>|  only in a group, and only whether a socket is the command's
//	 |<- Answer ---------|
//	 |<- Status ---------|  each stop, and then the end
//
// Failed may replace any message of the supervisor or the launcher. A process
// that finds its connection to the one above closed ends everything below it.
package wire

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/sandbox"
)

// Message is a pointer to one of the types in messages.
type Message interface{ message() }

var messages = []Message{
	&Spawn{}, &Prepare{}, &OpenSocket{}, &SetUp{}, &Remount{}, &Reply{}, &Done{},
	&Start{}, &Launch{}, &Confined{}, &Started{}, &Failed{},
	&Signal{}, &Foreground{}, &Denied{}, &Question{}, &Answer{}, &Status{},
}

// Spawn asks the keeper for a helper. Its descriptors are the command's files.
type Spawn struct {
	// Numbers says which of the command's descriptors each is.
	Numbers                []int
	OwnMounts, OwnTerminal bool
}

// Prepare asks the helper to try its namespaces out.
type Prepare struct {
	// Network: one of them is a network namespace.
	Network bool
}

// OpenSocket asks for a TCP or UDP socket. A socket stays in the network it was made in.
type OpenSocket struct {
	Family    int
	Datagrams bool
}

// SetUp is the helper's share of the plan. Its descriptors are the command's
// ruleset and, if there is to be a supervisor, the supervisor's.
type SetUp struct {
	LandlockABI  int
	Capabilities uint32
	OwnTemp      string
	Grants       []plan.Grant
	// Mounts is nil without namespaces.
	Mounts  *plan.FileView
	Watched []plan.Watch
	// SharedStderr: the command's standard error is also sbx's.
	SharedStderr bool
}

// Remount asks that each watched path that has lost its mount get it back now.
type Remount struct{}

// Reply answers the one request to the helper that is open.
type Reply struct {
	// Failure is empty on success.
	Failure string
}

// Done is the helper's last message.
type Done struct {
	// Unprotected, if not empty, says which mount could not be renewed. The
	// helper has then killed the command.
	Unprotected string
}

// Start is the supervisor's share of the plan, and the command.
type Start struct {
	Launch          Launch
	Supervision     plan.Supervision
	OwnPIDNamespace bool
	SharedStderr    bool
	// MayLinger lets the command's other processes go on once it has exited.
	MayLinger bool
}

// Launch is the launcher's share. Its descriptors are the command's ruleset
// and, if there is one, cgroup.procs.
type Launch struct {
	Filter filter.Part
	// Supervised asks for a seccomp listener.
	Supervised bool
	// The rest is as in sandbox.Command.
	Args, Env  []string
	Dir        string
	Foreground bool
	Rlimits    []sandbox.Rlimit
	Umask      *sandbox.Umask
}

// Confined says that only the limits and the exec remain.
type Confined struct{}

// Started says that the program runs or, with an Errno, could not be executed.
type Started struct{ Errno unix.Errno }

// Failed says why a process gave up.
type Failed struct{ Reason string }

// Signal asks for a signal to the command.
type Signal struct {
	Number unix.Signal
	Scope  sandbox.Scope
}

// Foreground asks that the command get the terminal.
type Foreground struct{}

// Status reports a stop or the end of the command.
type Status struct {
	Wait      unix.WaitStatus
	Leftovers int
	// Lingers is as in sandbox.Event.
	Lingers bool
}

// Denied reports refused accesses. Its fields are those of sandbox.Denial.
type Denied struct {
	Kind, Target, Rule string
	// Address, if it is valid, is the target.
	Address          netip.AddrPort
	Count            int
	Directory, Entry bool
	Incidental       bool
}

// Topic is what a Question is about.
type Topic uint8

// The topics.
const (
	Expect       Topic = iota + 1 // a connection to one of sbx's listeners will come from Address
	Retract                       // it will not, after all
	Listening                     // the command now listens on the published Address; is that news?
	NotListening                  // it no longer does
	Published                     // does another run publish Address?
	Renew                         // a mask is missing: mount it again
	Rewrite                       // may the protected file Path have this Content? If so, store it
	Touched                       // the command is about to change Path, which ends in a watched name
	Notice                        // tell the user Content
	OpenQueue                     // open the POSIX message queue Path as Queue says; the answer carries it
	UnlinkQueue                   // forget that name
	Owned                         // is Socket open in another sandbox of the group? From sbx: is it open in this one?
	FindResolver                  // is Address a name server that sbx stands in for? The answer says where
	Resolve                       // what is the reply to the DNS query in Content?
	FindListener                  // does Address stand in for a host? The answer has the proxy's listener, or an Errno
)

// StandIns holds the addresses that sbx's resolver gives out, and the resolver's own,
// which is FirstResolver unless another sandbox of the group has that.
var (
	StandIns      = netip.PrefixFrom(FirstResolver, 9)
	FirstResolver = netip.AddrFrom4([4]byte{127, 128, 0, 53})
)

// Question is something that only sbx, outside the sandbox, can know or do.
type Question struct {
	Topic         Topic
	Address       netip.AddrPort
	Path, Content string
	Queue         Queue
	Socket        SocketName
}

// SocketName is an address that a socket serves, or the node of a Unix socket,
// or an abstract name with its kind of socket.
type SocketName struct {
	Address       netip.AddrPort
	Device, Inode uint64
	Abstract      string
	Kind          int
}

// Answer answers the one Question that is open.
type Answer struct {
	Yes bool
	// Errno is how a call that sbx made for the command failed.
	Errno unix.Errno
	// Address and Content are as the topic says.
	Address netip.AddrPort
	Content []byte
}

// Queue holds the arguments of mq_open. Attributes is a struct mq_attr, or empty.
type Queue struct {
	Flags      int
	Mode       uint32
	Attributes []byte
}

// QueueAttributesSize is the size of a struct mq_attr.
const QueueAttributesSize = 64

func (*Spawn) message()      {}
func (*Prepare) message()    {}
func (*OpenSocket) message() {}
func (*SetUp) message()      {}
func (*Remount) message()    {}
func (*Reply) message()      {}
func (*Done) message()       {}
func (*Start) message()      {}
func (*Launch) message()     {}
func (*Confined) message()   {}
func (*Started) message()    {}
func (*Signal) message()     {}
func (*Foreground) message() {}
func (*Status) message()     {}
func (*Denied) message()     {}
func (*Question) message()   {}
func (*Answer) message()     {}
func (*Failed) message()     {}
