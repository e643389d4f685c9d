package holder

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// shortPath cannot shorten anything on macOS. If the state directory's path is too
// long for a socket, a call runs without a holder and says why.
func shortPath(dir *os.File, name string) string { return filepath.Join(dir.Name(), name) }

// peerOf returns a user of -1 if it cannot tell.
func peerOf(fd int) (uid, pid int) {
	peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return -1, 0
	}
	return int(peer.Uid), 0
}

// confinement is the same for every process: macOS has no public way to ask
// whether another one is sandboxed. The Seatbelt profile alone closes the socket.
func confinement(int) (string, error) { return "", nil }
