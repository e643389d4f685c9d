package planner

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/profile/access"
)

// Disk is the planner's only view of the host's files.
type Disk interface {
	// Lstat fails with fs.ErrNotExist for a path that leads nowhere.
	Lstat(path string) (File, error)
	// List returns the names in a directory, without those of symbolic links.
	List(dir string) []string
}

// File is what the planner needs to know of a file.
type File struct {
	Mode  uint32 // as in st_mode
	Owner int
	// OtherNames: the file has further hard links.
	OtherNames bool
}

func (f File) is(kind uint32) bool { return f.Mode&unix.S_IFMT == kind }

// HostDisk is the real Disk.
type HostDisk struct{}

// Lstat implements Disk.
func (HostDisk) Lstat(path string) (File, error) {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENAMETOOLONG) {
		err = fs.ErrNotExist
	}
	return File{Mode: stat.Mode, Owner: int(stat.Uid), OtherNames: stat.Nlink > 1}, err
}

// List implements Disk. What cannot be listed is not granted.
func (HostDisk) List(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			names = append(names, entry.Name())
		}
	}
	return names
}

// presence is how far a path leads.
type presence uint8

const (
	present presence = iota
	absent
	// linked: the path is a symbolic link or passes through one. The profile
	// has another rule for where it leads.
	linked
	// sealed: a directory on the way cannot be searched. Its owner could open
	// it again, so what is below must not be taken for absent.
	sealed
)

// sighting is where a walk down a path ended.
type sighting struct {
	presence presence
	// path and file are the last thing found: the file itself, the link, or the
	// directory that lacks or seals the next name.
	path string
	file File
}

// survey walks paths without following links, and remembers what it saw.
type survey struct {
	disk Disk
	seen map[string]sighting
}

func (s *survey) look(path string) sighting {
	if known, ok := s.seen[path]; ok {
		return known
	}
	var result sighting
	if parent := access.Parent(path); parent != "" {
		result = s.look(parent)
	}
	if result.presence == present {
		switch file, err := s.disk.Lstat(path); {
		case errors.Is(err, fs.ErrNotExist):
			result.presence = absent
		case err != nil:
			result.presence = sealed
		case file.is(unix.S_IFLNK):
			result = sighting{linked, path, file}
		default:
			result = sighting{present, path, file}
		}
	}
	s.seen[path] = result
	return result
}

func (s *survey) isDir(path string) bool {
	found := s.look(path)
	return found.presence == present && found.file.is(unix.S_IFDIR)
}
