package namespaces

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	// watchInterval is for changes that no notification reports.
	watchInterval = 250 * time.Millisecond
	// promptRounds is how many changes in a row are acted on at once.
	promptRounds = 16
	// maxNotifying bounds the descriptors that notifications take.
	maxNotifying = 256
)

// Watch renews the paths' mounts for as long as this process lives. When a file
// is replaced from outside, as editors and git do on saving, the kernel detaches
// the mount on it; and a denied path that appears during the run never had one.
// If a path cannot be protected again, failed must end the sandbox.
func (v *View) Watch(watched []plan.Watch, failed func(error)) {
	v.watched, v.failed = watched, failed
	changed, notifying := make(chan os.Signal, 1), map[string]bool{}
	signal.Notify(changed, unix.SIGIO)
	look := func() {
		for _, w := range watched {
			notifyOnChange(notifying, access.Parent(w.Path))
		}
		_ = v.Renew() // which has called failed
	}
	look()
	go func() {
		for rounds := 0; ; rounds++ {
			select {
			case <-changed:
			case <-time.After(watchInterval):
				rounds = 0
			}
			began := time.Now()
			look()
			// A command that keeps changing a watched directory gets only a small share of the CPU spent on it.
			if rounds >= promptRounds {
				time.Sleep(min(20*time.Since(began), watchInterval))
			}
		}
	}()
}

// notifyOnChange asks for SIGIO when a name appears in a directory. Unlike
// inotify this has no limit per user, and closing it does not stall the exit.
func notifyOnChange(notifying map[string]bool, dir string) {
	const created, renamed, repeatedly = 0x4, 0x10, 0x80000000
	if notifying[dir] || len(notifying) >= maxNotifying {
		return
	}
	if fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		notifying[dir] = true
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_NOTIFY, created|renamed|repeatedly) // the interval still applies
	}
}

// Renew mounts over each watched path that exists and is no mount point.
func (v *View) Renew() error {
	v.renewing.Lock()
	defer v.renewing.Unlock()
	for _, w := range v.watched {
		err := v.renew(w)
		for attempt := 0; errors.Is(err, unix.ENOENT) && attempt < maxAttempts; attempt++ { // it was replaced once more
			err = v.renew(w)
		}
		// The path may now lead through a link to something that has no rule.
		if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ELOOP) {
			err = fmt.Errorf("%s changed outside the sandbox and could not be protected again: %w", w.Path, err)
			v.failed(err)
			return err
		}
	}
	return nil
}

func (v *View) renew(w plan.Watch) error {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, w.Path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &stat) != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return nil
	}
	return v.protect(w, stat.Mode&unix.S_IFMT == unix.S_IFDIR)
}

// protect mounts a mask on a path, or a read-only copy of it.
func (v *View) protect(w plan.Watch, isDir bool) (err error) {
	for _, dir := range w.Pins { // they may be new too
		if err := v.pin(dir); err != nil {
			return err
		}
	}
	var source int
	switch {
	case w.Hide && isDir:
		source, err = v.prop(maskDir)
	case w.Hide:
		source, err = v.fileMask(w.Path)
	default:
		if source, err = cloneTree(w.Path); err == nil {
			err = makeReadOnly(source, "")
		}
	}
	if err != nil {
		sys.Close(source)
		return err
	}
	return attach(source, w.Path)
}

// pin keeps a directory from being renamed, by making it a mount point. As in
// Build that must be out of the command's sight, so it happens in a second view
// of the directory, among the props.
func (v *View) pin(dir string) error {
	second, err := cloneTree(dir)
	if err != nil {
		return err
	}
	defer sys.Close(second)
	mask, err := v.prop(maskDir)
	if err != nil {
		return err
	}
	defer sys.Close(mask)
	if err := unix.MoveMount(second, "", v.props, skeletonRoot, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	return move(mask, second)
}
