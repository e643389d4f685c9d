package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// refusal answers a system call with errno: always, or if flags is not zero,
// when the first argument has one of them.
type refusal struct {
	call  uint32
	flags uint32
	errno unix.Errno
}

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

func refuse(errno unix.Errno, calls ...uint32) (refusals []refusal) {
	for _, call := range calls {
		refusals = append(refusals, refusal{call: call, errno: errno})
	}
	return refusals
}

func refusalsOf(host Host) []refusal {
	mounts := []uint32{
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
	}
	docker := slices.Concat(
		refuse(unix.EPERM, mounts...),
		refuse(unix.EPERM, unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_PIDFD_GETFD),
		refuse(unix.ENOSYS, unix.SYS_CLONE3),
		[]refusal{{call: unix.SYS_CLONE, flags: namespaceFlags, errno: unix.EPERM}},
	)
	switch host {
	case Ubuntu:
		// A user namespace can be made, but gives no capability, and so no further namespace.
		return append(refuse(unix.EACCES, mounts...), refusal{call: unix.SYS_UNSHARE, flags: namespaceFlags &^ unix.CLONE_NEWUSER, errno: unix.EPERM})
	case Docker, DockerOnWSL:
		return docker
	case None:
		return append(docker, refuse(unix.ENOSYS, unix.SYS_LANDLOCK_CREATE_RULESET, unix.SYS_LANDLOCK_ADD_RULE, unix.SYS_LANDLOCK_RESTRICT_SELF)...)
	default:
		return nil
	}
}

func (h Host) listenerIsTaken() bool { return h == WSL2 || h == DockerOnWSL }

func (h Host) isContainer() bool { return h == Docker || h == DockerOnWSL || h == None }

// simulate withholds from the calling thread what the host withholds.
func simulate(host Host, holding string) error {
	if host == Full {
		return nil
	}
	if os.Getuid() != 0 {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
	}
	var flags uintptr
	if host.listenerIsTaken() {
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	}
	filter := compile(refusalsOf(host))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("installing the filter of host %s: %w", host, errno)
	}
	if host.isContainer() && os.Getuid() == 0 {
		keepDockerCapabilities()
	}
	if host.listenerIsTaken() {
		return handOver(int(listener), holding)
	}
	return nil
}

// compile makes no architecture check: this filter imitates, it does not protect.
func compile(refusals []refusal) (filter []unix.SockFilter) {
	const callOffset, firstArgumentOffset = 0, 16
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	for _, r := range refusals {
		var body []unix.SockFilter
		if r.flags != 0 {
			body = append(body, load(firstArgumentOffset), unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET, K: r.flags, Jf: 1})
		}
		body = append(body, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(r.errno)})
		filter = append(filter, load(callOffset), unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: r.call, Jf: uint8(len(body))})
		filter = append(filter, body...)
	}
	return append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
}

func keepDockerCapabilities() {
	kept := []uintptr{
		unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID,
		unix.CAP_SETPCAP, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_SYS_CHROOT, unix.CAP_MKNOD, unix.CAP_AUDIT_WRITE, unix.CAP_SETFCAP,
	}
	for capability := range uintptr(64) {
		if !slices.Contains(kept, capability) {
			// Fails past the kernel's last capability.
			_ = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		}
	}
}

// handOver sends the listener to the test process. A listener blocks others
// only while it is open, and sbx must not inherit it.
func handOver(listener int, holding string) error {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(listener), &unix.SockaddrUnix{Name: holding}, 0)
}

func (w *World) prepareHost() {
	w.t.Helper()
	if w.Host.HasNamespaces() {
		if err := tryNamespaces(); err != nil {
			Skip(w.t, "this machine cannot stand in for host %s, which has user namespaces: %v", w.Host, err)
		}
	}
	if w.Host.listenerIsTaken() {
		w.holdListeners()
	}
}

// holdListeners keeps what launchers hand over open until the test ends.
func (w *World) holdListeners() {
	w.t.Helper()
	w.holding = "@" + w.Root
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: w.holding, Net: "unixgram"})
	w.check(err)
	var holder sync.WaitGroup
	holder.Go(func() {
		for {
			control := make([]byte, unix.CmsgSpace(4))
			_, length, _, _, err := socket.ReadMsgUnix(make([]byte, 1), control)
			if err != nil {
				return
			}
			messages, _ := unix.ParseSocketControlMessage(control[:length])
			for _, message := range messages {
				listeners, _ := unix.ParseUnixRights(&message)
				for _, listener := range listeners {
					defer unix.Close(listener)
				}
			}
		}
	})
	w.t.Cleanup(func() {
		_ = socket.Close()
		holder.Wait()
	})
}

func init() { Register("true", func([]string) int { return 0 }) }

// tryNamespaces makes a user namespace and, through Unshareflags, changes a
// mount in it, which is the step that Ubuntu refuses.
var tryNamespaces = sync.OnceValue(func() error {
	cmd := exec.Command(HelperPath(), "true")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   unix.CLONE_NEWUSER,
		Unshareflags: unix.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return cmd.Run()
})

// LandlockABI is the real kernel's Landlock ABI, or 0.
func LandlockABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}
