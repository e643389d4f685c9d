// Package holder is the way to a holder: the unconfined process that runs an agent
// session's calls and outlives each of them. Whoever can give it a call can run
// anything, so three things keep sandboxes away from it:
//
//  1. Its socket is in sbx's state directory, which no sandbox can reach.
//  2. It takes a call only from a process that is confined no more than itself.
//  3. It passes neither its socket nor a connection to any process that it starts.
//
// What is said on a connection is in package session.
package holder

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// Address is the path of a holder's socket.
type Address string

func directory(state string) string { return filepath.Join(state, "holders") }

// AddressOf returns where the holder for the given names is. A process in other
// namespaces, or under another sandbox, gets a holder of its own, since its
// commands would otherwise run outside those.
func AddressOf(state string, names ...string) (Address, error) {
	here, err := ownConfinement()
	if err != nil {
		return "", err
	}
	return Address(filepath.Join(directory(state), safefile.RecordName(append(names, here)...)[:16])), nil
}

// All lists the holders, some of which may have been killed.
func All(state string) (all []Address) {
	for _, name := range safefile.Names(directory(state)) {
		all = append(all, Address(filepath.Join(directory(state), name)))
	}
	return all
}

// Name is unique among the user's holders.
func (a Address) Name() string { return filepath.Base(string(a)) }

// ErrAbsent says that no holder listens at an address.
var ErrAbsent = errors.New("the session has no holder")

// Dial connects to a holder. It removes the socket of one that was killed.
func (a Address) Dial() (*Conn, error) { return a.connect(nil) }

// DialOrStart is like Dial, but starts a holder where there is none: this program
// with the given arguments and then the address. That must call Inherit.
func (a Address) DialOrStart(args ...string) (*Conn, error) {
	if err := os.MkdirAll(filepath.Dir(string(a)), 0o700); err != nil {
		return nil, err
	}
	return a.connect(append(args, string(a)))
}

func (a Address) connect(start []string) (conn *Conn, err error) {
	err = a.inDirectory(func(socket *net.UnixAddr, lock func() error) error {
		conn, err = dial(socket)
		if !errors.Is(err, ErrAbsent) {
			return err
		}
		// Only under the lock is a socket that refuses certain to be a dead one.
		if err := lock(); err != nil {
			return err
		}
		if conn, err = dial(socket); !errors.Is(err, ErrAbsent) {
			return err
		}
		if _ = os.Remove(string(a)); start == nil { // if that failed, so does listening
			return ErrAbsent
		}
		if err := startHolder(socket, start); err != nil {
			return err
		}
		conn, err = dial(socket)
		return err
	})
	return conn, err
}

func dial(socket *net.UnixAddr) (*Conn, error) {
	conn, err := net.DialUnix("unix", nil, socket)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, ErrAbsent
	} else if err != nil {
		return nil, err
	}
	return &Conn{socket: conn}, nil
}

// lockPatience bounds the wait for an sbx that was stopped while it held the lock.
const lockPatience = 10 * time.Second

// inDirectory opens the directory of sockets, which must be this user's alone.
func (a Address) inDirectory(use func(socket *net.UnixAddr, lock func() error) error) error {
	dir, err := os.OpenFile(filepath.Dir(string(a)), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &stat); err != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&0o077 != 0 {
		return fmt.Errorf("%s is not a private directory of this user; remove it", dir.Name())
	}
	return use(&net.UnixAddr{Net: "unix", Name: shortPath(dir, a.Name())}, func() error {
		for deadline := time.Now().Add(lockPatience); ; time.Sleep(2 * time.Millisecond) {
			if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != unix.EWOULDBLOCK || time.Now().After(deadline) {
				return os.NewSyscallError("flock", err)
			}
		}
	})
}

// A holder finds its listening socket at listenerFD. It is started twice: an agent
// ends a call by killing all that descends from it, which the second no longer does.
const (
	listenerFD     = 3
	detachVariable = "SBX_HOLDER_DETACHES"
)

// startHolder listens before the holder runs, so there is no readiness to wait for.
func startHolder(socket *net.UnixAddr, args []string) error {
	listener, err := net.ListenUnix("unix", socket)
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	first, err := startSelf(args, append(os.Environ(), detachVariable+"=1"), file)
	if err != nil {
		return err
	}
	if state, err := first.Wait(); err != nil || !state.Success() {
		return errors.Join(errors.New("the session's holder did not start"), err)
	}
	return nil
}

func startSelf(args, env []string, listener *os.File) (*os.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	return os.StartProcess(self, append([]string{self}, args...), &os.ProcAttr{
		Dir: "/", Env: env, Files: []*os.File{null, null, null, listenerFD: listener}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
}

// Listener is a holder's end of its socket.
type Listener struct {
	socket  *net.UnixListener
	address Address
	node    os.FileInfo
}

// Inherit takes over the socket that DialOrStart made. In the first of the two
// processes it starts the second and exits.
func Inherit(address Address) (*Listener, error) {
	// The caller's other descriptors would stay open for as long as the session lasts.
	for _, name := range safefile.Names("/dev/fd") {
		if fd, _ := strconv.Atoi(name); fd >= listenerFD {
			syscall.CloseOnExec(fd)
		}
	}
	file := os.NewFile(listenerFD, "listener")
	defer file.Close()
	if os.Getenv(detachVariable) != "" {
		_, err := startSelf(os.Args[1:], withoutVariable(os.Environ(), detachVariable), file)
		if err != nil {
			return nil, err
		}
		os.Exit(0)
	}
	if _, err := ownConfinement(); err != nil {
		return nil, err
	}
	listener, _ := net.FileListener(file)
	socket, ok := listener.(*net.UnixListener)
	if !ok {
		return nil, errors.New("a session's holder is for sbx alone to start")
	}
	node, err := os.Lstat(string(address))
	return &Listener{socket, address, node}, err
}

func withoutVariable(environ []string, name string) (kept []string) {
	for _, entry := range environ {
		if !strings.HasPrefix(entry, name+"=") {
			kept = append(kept, entry)
		}
	}
	return kept
}

// Accept returns the next connection, or net.ErrClosed after Close.
func (l *Listener) Accept() (*Conn, error) {
	socket, err := l.socket.AcceptUnix()
	return &Conn{socket: socket}, err
}

// Reachable reports whether the address still leads here.
func (l *Listener) Reachable() bool {
	now, err := os.Lstat(string(l.address))
	return err == nil && os.SameFile(now, l.node)
}

// Close removes the socket while it still listens, so that it cannot be a successor's.
func (l *Listener) Close() {
	if l.Reachable() {
		_ = os.Remove(string(l.address)) // or the next caller does
	}
	_ = l.socket.Close()
}
