package supervisor

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

// access makes access() agree with open(). Its answer is advisory, so passing is safe.
func (c *call) access(dirfd int, address uint64, mode, flags int) outcome {
	file, err := c.objectAt(dirfd, address, flags)
	var stat unix.Stat_t
	if err != nil || unix.Fstat(file.fd, &stat) != nil {
		if c.Explain {
			c.reportMissing(access.Read, file.path, incidentally)
		}
		return pass
	}
	if _, inProcess := procOwner(file.path); inProcess || stat.Mode&unix.S_IFMT == unix.S_IFLNK || c.ptys.owns(&stat) {
		return pass
	}
	if verdict := c.decideFile(access.Read, file.path, &stat); !verdict.Allowed {
		switch {
		case !c.isPassable(file.path):
			if c.Explain {
				c.reportFile(access.Read, file.path, verdict, incidentally)
			}
			return fail(unix.ENOENT)
		case mode&unix.R_OK != 0 && !c.Enclosed:
			return fail(unix.EACCES)
		}
	}
	if mode&unix.W_OK == 0 {
		return pass
	}
	verdict := c.decideFile(access.Write, file.path, &stat)
	if verdict.Allowed {
		return pass
	}
	if c.Explain {
		c.reportFile(access.Write, file.path, verdict, incidentally)
	}
	return fail(unix.EACCES)
}

// exec reports a program that cannot run because it is unreadable. It also
// makes sure that no program starts while a mask is missing, or while the
// supervisor may still have it open for writing.
func (c *call) exec(dirfd int, address uint64, flags int) outcome {
	c.handingOver.Lock()
	c.handingOver.Unlock() //nolint:staticcheck // waiting is the point
	if slices.ContainsFunc(c.Masked, lacksMount) {
		c.parent.Ask(&wire.Question{Topic: wire.Renew})
	}
	if !c.Explain {
		return pass
	}
	file, err := c.objectAt(dirfd, address, flags)
	var stat unix.Stat_t
	if err != nil || unix.Fstat(file.fd, &stat) != nil {
		c.reportMissing(access.Read, file.path, plainly)
	} else if verdict := c.decideFile(access.Read, file.path, &stat); !verdict.Allowed {
		c.reportFile(access.Read, file.path, verdict, plainly)
	}
	return pass
}

func lacksMount(path string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0
}

// observeLookup reports a stat or chdir that fails because a mount hides the
// path. Builds make very many, so those that plainly stay in view are not resolved.
func (c *call) observeLookup(dirfd int, address uint64) outcome {
	n, err := c.name(dirfd, address)
	if err != nil {
		return pass
	}
	if !strings.Contains(n.text, "..") && (!path.IsAbs(n.text) || c.files.index().rules.Decide(access.Read, path.Clean(n.text)).Allowed) {
		return pass
	}
	if file, err := c.object(n, true); err != nil {
		c.reportMissing(access.Read, file.path, incidentally)
	}
	return pass
}
