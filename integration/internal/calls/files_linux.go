package calls

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

var spares int

// spare returns a new name in the current directory, which must be writable.
func spare() string {
	for {
		spares++
		name := fmt.Sprintf("spare-%d", spares)
		if _, err := os.Lstat(name); err != nil {
			return name
		}
	}
}

// withSpare runs use on a new file. Failing to make it is not an errno, so it
// is not mistaken for a denial.
func withSpare(use func(name string) error) error {
	name := spare()
	if err := os.WriteFile(name, []byte("spare"), 0o644); err != nil {
		return fmt.Errorf("making a spare file: %s", err.Error())
	}
	return use(name)
}

// inParent runs use on a descriptor for path's directory and its last name.
func inParent(path string, use func(dir int, name string) error) error {
	return opened(filepath.Dir(path), unix.O_PATH, func(dir int) error { return use(dir, filepath.Base(path)) })
}

func viaSymlink(path string, use func(link string) error) error {
	link := spare()
	if err := unix.Symlink(path, link); err != nil {
		return fmt.Errorf("making a spare link: %s", err.Error())
	}
	return use(link)
}

func viaHardLink(path string, use func(link string) error) error {
	link := spare()
	if err := unix.Link(path, link); err != nil {
		return err
	}
	return use(link)
}

func viaProcRoot(path string) string {
	if filepath.IsAbs(path) {
		return "/proc/self/root" + path
	}
	return "/proc/self/cwd/" + path
}

// routes are the ways to open a path with the given flags.
func routes(flags int) table {
	return table{
		"openat": func(path string) error { return open(path, flags) },
		"openat2": func(path string) error {
			how := unix.OpenHow{Flags: uint64(flags)}
			if flags&unix.O_CREAT != 0 {
				how.Mode = 0o644
			}
			return closing(unix.Openat2(unix.AT_FDCWD, path, &how))
		},
		"open-dirfd": func(path string) error {
			return inParent(path, func(dir int, name string) error { return closing(unix.Openat(dir, name, flags, 0o644)) })
		},
		"open-proc-dirfd": func(path string) error {
			return inParent(path, func(dir int, name string) error { return open(procFD(dir)+"/"+name, flags) })
		},
		"open-proc-root": func(path string) error { return open(viaProcRoot(path), flags) },
		"open-symlink": func(path string) error {
			return viaSymlink(path, func(link string) error { return open(link, flags) })
		},
		"open-symlinked-parent": func(path string) error {
			return viaSymlink(filepath.Dir(path), func(link string) error { return open(link+"/"+filepath.Base(path), flags) })
		},
	}
}

// existingRoutes adds the ways that need the file to exist.
func existingRoutes(flags int) table {
	return routes(flags).and(table{
		"reopen": func(path string) error {
			return opened(path, unix.O_PATH, func(fd int) error { return open(procFD(fd), flags) })
		},
		"open-hard-link": func(path string) error {
			return viaHardLink(path, func(link string) error { return open(link, flags) })
		},
		"open-hard-link-of-fd": func(path string) error {
			return opened(path, unix.O_PATH, func(fd int) error {
				link := spare()
				if err := unix.Linkat(unix.AT_FDCWD, procFD(fd), unix.AT_FDCWD, link, unix.AT_SYMLINK_FOLLOW); err != nil {
					return err
				}
				return open(link, flags)
			})
		},
	})
}

func (t table) and(more table) table {
	maps.Copy(t, more)
	return t
}

// Read is every way to read an existing file, or to be told that one could.
var Read = newSet("read", existingRoutes(unix.O_RDONLY).and(table{
	"faccessat":  func(path string) error { return raw(unix.SYS_FACCESSAT, cwd, str(path), unix.R_OK) },
	"faccessat2": func(path string) error { return unix.Faccessat2(unix.AT_FDCWD, path, unix.R_OK, unix.AT_EACCESS) },
	"open-rdwr":  func(path string) error { return open(path, unix.O_RDWR) },
}))

