package stage

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// mapIDs gives the user its own ids in the namespace. Root maps every id that
// it can, so that other users' files keep their owners.
func mapIDs(pid int) error {
	for _, ids := range []struct {
		file string
		own  int
	}{{"uid_map", unix.Geteuid()}, {"gid_map", unix.Getegid()}} {
		path := sys.ProcPath(pid, ids.file)
		if unix.Geteuid() == 0 && sys.WriteFile(unix.AT_FDCWD, path, 0, identityMap(ids.file)) == nil {
			continue
		}
		if ids.file == "gid_map" {
			if err := sys.WriteFile(unix.AT_FDCWD, sys.ProcPath(pid, "setgroups"), 0, "deny"); err != nil {
				return sys.Wrap("writing setgroups", err)
			}
		}
		own := strconv.Itoa(ids.own)
		if err := sys.WriteFile(unix.AT_FDCWD, path, 0, own+" "+own+" 1"); err != nil {
			return sys.Wrap("writing "+ids.file, err)
		}
	}
	return nil
}

func identityMap(file string) string {
	own, _ := sys.ReadFile("/proc/self/" + file) // an empty map is refused, and the caller falls back
	var identity strings.Builder
	for line := range strings.Lines(own) {
		if fields := strings.Fields(line); len(fields) == 3 {
			identity.WriteString(fields[0] + " " + fields[0] + " " + fields[2] + "\n")
		}
	}
	return identity.String()
}
