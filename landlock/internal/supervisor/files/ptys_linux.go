package files

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

var (
	ttyDevice  = unix.Mkdev(5, 0)
	ptmxDevice = unix.Mkdev(5, 2)
)

// openDevice opens a device where there are no namespaces. The command's terminals
// are then in the host's /dev/pts, beside the user's, which it must not open.
func (r Request) openDevice(f *resolve.File, o *opening) error {
	device := f.Stat.Rdev
	switch {
	case device == ptmxDevice:
		master, err := r.reopen(f.FD, unix.S_IFCHR, o)
		if err == nil {
			err = r.ptys.remember(master)
		}
		if err == nil {
			err = r.call.Install(master, o.has(unix.O_CLOEXEC))
		}
		return err
	case device == ttyDevice && !o.mayContinue:
		// Opened here, /dev/tty would be the supervisor's terminal.
		caller, _ := sys.ReadProcess(r.call.TID())
		if self, _ := sys.ReadProcess(unix.Getpid()); caller.Terminal == self.Terminal {
			return r.openByPolicy(f, o)
		}
		device = uint64(caller.Terminal)
	case !r.ptys.owns(f):
		return r.openByPolicy(f, o)
	}
	handle, err := r.call.Hold(r.ptys.handle(device))
	if err != nil {
		return err
	}
	return r.handOver(handle, unix.S_IFCHR, o)
}

// ptys are the terminals that the command made.
type ptys struct {
	budget *trap.Budget

	mu sync.Mutex
	// handles maps a device number to an O_PATH descriptor of its node. When a
	// number is reused the node is a new one, and the old handle opens nothing.
	handles map[uint64]int
}

func (p *ptys) remember(master int) error {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	handle, err := p.budget.Keep(func() (int, error) { return sys.Handle("/dev/pts/" + strconv.Itoa(int(number))) })
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		p.budget.Close(handle)
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if stale, ok := p.handles[stat.Rdev]; ok {
		p.budget.Close(stale)
	}
	p.handles[stat.Rdev] = handle
	return nil
}

// liveLocked returns the ID of the command's pty with that device number, if it still exists.
func (p *ptys) liveLocked(device uint64) (resolve.ID, bool) {
	var stat unix.Stat_t
	handle, ok := p.handles[device]
	ok = ok && unix.Fstat(handle, &stat) == nil && stat.Nlink > 0
	return resolve.IDOf(&stat), ok
}

// handle returns a new descriptor for the command's pty with that device number.
func (p *ptys) handle(device uint64) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.liveLocked(device); !ok {
		return -1, unix.ENXIO
	}
	return unix.FcntlInt(uintptr(p.handles[device]), unix.F_DUPFD_CLOEXEC, 0)
}

func (p *ptys) owns(f *resolve.File) bool {
	if f.Type() != unix.S_IFCHR {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	id, ok := p.liveLocked(f.Stat.Rdev)
	return ok && id == resolve.IDOf(&f.Stat)
}

func (p *ptys) tidy() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for device, handle := range p.handles {
		if _, ok := p.liveLocked(device); !ok {
			p.budget.Close(handle)
			delete(p.handles, device)
		}
	}
}
