package gitfile

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ErrIndex reports an index that is damaged or of an unknown version, or that
// git could read in more than one way.
var ErrIndex = errors.New("not a git index of version 2, 3 or 4")

const (
	indexHeaderSize = 12
	statSize        = 40 // times, device, inode, mode, owner, group and size
	modeOffset      = 24

	extendedFlag     = 0x4000
	nameLengthMask   = 0x0fff
	skipWorktreeFlag = 0x4000 // among the extended flags

	// maxPathBytes bounds what version 4's prefix compression may expand to.
	maxPathBytes = 512 << 20
)

// The types of entry, as in the top bits of a mode.
const (
	TypeDirectory = 0o04 // in a sparse index only
	TypeSymlink   = 0o12
	TypeGitlink   = 0o16 // a submodule, or any nested repository that was added
)

// Entry is one path of an index.
type Entry struct {
	Path string
	// fixed is the stat data and the object's hash, as stored.
	fixed           []byte
	flags, extended uint16
}

// Type returns the entry's type.
func (e Entry) Type() uint32 { return binary.BigEndian.Uint32(e.fixed[modeOffset:]) >> 12 & 0o17 }

// IsBlob reports whether the entry is a file or a link.
func (e Entry) IsBlob() bool { return e.Type() != TypeGitlink && e.Type() != TypeDirectory }

// Size is the file's when git last looked at it.
func (e Entry) Size() int64 { return int64(binary.BigEndian.Uint32(e.fixed[statSize-4:])) }

// Modified is the file's modification time when git last looked at it.
func (e Entry) Modified() time.Time {
	return time.Unix(int64(binary.BigEndian.Uint32(e.fixed[8:])), int64(binary.BigEndian.Uint32(e.fixed[12:])))
}

// Executable reports whether a checkout would make the file executable.
func (e Entry) Executable() bool { return e.fixed[modeOffset+3]&0o100 != 0 }

// Hash returns the name of the staged object.
func (e Entry) Hash() string { return hex.EncodeToString(e.fixed[statSize:]) }

// SkipsWorktree reports whether git leaves the entry's file alone.
func (e Entry) SkipsWorktree() bool { return e.extended&skipWorktreeFlag != 0 }

// SkipWorktree makes git leave the entry's file alone.
func (e *Entry) SkipWorktree() { e.extended |= skipWorktreeFlag }

// Refresh makes git take a file for what the entry holds, so that a checkout leaves
// it alone. It reports whether git would not have.
func (e Entry) Refresh(file *unix.Stat_t) bool {
	var fields []byte
	for _, field := range []int64{
		file.Ctim.Sec, file.Ctim.Nsec, file.Mtim.Sec, file.Mtim.Nsec, int64(file.Dev), int64(file.Ino),
		int64(binary.BigEndian.Uint32(e.fixed[modeOffset:])), int64(file.Uid), int64(file.Gid), file.Size,
	} {
		fields = binary.BigEndian.AppendUint32(fields, uint32(field))
	}
	stale := !bytes.Equal(fields, e.fixed[:statSize])
	copy(e.fixed, fields)
	return stale
}

func (e Entry) stage() uint16 { return e.flags >> 12 & 3 }

// IsSafePath reports whether git would have accepted the entry's path. It checks
// paths only when they are added: from an index that was written by hand it
// checks out .git/hooks/x or ../x without a word.
func (e Entry) IsSafePath() bool {
	path := e.Path
	if e.Type() == TypeDirectory {
		path = strings.TrimSuffix(path, "/")
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || isDotGit(name) {
			return false
		}
	}
	return true
}

// isDotGit allows for volumes that ignore case, and some invisible characters.
func isDotGit(name string) bool {
	return strings.EqualFold(".git", strings.Map(func(r rune) rune {
		if r >= 0x200c && r <= 0x206f || r == 0xfeff {
			return -1
		}
		return r
	}, name))
}

// IndexFile is the content of an index.
type IndexFile struct {
	Entries []Entry
	// Shared names the file that holds the rest of a split index, if any.
	Shared string

	hashSize int
	sparse   bool
	bitmaps  []byte // which of the shared entries are deleted and replaced
}

