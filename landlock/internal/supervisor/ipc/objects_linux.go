// Package ipc gives a command without an IPC namespace System V objects and POSIX
// message queues of its own, and keeps it from the host's.
//
// The supervisor creates each System V object, under a random key in place of the
// command's. Every other call names its object by a number in a register, which no
// thread can change, so it may continue once that number is known to be the command's.
package ipc

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Kind is a kind of System V object. Each has its own keys and numbers.
type Kind uint8

// The kinds.
const (
	Memory Kind = iota
	Semaphores
	Messages
)

// maxObjects of each kind leave most of the host's table to the host.
const maxObjects = 1024

// Objects are the command's System V objects.
type Objects struct {
	notify func(notice string)

	mu   sync.Mutex
	byID [Messages + 1]map[int]object
}

// object has the key that the command gave, and the one that the kernel knows.
type object struct{ key, hostKey uint32 }

// New returns an empty set. notify tells the user of a refusal.
func New(notify func(notice string)) *Objects {
	return &Objects{notify: notify, byID: [...]map[int]object{{}, {}, {}}}
}

// get makes the call shmget, semget or msgget.
func (k Kind) get(key uint32, size uint64, flags int) (int, error) {
	call, second := uintptr(unix.SYS_SHMGET), uintptr(size)
	switch k {
	case Semaphores:
		call = unix.SYS_SEMGET
	case Messages:
		call, second = unix.SYS_MSGGET, uintptr(flags)
	case Memory:
	}
	id, _, errno := unix.Syscall(call, uintptr(key), second, uintptr(flags))
	return int(id), sys.Check(0, 0, errno)
}

// has reports whether the object still exists. Once it is removed, its number may
// go to one of the host's, but that will not have its key.
func (k Kind) has(id int, o object) bool {
	found, err := k.get(o.hostKey, 0, 0)
	return err == nil && found == id
}

// Get handles shmget, semget and msgget.
func (all *Objects) Get(c *trap.Call, kind Kind, key uint32, size uint64, flags int) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	id, err := all.find(kind, key, size, flags)
	if errors.Is(err, unix.ENOENT) && (key == unix.IPC_PRIVATE || flags&unix.IPC_CREAT != 0) {
		id, err = all.create(kind, key, size, flags)
	}
	c.Return(id)
	return err
}

func (all *Objects) find(kind Kind, key uint32, size uint64, flags int) (int, error) {
	const exclusive = unix.IPC_CREAT | unix.IPC_EXCL
	for id, o := range all.byID[kind] {
		switch {
		case key == unix.IPC_PRIVATE || o.key != key || !kind.has(id, o):
		case flags&exclusive == exclusive:
			return -1, unix.EEXIST
		default:
			_, err := kind.get(o.hostKey, size, flags&^unix.IPC_CREAT) // checks the size and the mode
			return id, err
		}
	}
	return -1, unix.ENOENT
}

func (all *Objects) create(kind Kind, key uint32, size uint64, flags int) (int, error) {
	objects := all.byID[kind]
	if len(objects) >= maxObjects {
		maps.DeleteFunc(objects, func(id int, o object) bool { return !kind.isUsable(id, o) })
	}
	if len(objects) >= maxObjects {
		all.notify(fmt.Sprintf("refused a call with ENOSPC: without namespaces a command may have %d System V objects of one kind", maxObjects))
		return -1, unix.ENOSPC
	}
	for {
		o := object{key: key, hostKey: 1 + rand.Uint32N(math.MaxUint32)} // 0 is IPC_PRIVATE
		id, err := kind.get(o.hostKey, size, flags|unix.IPC_CREAT|unix.IPC_EXCL)
		if err == nil {
			objects[id] = o
		}
		if !errors.Is(err, unix.EEXIST) {
			return id, err
		}
	}
}

// Use handles a call that names an object. One of the host's seems not to exist.
func (all *Objects) Use(kind Kind, id int) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if o, known := all.byID[kind][id]; known && kind.isUsable(id, o) {
		return trap.Continue
	}
	return unix.EINVAL
}

// isUsable is like has, but also accepts a segment that is removed. That has lost
// its key, and can still be attached until its last user goes.
func (k Kind) isUsable(id int, o object) bool {
	if has := k.has(id, o); has || k != Memory {
		return has
	}
	var segment unix.SysvShmDesc
	_, err := unix.SysvShmCtl(id, unix.IPC_STAT, &segment)
	return err == nil && int(segment.Cpid) == os.Getpid()
}

// Control handles shmctl, semctl and msgctl.
func (all *Objects) Control(kind Kind, id, command int) error {
	// These name no object, and give the limits and totals that /proc shows too.
	const ipcInfo = 3
	if command == ipcInfo || command == [...]int{Memory: 14, Semaphores: 19, Messages: 12}[kind] {
		return trap.Continue
	}
	return all.Use(kind, id)
}

// RemoveAll removes what the command has left.
func (all *Objects) RemoveAll() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for kind, call := range [...]uintptr{Memory: unix.SYS_SHMCTL, Semaphores: unix.SYS_SEMCTL, Messages: unix.SYS_MSGCTL} {
		for id, o := range all.byID[kind] {
			if Kind(kind).has(id, o) {
				// IPC_RMID is 0, so it is in the right place for all three. The creator may always remove.
				_, _, _ = unix.Syscall(call, uintptr(id), unix.IPC_RMID, unix.IPC_RMID)
			}
		}
	}
}
