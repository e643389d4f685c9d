package stage

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/enclosure"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// adoptFiles settles which descriptors the command gets.
func (s *stage) adoptFiles(kept []int, reopened map[int]enclosure.Reopened, rulesets ruleset.Pair) error {
	for i, number := range s.Command.KeepFDs {
		s.Files = append(s.Files, wire.File{Number: number, Source: kept[i], Original: kept[i]})
	}
	for i := range s.Files {
		file := &s.Files[i]
		err := rulesets.GrantInherited(file.Source)
		if replacement, ok := reopened[file.Number]; ok && err == nil {
			if err = replacement.Err; err == nil {
				file.Source, err = reopen(replacement.Handle, file.Original)
			}
		}
		if err != nil {
			return sys.Wrap("passing on descriptor "+strconv.Itoa(file.Number), err)
		}
	}
	return nil
}

// reopen opens handle, which must be the same file as original, in the same
// way and at the same offset.
func reopen(handle, original int) (int, error) {
	defer sys.Close(handle)
	var want, got unix.Stat_t
	if unix.Fstat(original, &want) != nil || unix.Fstat(handle, &got) != nil || want.Dev != got.Dev || want.Ino != got.Ino {
		return -1, unix.ESTALE
	}
	flags, err := unix.FcntlInt(uintptr(original), unix.F_GETFL, 0)
	if err != nil {
		return -1, err
	}
	const kept = unix.O_ACCMODE | unix.O_APPEND | unix.O_NONBLOCK
	fd, err := unix.Open(sys.FDPath(handle), flags&kept|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err == nil {
		copyOffset(original, fd)
	}
	return fd, err
}

func copyOffset(from, to int) {
	if offset, err := unix.Seek(from, 0, unix.SEEK_CUR); err == nil {
		_, _ = unix.Seek(to, offset, unix.SEEK_SET) // both are the same file
	}
}

// releaseFiles leaves each original where the command stopped reading, for the
// next command of a script, and lets go of the caller's pipes.
func (s *stage) releaseFiles() {
	for _, file := range s.Files {
		if file.Source != file.Original {
			copyOffset(file.Source, file.Original)
		}
	}
	for _, file := range s.Files {
		sys.Close(file.Original)
	}
	sys.Close(1, 2)
}

// closeOnExec marks every descriptor above 2, since the stage inherited
// whatever sbx did.
func closeOnExec() error {
	if unix.CloseRange(3, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC) == nil {
		return nil
	}
	// Older container filters refuse close_range.
	names, err := sys.Names(unix.AT_FDCWD, "/proc/self/fd")
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	return sys.Wrap("closing stray descriptors", err)
}
