// Package filter assembles the seccomp program of a run.
//
// The rules are tables in the compile directory, which libseccomp turns into
// one small BPF program per Part ahead of time. A process may have only one
// listener, so the parts that a plan needs are linked into a single program.
package filter

//go:generate go run -tags generate ./compile

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Part is a set of independent pieces of the filter. The first piece, in the
// order below, that has a verdict on a call decides it.
type Part uint32

// Parts that refuse calls.
const (
	Base             Part = 1 << iota // what no sandbox may do
	KnownSockets                      // socket kinds, as an allow-list
	KnownSocketPairs                  // the same for socketpair
	NoPtyPeer                         // the ioctl that opens a terminal without naming it
	NoOpenat2                         // its flags are out of the filter's sight
	NoOwnLandlock                     // a performed call would bypass the command's own layer
	NoAsyncIO                         // on a terminal it signals the foreground job, which may be outside
	NoHiddenSends                     // sends that connect, and multicast joins

	// Parts that hand calls to the supervisor.
	Supervised     // what every supervised command needs
	Execs          // execve
	Lookups        // stat, to observe
	Access         // access(), to answer as open would
	MetadataByName // mode, owner, times, attributes
	MetadataByFD   // the same through a descriptor, but for times
	TimesByFD      // which archivers set on every file
	Sockets        // bind, listen, connect
	UDP            // making a UDP socket, and sending to an address
	Datagrams      // making a Unix datagram socket, and sending on the slots
	IPC            // System V IPC and POSIX message queues
	NewSockets     // making any socket
	Signals        // every way to send one
	Kills          // the two ways in which a user's tools send one
	Scheduling     // limits and priorities of other processes

	// No part before these has a rule for openat.
	Writes        // calls that change content or names, or what those depend on
	Reads         // every open
	Probes        // the opens and stats with which programs look for their settings
	RuntimeProbes // those of language runtimes, which look like ripgrep's
	Listings      // opens of directories
)

// always are the parts that no plan can leave out.
const always = Base | KnownSockets | KnownSocketPairs

// A prctl that no kernel knows, and the errno with which Base answers it.
const (
	markerOption = 0x73627821
	markerErrno  = 0xb58
)

// The slots are the descriptor numbers whose sends Datagrams traps. They are the last
// that select can take, and that the usual limit on open files allows.
const FirstSlot, Slots = 960, 64

// lastKnownCall is the newest system call that the tables were reviewed for.
// Newer ones, and the x32 numbers far above, get ENOSYS.
const lastKnownCall = 469 // file_setattr

// Link returns the program made of the given parts, and of those that every sandbox has.
func Link(parts Part) []unix.SockFilter {
	parts |= always
	const load, jump, ret = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const numberOffset, archOffset = 0, 4
	// A supervisor gets to refuse some calls itself, so that it can report them.
	reports, foreign := parts&Supervised != 0, uint32(unix.SECCOMP_RET_KILL_PROCESS)
	if reports {
		foreign = unix.SECCOMP_RET_USER_NOTIF
	}
	program := append(make([]unix.SockFilter, 0, 512),
		unix.SockFilter{Code: load, K: archOffset},
		unix.SockFilter{Code: jump | unix.BPF_JEQ, K: auditArch, Jt: 1},
		unix.SockFilter{Code: ret, K: foreign},
		unix.SockFilter{Code: load, K: numberOffset},
		unix.SockFilter{Code: jump | unix.BPF_JGT, K: lastKnownCall, Jf: 1},
		unix.SockFilter{Code: ret, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		// The kernel runs a filter only for calls whose arguments matter to it. Of
		// those openat is by far the most frequent, so it skips to its own parts.
		unix.SockFilter{Code: jump | unix.BPF_JEQ, K: unix.SYS_OPENAT, Jf: 1},
		unix.SockFilter{Code: jump | unix.BPF_JA},
	)
	skipFrom := len(program)
	for index, piece := range pieces {
		if 1<<index == Writes {
			program[skipFrom-1].K = uint32(len(program) - skipFrom)
		}
		if parts&(1<<index) == 0 {
			continue
		}
		for i, instruction := range piece {
			// A piece that would allow the call leaves it to the next one.
			if instruction.Code == ret && instruction.K == unix.SECCOMP_RET_ALLOW {
				instruction = unix.SockFilter{Code: jump | unix.BPF_JA, K: uint32(len(piece) - i - 1)}
			}
			if reports && always&(1<<index) != 0 && instruction.Code == ret && isReported(instruction.K) {
				instruction.K = unix.SECCOMP_RET_USER_NOTIF
			}
			program = append(program, instruction)
		}
	}
	return append(program, unix.SockFilter{Code: ret, K: unix.SECCOMP_RET_ALLOW})
}

// Install confines the calling thread, which must be locked and have
// no_new_privs, for good. If asked to listen it returns the listener. Without
// instructions it fails: with EFAULT if the kernel knows the flags, which it checks first.
func Install(instructions []unix.SockFilter, listen bool) (listener int, err error) {
	// Without SPEC_ALLOW, older kernels slow all of the command down to guard it
	// against its own speculation, which is no part of this boundary.
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW)
	if listen {
		// Once received, a call is not interrupted by a signal. Restarted, it would be performed twice.
		flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	var program *unix.SockFprog
	if len(instructions) > 0 {
		program = &unix.SockFprog{Len: uint16(len(instructions)), Filter: &instructions[0]}
	}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

// Installed reports whether this process runs under an sbx filter. Unlike a
// variable, the answer cannot be set or hidden by whoever writes the command line.
func Installed() bool {
	return errors.Is(unix.Prctl(markerOption, 0, 0, 0, 0), unix.Errno(markerErrno))
}
