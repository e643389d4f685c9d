package filter

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	allowed  = unix.SECCOMP_RET_ALLOW
	trapped  = unix.SECCOMP_RET_USER_NOTIF
	cwd      = 1<<32 + unix.AT_FDCWD
	junkHigh = 0xdead << 32
)

func refused(errno unix.Errno) uint32 { return unix.SECCOMP_RET_ERRNO | uint32(errno) }

// verdict interprets the linked program, independently of the kernel.
func verdict(t *testing.T, parts Part, arch, call uint32, args ...uint64) uint32 {
	t.Helper()
	var raw []bpf.RawInstruction
	for _, i := range Link(parts) {
		raw = append(raw, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K})
	}
	program, decoded := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(program)
	if !decoded || err != nil {
		t.Fatalf("the program is not valid: %v", err)
	}
	// The interpreter loads big-endian words, so each word is stored that way.
	words := [16]uint32{call, arch}
	for i, arg := range args {
		words[4+2*i], words[5+2*i] = uint32(arg), uint32(arg>>32)
	}
	data, _ := binary.Append(nil, binary.BigEndian, words)
	result, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(result)
}

func TestVerdicts(t *testing.T) {
	const tcp = unix.SOCK_STREAM | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	for _, c := range []struct {
		name  string
		parts Part
		call  uint32
		args  []uint64
		want  uint32
	}{
		{"read", 0, unix.SYS_READ, nil, allowed},
		{"a call newer than the tables", 0, lastKnownCall + 1, nil, refused(unix.ENOSYS)},
		{"x32", 0, 0x40000000 | unix.SYS_READ, nil, refused(unix.ENOSYS)},
		{"io_uring", 0, unix.SYS_IO_URING_SETUP, nil, refused(unix.ENOSYS)},
		{"moving a mount", 0, unix.SYS_MOVE_MOUNT, nil, refused(unix.EPERM)},
		{"a thread", 0, unix.SYS_CLONE, []uint64{unix.CLONE_VM | unix.CLONE_THREAD}, allowed},
		{"a user namespace", 0, unix.SYS_CLONE, []uint64{unix.CLONE_NEWUSER | 17}, refused(unix.EPERM)},
		{"TIOCSTI", 0, unix.SYS_IOCTL, []uint64{0, unix.TIOCSTI}, refused(unix.EPERM)},
		{"TIOCSTI with junk above", 0, unix.SYS_IOCTL, []uint64{0, junkHigh | unix.TIOCSTI}, refused(unix.EPERM)},
		{"TIOCGWINSZ", 0, unix.SYS_IOCTL, []uint64{0, unix.TIOCGWINSZ}, allowed},
		{"the marker", 0, unix.SYS_PRCTL, []uint64{markerOption}, refused(markerErrno)},
		{"TCP", 0, unix.SYS_SOCKET, []uint64{unix.AF_INET6, tcp, 0}, allowed},
		{"MPTCP", 0, unix.SYS_SOCKET, []uint64{unix.AF_INET, tcp, unix.IPPROTO_MPTCP}, refused(unix.EPROTONOSUPPORT)},
		{"vsock", 0, unix.SYS_SOCKET, []uint64{unix.AF_VSOCK, tcp, 0}, refused(unix.EPROTONOSUPPORT)},
		{"a raw Unix socket, which is a datagram one", 0, unix.SYS_SOCKET, []uint64{unix.AF_UNIX, unix.SOCK_RAW, 0}, refused(unix.EPROTONOSUPPORT)},
		{"vsock is not left to the supervisor", NewSockets, unix.SYS_SOCKET, []uint64{unix.AF_VSOCK, tcp, 0}, refused(unix.EPROTONOSUPPORT)},
		{"UDP", UDP, unix.SYS_SOCKET, []uint64{junkHigh | unix.AF_INET, unix.SOCK_DGRAM, 0}, trapped},
		{"a datagram pair", Datagrams, unix.SYS_SOCKETPAIR, []uint64{unix.AF_UNIX, unix.SOCK_DGRAM}, trapped},
		{"a write on a slot", Datagrams, unix.SYS_WRITE, []uint64{junkHigh | (FirstSlot + Slots - 1)}, trapped},
		{"a write below the slots", Datagrams, unix.SYS_WRITE, []uint64{FirstSlot - 1}, allowed},
		{"a write above them", Datagrams, unix.SYS_WRITE, []uint64{FirstSlot + Slots}, allowed},
		{"a refusal that is reported", Supervised, unix.SYS_MOUNT, nil, trapped},
		{"one that programs do without", Supervised, unix.SYS_CLONE3, nil, refused(unix.ENOSYS)},
		{"a name in the heap", Probes, unix.SYS_OPENAT, []uint64{cwd, 0x5555 << 32, unix.O_CLOEXEC}, trapped},
		{"a name on the stack", Probes, unix.SYS_OPENAT, []uint64{cwd, 0xffff << 32}, allowed},
		{"a runtime's name on the stack", RuntimeProbes, unix.SYS_OPENAT, []uint64{cwd, 0xffff << 32, unix.O_CLOEXEC}, trapped},
		{"cat's", RuntimeProbes, unix.SYS_OPENAT, []uint64{cwd, 0xffff << 32}, allowed},
		{"a name below a descriptor", Probes, unix.SYS_OPENAT, []uint64{3, 0x5555 << 32}, allowed},
		{"lstat", Probes, unix.SYS_NEWFSTATAT, []uint64{cwd, 0, 0, unix.AT_SYMLINK_NOFOLLOW}, allowed},
		{"fast open", NoHiddenSends, unix.SYS_SENDTO, []uint64{3, 0, 0, unix.MSG_FASTOPEN | unix.MSG_NOSIGNAL}, refused(unix.EOPNOTSUPP)},
		{"a read-only open", Writes, unix.SYS_OPENAT, []uint64{0, 0, unix.O_RDONLY | unix.O_CLOEXEC}, allowed},
		{"a read-only open that truncates", Writes, unix.SYS_OPENAT, []uint64{0, 0, unix.O_TRUNC}, trapped},
		{"an O_PATH open", Writes | Reads, unix.SYS_OPENAT, []uint64{0, 0, unix.O_PATH | unix.O_RDWR}, allowed},
		{"any other open", Reads, unix.SYS_OPENAT, []uint64{0, 0, unix.O_RDONLY}, trapped},
		{"a listing", Listings, unix.SYS_OPENAT, []uint64{0, 0, unix.O_DIRECTORY}, trapped},
		{"a refusal comes before a trap", NoOpenat2 | Writes, unix.SYS_OPENAT2, nil, refused(unix.ENOSYS)},
		{"an exec", Execs, unix.SYS_EXECVE, nil, trapped},
		{"futimens", MetadataByName, unix.SYS_UTIMENSAT, []uint64{3, 0}, allowed},
		{"utimensat on a name at a round address", MetadataByName, unix.SYS_UTIMENSAT, []uint64{3, 1 << 32}, trapped},
		{"file_setattr", MetadataByName, unix.SYS_FILE_SETATTR, nil, trapped},
		{"a second listener", Supervised, unix.SYS_SECCOMP, []uint64{1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER}, refused(unix.EBUSY)},
		{"a filter of the command's own", Supervised, unix.SYS_SECCOMP, []uint64{1, 0}, allowed},
		{"its own limits", Scheduling, unix.SYS_PRLIMIT64, []uint64{0, 7, 8}, allowed},
		{"another's limits", Scheduling, unix.SYS_PRLIMIT64, []uint64{5, 7, 8}, trapped},
	} {
		if got := verdict(t, c.parts, auditArch, c.call, c.args...); got != c.want {
			t.Errorf("%s: got %#x, want %#x", c.name, got, c.want)
		}
	}
}

