// Package launch runs a command under sandbox-exec. macOS has neither PID
// namespaces nor subreapers, so two helpers, both this same program, do their
// jobs:
//
//	sbx ─┬─ janitor         outside; removes the temp directory after the others are gone
//	     ├─ log stream      outside, in the janitor's process group; only with Options.Explain
//	     └─ sandbox-exec, which becomes the
//	        warden          inside; starts the command, reports on it, ends its leftovers
//	        └─ command
//
// If sbx is killed, its ends of their pipes close, and both helpers clean up.
// Everything but system_darwin.go also runs on Linux, where the tests stand in
// for sandbox-exec.
package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/run/warden"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
)

// The first argument of each helper.
const (
	wardenArg  = "__seatbelt-warden"
	janitorArg = "__seatbelt-janitor"
)

// RunHelper runs a helper and exits, if args name one. Host.Self must call it
// before it does anything else.
func RunHelper(args []string) {
	switch {
	case len(args) == 2 && args[1] == wardenArg:
		os.Exit(warden.Serve(inmates, checkConfined()))
	case len(args) == 3 && args[1] == janitorArg:
		os.Exit(runJanitor(args[2]))
	}
}

// Host says where things are, by absolute and resolved paths.
type Host struct {
	SandboxExec string
	Log         string
	Self        string
	// TempRoot is where private temp directories are made.
	TempRoot string
}

// box is one run.
type box struct {
	host    Host
	profile *profile.Profile
	options sandbox.Options
	group   *group // nil for a sandbox that is alone
	// files maps each of the command's descriptors to this process's.
	files     map[int]int
	run       sbpl.Run
	proxy     net.Listener
	proxyIPv6 net.Listener
	services  []sandbox.ServiceListener
	janitor   *janitor
	log       *logStream      // nil unless denials are observed
	process   *warden.Process // nil until Start
	close     func() []string
}

// Open prepares a sandbox for one command.
func (h Host) Open(p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	return h.openIn(nil, p, options)
}

func (h Host) openIn(g *group, p *profile.Profile, options sandbox.Options) (sandbox.Sandbox, error) {
	b := &box{host: h, group: g, profile: p, options: options}
	b.close = sync.OnceValue(b.release)
	if err := b.prepare(); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *box) prepare() (err error) {
	if b.files, err = b.options.Descriptors(); err != nil {
		return err
	}
	b.run.Tag = randomName()
	b.run.Inherited, b.run.Terminals = inheritedFiles(b.files)
	for _, file := range b.options.HiddenFiles {
		b.run.Tracked = append(b.run.Tracked, file.Path)
	}
	if err := b.makeTemp(); err != nil {
		return err
	}
	if err := b.listen(); err != nil {
		return err
	}
	if b.options.Explain && b.options.OnDenial != nil {
		b.log = startLogStream(b.host.Log, b.janitor.cmd.Process.Pid, b.run.Tag, sbpl.Rules(b.profile, b.run), b.options.OnDenial)
	}
	return nil
}

func randomName() string { return tempPrefix + strings.ToLower(rand.Text()[:12]) }

// makeTemp starts the janitor before the directory exists, so that there is no
// moment at which killing sbx would leave it behind.
func (b *box) makeTemp() (err error) {
	private := ""
	if b.options.SharedTemp == "" {
		private = filepath.Join(b.host.TempRoot, randomName())
	}
	if b.janitor, err = startJanitor(b.host.Self, private); err != nil {
		return err
	}
	if private == "" {
		b.run.TempDir, err = filepath.EvalSymlinks(b.options.SharedTemp)
	} else {
		b.run.TempDir, err = private, os.Mkdir(private, 0o700)
	}
	if err != nil {
		return fmt.Errorf("cannot set up the temp directory: %w", err)
	}
	return nil
}

// listen opens the run's ends of loopback. The command reaches the host's own
// services directly, so only those on other hosts need a listener.
func (b *box) listen() (err error) {
	if b.profile.Network.Unrestricted {
		return nil
	}
	services := &b.services
	if b.group != nil {
		services = &b.group.services
	}
	for _, service := range b.profile.Network.AllowPorts {
		if service.Host == "" || b.group.serves(service) {
			continue
		}
		port := strconv.Itoa(int(service.Port))
		listener, err := net.Listen("tcp4", "127.0.0.1:"+port)
		if err != nil {
			return fmt.Errorf("cannot offer %s (%s): %w\nmacOS shares loopback with the host, so port %s must be free there",
				net.JoinHostPort(service.Host, port), service.Origin, err, port)
		}
		*services = append(*services, sandbox.ServiceListener{Service: service, Listener: listener})
	}
	if b.proxy, b.proxyIPv6, err = listenForProxy(); err != nil {
		return fmt.Errorf("cannot listen for the proxy: %w", err)
	}
	b.run.ProxyPort = b.proxy.Addr().(*net.TCPAddr).AddrPort().Port()
	return nil
}

func (b *box) Description() sandbox.Description { return describe(b.profile) }

func (b *box) TempDir() string { return b.run.TempDir }

func (b *box) Proxy() net.Listener { return b.proxy }

func (b *box) ProxyIPv6() net.Listener { return b.proxyIPv6 }

func (b *box) Services() []sandbox.ServiceListener { return b.services }

func (b *box) Start(command sandbox.Command) (sandbox.Process, error) {
	if b.process != nil {
		return nil, errors.New("a sandbox runs only one command")
	}
	program, err := sbpl.Compile(b.profile, b.run)
	if err != nil {
		return nil, err
	}
	if b.process, err = b.startWarden(program); err != nil {
		return nil, err
	}
	if err := b.group.admit(b.process); err != nil {
		return nil, err
	}
	if b.log != nil {
		b.log.awaitStart(b.process)
	}
	if err := b.process.Start(command); err != nil {
		return nil, err
	}
	return b.process, nil
}

func (b *box) Close() []string { return b.close() }

// release goes from the inside out. Nothing may run while the log is drained or
// the temp directory removed, and the warden must be there to mark the log's end.
func (b *box) release() (notices []string) {
	if b.process != nil {
		b.process.End()
	}
	if b.log != nil {
		notices = b.log.finish(b.process)
	}
	if b.process != nil {
		b.group.forget(b.process)
		b.process.Dismiss()
	}
	for _, listener := range []net.Listener{b.proxy, b.proxyIPv6} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	for _, service := range b.services {
		_ = service.Listener.Close()
	}
	if b.janitor != nil {
		notices = append(notices, b.janitor.finish()...)
	}
	return notices
}