// decodeIndex is strict wherever git could see entries that it does not.
func decodeIndex(data []byte, hashSize int) (*IndexFile, error) {
	if len(data) < indexHeaderSize+hashSize || string(data[:4]) != "DIRC" {
		return nil, ErrIndex
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	if version < 2 || version > 4 || int(count) > len(data)/(statSize+hashSize) {
		return nil, ErrIndex
	}
	r := indexReader{data: data[:len(data)-hashSize], at: indexHeaderSize, compressed: version == 4}
	r.file = &IndexFile{Entries: make([]Entry, 0, count), hashSize: hashSize}
	for range count {
		if !r.readEntry() {
			return nil, ErrIndex
		}
	}
	if !r.endsWhereItSays() || !r.readExtensions() {
		return nil, ErrIndex
	}
	return r.file, nil
}

type indexReader struct {
	data       []byte // without the checksum
	at         int
	compressed bool
	file       *IndexFile

	previous  string
	pathBytes int
	// starts holds each entry's offset, or 0 if its path depends on the one before.
	starts []int
}

func (r *indexReader) readEntry() bool {
	rest, fixedSize := r.data[r.at:], statSize+r.file.hashSize
	at := fixedSize + 2
	if len(rest) < at+2 {
		return false
	}
	entry := Entry{fixed: rest[:fixedSize], flags: binary.BigEndian.Uint16(rest[fixedSize:])}
	if entry.flags&extendedFlag != 0 {
		entry.extended = binary.BigEndian.Uint16(rest[at:])
		at += 2
	}
	prefix, start := "", r.at
	if r.compressed {
		drop, size := offsetVarint(rest[at:])
		if size == 0 || drop > len(r.previous) {
			return false
		}
		if prefix, at = r.previous[:len(r.previous)-drop], at+size; prefix != "" {
			start = 0
		}
	}
	length := bytes.IndexByte(rest[at:], 0)
	if length < 0 {
		return false
	}
	entry.Path = prefix + string(rest[at:at+length])
	end := at + length + 1
	if !r.compressed {
		end = (end + 7) &^ 7
	}
	if r.pathBytes += len(entry.Path); end > len(rest) || r.pathBytes > maxPathBytes {
		return false
	}
	r.at, r.previous, r.starts, r.file.Entries = r.at+end, entry.Path, append(r.starts, start), append(r.file.Entries, entry)
	return int(entry.flags&nameLengthMask) == min(len(entry.Path), nameLengthMask)
}

// offsetVarint decodes git's variable-length integer. A size of 0 is failure.
func offsetVarint(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 4)] {
		value = value<<7 | int(b&0x7f)
		if b&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// endsWhereItSays checks the EOIE extension, which tells git where the other
// extensions begin. git looks for it at a fixed distance from the end.
func (r *indexReader) endsWhereItSays() bool {
	for _, hashSize := range []int{20, 32} {
		if at := len(r.data) - 12 - hashSize; at >= 0 && string(r.data[at:at+4]) == "EOIE" &&
			int(binary.BigEndian.Uint32(r.data[at+4:])) == 4+hashSize && int(binary.BigEndian.Uint32(r.data[at+8:])) != r.at {
			return false
		}
	}
	return true
}

func (r *indexReader) readExtensions() bool {
	rest, linked := r.data[r.at:], false
	for len(rest) >= 8 {
		name, size := string(rest[:4]), int(binary.BigEndian.Uint32(rest[4:]))
		if size > len(rest)-8 {
			return false
		}
		switch body := rest[8 : 8+size]; name {
		case "link":
			if linked || size < r.file.hashSize {
				return false
			}
			linked = true
			if hash := body[:r.file.hashSize]; len(bytes.Trim(hash, "\x00")) > 0 {
				r.file.Shared, r.file.bitmaps = "sharedindex."+hex.EncodeToString(hash), body[len(hash):]
			}
		case "sdir":
			r.file.sparse = true
		case "IEOT":
			if !r.agreesWithOffsets(body) {
				return false
			}
		}
		rest = rest[8+size:]
	}
	return len(rest) == 0
}

// agreesWithOffsets checks the table from which git's threads read a large
// index. It could otherwise lead them to entries hidden in an extension.
func (r *indexReader) agreesWithOffsets(table []byte) bool {
	next := 0
	for table = table[min(4, len(table)):]; len(table) >= 8; table = table[8:] {
		if next >= len(r.starts) || r.starts[next] == 0 || r.starts[next] != int(binary.BigEndian.Uint32(table)) {
			return false
		}
		next += int(binary.BigEndian.Uint32(table[4:]))
	}
	return next == len(r.starts)
}