func TestAnotherArchitectureIsKilled(t *testing.T) {
	if got := verdict(t, 0, unix.AUDIT_ARCH_I386, unix.SYS_READ); got != unix.SECCOMP_RET_KILL_PROCESS {
		t.Errorf("got %#x", got)
	}
}

// The supervisor must refuse each call that Link hands it in place of refusing.
func TestRefusalAgreesWithTheUnsupervisedFilter(t *testing.T) {
	for number := range uint32(lastKnownCall + 1) {
		for _, args := range [][6]uint64{{}, {unix.CLONE_NEWUSER, unix.TIOCSTI}, {unix.AF_INET, unix.SOCK_STREAM}, {unix.AF_INET, unix.SOCK_RAW}} {
			alone := verdict(t, 0, auditArch, number, args[:]...)
			handedOver := alone != allowed && verdict(t, Supervised, auditArch, number, args[:]...) == trapped
			if name, errno := Refusal(number, args); handedOver != (errno != 0) || handedOver && (refused(errno) != alone || name == "") {
				t.Errorf("call %d %v: Refusal gives %q, %v; the filter %#x", number, args, name, errno, alone)
			}
		}
	}
}

// Link takes openat past these parts.
func TestOnlyTheLastPartsKnowOpenat(t *testing.T) {
	for index, piece := range pieces {
		knows := slices.ContainsFunc(piece, func(i unix.SockFilter) bool {
			return i.Code == unix.BPF_JMP|unix.BPF_JEQ|unix.BPF_K && i.K == unix.SYS_OPENAT
		})
		if knows != (1<<index >= Writes) {
			t.Errorf("part %d: has a test for openat: %v", index, knows)
		}
	}
}

func TestEveryPartHasItsPiece(t *testing.T) {
	if Listings != 1<<(len(pieces)-1) {
		t.Errorf("there are %d pieces, but the last part is %#x", len(pieces), Listings)
	}
}
