package calls

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// amd64 keeps the calls that the *at family replaced, and two more ABIs.
func init() {
	uid, gid := uintptr(os.Getuid()), uintptr(os.Getgid())
	onPath := func(number uintptr, args ...uintptr) func(string) error {
		return func(path string) error { return raw(number, append([]uintptr{str(path)}, args...)...) }
	}
	fromSpare := func(number uintptr) func(string) error {
		return func(path string) error {
			return withSpare(func(name string) error { return raw(number, str(name), str(path)) })
		}
	}
	Read.calls.and(table{
		"open":   onPath(unix.SYS_OPEN, unix.O_RDONLY),
		"access": onPath(unix.SYS_ACCESS, unix.R_OK),
	})
	Write.calls.and(table{
		"open":   onPath(unix.SYS_OPEN, unix.O_WRONLY),
		"creat":  onPath(unix.SYS_CREAT, 0o644),
		"unlink": onPath(unix.SYS_UNLINK),
		"rename": fromSpare(unix.SYS_RENAME),
	})
	Create.calls.and(table{
		"open":    onPath(unix.SYS_OPEN, unix.O_WRONLY|unix.O_CREAT, 0o644),
		"creat":   onPath(unix.SYS_CREAT, 0o644),
		"mkdir":   onPath(unix.SYS_MKDIR, 0o755),
		"mknod":   onPath(unix.SYS_MKNOD, unix.S_IFIFO|0o644),
		"link":    fromSpare(unix.SYS_LINK),
		"symlink": fromSpare(unix.SYS_SYMLINK),
		"rename":  fromSpare(unix.SYS_RENAME),
	})
	Metadata.calls.and(table{
		"chmod":     onPath(unix.SYS_CHMOD, newMode),
		"chown":     onPath(unix.SYS_CHOWN, uid, gid),
		"lchown":    onPath(unix.SYS_LCHOWN, uid, gid),
		"utime":     onPath(unix.SYS_UTIME),
		"utimes":    onPath(unix.SYS_UTIMES),
		"futimesat": func(path string) error { return raw(unix.SYS_FUTIMESAT, cwd, str(path)) },
	})
	harness.Register(ForeignGetpid, foreignGetpid)
}

func foreignGetpid(args []string) int {
	const x32Bit = 0x40000000
	var pid int32
	if args[0] == "x32" {
		result, _, _ := unix.RawSyscall(x32Bit|unix.SYS_GETPID, 0, 0, 0)
		pid = int32(result)
	} else {
		code, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANON)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 2
		}
		copy(code, []byte{0xb8, 20, 0, 0, 0, 0xcd, 0x80, 0xc3}) // mov $20, %eax; int $0x80; ret
		// A func value points to a word that holds the address of its code.
		entry := &code[0]
		closure := &entry
		pid = (*(*func() int32)(unsafe.Pointer(&closure)))()
	}
	if int(pid) != os.Getpid() {
		return 1
	}
	return 0
}
