package randomfs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const attribute = "user.random"

// chosenTimes bounds the times that a sequence sets. Later ones come from the clock.
const chosenTimes = 1_000_000

// describe leaves out what differs between two equal trees.
func describe(stat *unix.Stat_t) string {
	text := fmt.Sprintf("mode=%o owner=%d:%d links=%d", stat.Mode, stat.Uid, stat.Gid, stat.Nlink)
	if stat.Mode&unix.S_IFMT == unix.S_IFREG {
		text += fmt.Sprintf(" size=%d", stat.Size)
	}
	if stat.Mtim.Sec < chosenTimes {
		text += fmt.Sprintf(" mtime=%v", stat.Mtim)
	}
	return text
}

// Tree describes what a sequence left in base, a line for each name.
func Tree(base string) (lines []string) {
	_ = filepath.WalkDir(base, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err != nil || unix.Lstat(path, &stat) != nil {
			return nil
		}
		var content []byte
		if stat.Mode&unix.S_IFMT == unix.S_IFREG {
			content, _ = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		value := make([]byte, 8)
		n, _ := unix.Lgetxattr(path, attribute, value)
		line := fmt.Sprintf("%s %s content=%q target=%q xattr=%q", path, describe(&stat), content, target, value[:max(n, 0)])
		lines = append(lines, strings.ReplaceAll(line, base, "BASE"))
		return nil
	})
	return lines
}