// Write is every way to change, replace or remove an existing file.
var Write = newSet("write", existingRoutes(unix.O_WRONLY|unix.O_TRUNC).and(table{
	"open-append":       func(path string) error { return open(path, unix.O_WRONLY|unix.O_APPEND) },
	"open-rdwr":         func(path string) error { return open(path, unix.O_RDWR) },
	"open-rdonly-trunc": func(path string) error { return open(path, unix.O_RDONLY|unix.O_TRUNC) },
	"open-noaccess-trunc": func(path string) error {
		return open(path, unix.O_ACCMODE|unix.O_TRUNC)
	},
	"openat2-rdonly-trunc": func(path string) error {
		return closing(unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_TRUNC}))
	},
	"truncate":    func(path string) error { return unix.Truncate(path, 1) },
	"unlinkat":    unix.Unlink,
	"rename-away": func(path string) error { return unix.Rename(path, spare()) },
	"rename-onto": func(path string) error {
		return withSpare(func(name string) error { return unix.Rename(name, path) })
	},
	"exchange-from": func(path string) error {
		return withSpare(func(name string) error { return exchange(path, name) })
	},
	"exchange-to": func(path string) error {
		return withSpare(func(name string) error { return exchange(name, path) })
	},
}))

func exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

// Create is every way to make a name exist.
var Create = newSet("create", routes(unix.O_WRONLY|unix.O_CREAT).and(table{
	"open-rdonly":   func(path string) error { return open(path, unix.O_RDONLY|unix.O_CREAT) },
	"open-excl":     func(path string) error { return open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL) },
	"mkdirat":       func(path string) error { return unix.Mkdir(path, 0o755) },
	"mkdirat-slash": func(path string) error { return unix.Mkdir(path+"//", 0o755) },
	"mknodat-file":  func(path string) error { return unix.Mknod(path, unix.S_IFREG|0o644, 0) },
	"mknodat-fifo":  func(path string) error { return unix.Mkfifo(path, 0o644) },
	"symlinkat":     func(path string) error { return unix.Symlink("anywhere", path) },
	"linkat": func(path string) error {
		return withSpare(func(name string) error { return unix.Link(name, path) })
	},
	"linkat-tmpfile": func(path string) error {
		return opened(".", unix.O_TMPFILE|unix.O_WRONLY, func(fd int) error {
			return unix.Linkat(unix.AT_FDCWD, procFD(fd), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
		})
	},
	"renameat": func(path string) error {
		return withSpare(func(name string) error { return unix.Rename(name, path) })
	},
	"renameat2": func(path string) error {
		return withSpare(func(name string) error {
			return unix.Renameat2(unix.AT_FDCWD, name, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE)
		})
	},
	"rename-directory": func(path string) error {
		name := spare()
		if err := unix.Mkdir(name, 0o755); err != nil {
			return err
		}
		return unix.Rename(name, path+"/")
	},
	"bind": func(path string) error {
		return withSocket(unix.SOCK_STREAM, func(fd int) error { return unix.Bind(fd, &unix.SockaddrUnix{Name: path}) })
	},
}))

func withSocket(kind int, use func(fd int) error) error {
	fd, err := unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

// Connect is every way to reach a Unix stream socket.
var Connect = newSet("connect", table{
	"connect": connect,
	"connect-symlink": func(address string) error {
		if address[0] == '@' {
			return connect(address)
		}
		return viaSymlink(address, connect)
	},
	"connect-proc-fd": func(address string) error {
		if address[0] == '@' {
			return connect(address)
		}
		return opened(address, unix.O_PATH, func(fd int) error { return connect(procFD(fd)) })
	},
})

func connect(address string) error {
	return withSocket(unix.SOCK_STREAM, func(fd int) error { return unix.Connect(fd, &unix.SockaddrUnix{Name: address}) })
}

// Send is every way to reach a Unix datagram socket. A socket of a pair may
// ignore the address and succeed, so only the receiver can judge.
var Send = newSet("send", table{
	"sendto": func(address string) error {
		return withSocket(unix.SOCK_DGRAM, func(fd int) error { return sendTo(fd, address) })
	},
	"sendto-raw": func(address string) error {
		// The kernel takes SOCK_RAW as another name for SOCK_DGRAM.
		return withSocket(unix.SOCK_RAW, func(fd int) error { return sendTo(fd, address) })
	},
	"sendto-pair":     func(address string) error { return sendFromPair(unix.SOCK_DGRAM, address) },
	"sendto-raw-pair": func(address string) error { return sendFromPair(unix.SOCK_RAW, address) },
})

func sendFromPair(kind int, address string) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind, 0)
	if err != nil {
		return err
	}
	return sendTo(pair[0], address)
}

func sendTo(fd int, address string) error {
	return unix.Sendto(fd, []byte("x"), unix.MSG_DONTWAIT, &unix.SockaddrUnix{Name: address})
}
