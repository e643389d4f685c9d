package holder

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// shortPath names a file in an open directory within the 108 bytes that a socket's path may have.
func shortPath(dir *os.File, name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)
}

// peerOf returns a user of -1 if it cannot tell.
func peerOf(fd int) (uid, pid int) {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return -1, 0
	}
	return int(peer.Uid), int(peer.Pid)
}

// confinement describes what limits a process and all that it starts. Every sbx
// sandbox changes it: a command has one more seccomp filter, and a supervisor, which
// connects on a command's behalf, has no capabilities and is closed to inspection.
func confinement(pid int) (string, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return "", err
	}
	var description strings.Builder
	for line := range strings.Lines(string(status)) {
		if name, _, _ := strings.Cut(line, ":"); slices.Contains([]string{"Uid", "Gid", "Groups", "CapEff", "CapBnd", "NoNewPrivs", "Seccomp_filters"}, name) {
			description.WriteString(line)
		}
	}
	for _, link := range []string{"root", "ns/user", "ns/mnt", "ns/pid", "ns/net"} {
		target, err := os.Readlink(fmt.Sprintf("/proc/%d/%s", pid, link))
		if err != nil && !os.IsNotExist(err) { // a kernel may lack a kind of namespace
			return "", err
		}
		description.WriteString(target)
	}
	return description.String(), nil
}
