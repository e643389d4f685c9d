package supervisor

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyTheCreatedFileIsFresh(t *testing.T) {
	open := func(path string, flags int) int {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Close(fd) })
		return fd
	}
	dir := t.TempDir()
	created, other := open(filepath.Join(dir, "created"), unix.O_CREAT|unix.O_WRONLY), open(filepath.Join(dir, "other"), unix.O_CREAT)
	// This process is its own caller.
	c := &call{Supervisor: &Supervisor{ownFDs: open("/proc/self/fd", unix.O_PATH)}}
	c.tid = uint32(os.Getpid())
	defer c.last.forget()
	defer c.fresh.drop()
	want := func(fresh bool, s subject, what string) {
		t.Helper()
		if c.isFresh(s) != fresh {
			t.Errorf("%s: want fresh to be %t", what, fresh)
		}
		c.fresh.expire()
	}
	create := func() {
		c.keepFresh(created, created)
		c.fresh.expire()
	}

	create()
	want(true, descriptor(created), "the first change")
	want(true, descriptor(created), "the second change")
	c.fresh.expire()
	want(false, descriptor(created), "after a call of another kind")
	create()
	want(false, descriptor(other), "another descriptor")
	create()
	want(false, subject{dirfd: created}, "a name below the descriptor")
	create()
	if err := unix.Dup3(other, created, unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	want(false, descriptor(created), "another file under the same number")
}
