package landlock

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// checkHost says why no command can be confined on a host, if that is so.
func checkHost(f host.Features) error {
	switch {
	case f.WSL1():
		return errors.New("WSL1 is not supported: it has no Linux kernel, and so no Landlock\n" +
			"convert the distribution with \"wsl --set-version NAME 2\"")
	case f.LandlockABI < plan.ABIRefer:
		missing := missingLandlock(f)
		return fmt.Errorf("cannot confine anything on this host: %s\n%s", missing.Cause, missing.Remedy)
	case !f.Namespaces() && !f.Listener():
		return fmt.Errorf("this host offers neither namespaces nor a seccomp listener, and sbx needs one of them\n"+
			"namespaces: %w; %s\nlistener: %w; %s",
			f.NoNamespaces, missingNamespaces(f).Remedy, f.NoListener, missingListener(f).Remedy)
	}
	return nil
}

func fileSystemType(path string) int64 {
	var fs unix.Statfs_t
	if unix.Statfs(path, &fs) != nil {
		return 0
	}
	return fs.Type
}

// volumeNotices explains a workspace on which Landlock's grants have no effect. Its
// files are then denied, which is safe, so the command may still run.
func volumeNotices(workspace string, fileSystem int64) []string {
	const fakeowner = 0x6a656a63
	switch fileSystem {
	case fakeowner:
		return []string{workspace + " is shared from the host by Docker Desktop, where Landlock denies even granted files; " +
			"keep the project in a named volume, or run sbx on the host"}
	case unix.V9FS_MAGIC:
		return []string{workspace + " is shared over 9p, where Landlock may deny even granted files; " +
			"if it does, keep the project on this machine's own disk"}
	}
	return nil
}

// checkVolumes refuses to write to a Windows drive. Landlock's rules do not
// hold reliably there, and Windows knows a file under other spellings, such as
// short names, that no rule lists.
func checkVolumes(f host.Features, p *profile.Profile, typeOf func(string) int64) error {
	if !f.WSL2() {
		return nil
	}
	for _, rule := range p.Files.All() {
		if rule.Class != access.Named || rule.Effect != access.AllowWrite && rule.Path != p.Workspace {
			continue
		}
		if kind := typeOf(rule.Path); kind == unix.V9FS_MAGIC || kind == unix.FUSE_SUPER_MAGIC {
			return fmt.Errorf("%s is on a Windows drive, where Landlock's rules do not hold reliably\n"+
				"move it to the Linux file system, for example under ~", rule.Path)
		}
	}
	return nil
}
