package supervisor

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// ptys are the terminals that the command made in the host's /dev/pts, where
// the user's other terminals live too.
type ptys struct {
	mu sync.Mutex
	// handles maps a device number to an O_PATH descriptor of its node. When a
	// number is reused the node is a new one, and the old handle opens nothing.
	handles map[uint64]int
}

var (
	ttyDevice  = unix.Mkdev(5, 0)
	ptmxDevice = unix.Mkdev(5, 2)
)

func (p *ptys) remember(master int) error {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	handle, err := sys.Handle("/dev/pts/" + strconv.Itoa(int(number)))
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		sys.Close(handle)
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.handles == nil {
		p.handles = map[uint64]int{}
	}
	if stale, ok := p.handles[stat.Rdev]; ok {
		sys.Close(stale)
	}
	p.handles[stat.Rdev] = handle
	return nil
}

// handle returns a new descriptor for the command's own pty with that device number.
func (p *ptys) handle(device uint64) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	handle, ok := p.handles[device]
	if stat := new(unix.Stat_t); !ok || unix.Fstat(handle, stat) != nil || stat.Nlink == 0 {
		return -1, unix.ENXIO
	}
	return unix.FcntlInt(uintptr(handle), unix.F_DUPFD_CLOEXEC, 0)
}

func (p *ptys) owns(stat *unix.Stat_t) bool {
	if stat.Mode&unix.S_IFMT != unix.S_IFCHR {
		return false
	}
	handle, err := p.handle(stat.Rdev)
	defer sys.Close(handle)
	own := new(unix.Stat_t)
	return err == nil && unix.Fstat(handle, own) == nil && idOf(own) == idOf(stat)
}

// openTerminal answers opens of the devices whose meaning depends on who opens them.
func (c *call) openTerminal(file object, stat *unix.Stat_t, o *opening) (answer outcome, done bool) {
	device := stat.Rdev
	switch {
	case device == ptmxDevice:
		master, err := c.openHandle(file.fd, unix.S_IFCHR, o)
		if err == nil {
			err = c.ptys.remember(master)
		}
		if err != nil {
			return result(err), true
		}
		return c.returnFD(master, o.flags&unix.O_CLOEXEC != 0), true
	case device == ttyDevice && !o.mayPass:
		caller, _ := sys.ReadProcess(int(c.tid))
		if self, _ := sys.ReadProcess(unix.Getpid()); caller.Terminal == self.Terminal {
			return outcome{}, false
		}
		device = uint64(caller.Terminal)
	case !c.ptys.owns(stat):
		return outcome{}, false
	}
	handle, err := c.hold(c.ptys.handle(device))
	if err != nil {
		return result(err), true
	}
	return c.reopen(handle, unix.S_IFCHR, o), true
}
