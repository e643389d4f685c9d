package supervisor

import (
	"golang.org/x/sys/unix"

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

// observeExec reports a program that cannot run because it is unreadable.
func (c *call) observeExec(dirfd int, address uint64, flags int) outcome {
	file, err := c.objectAt(dirfd, address, flags)
	var stat unix.Stat_t
	if err != nil || unix.Fstat(file.fd, &stat) != nil {
		c.reportMissing(access.Read, file.path, plainly)
	} else if verdict := c.decideFile(access.Read, file.path, &stat); !verdict.Allowed {
		c.reportFile(access.Read, file.path, verdict, plainly)
	}
	return pass
}
