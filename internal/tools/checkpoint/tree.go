package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
)

// hash names an object in the store by its SHA-256.
type hash [sha256.Size]byte

func (h hash) String() string { return hex.EncodeToString(h[:]) }

func (h hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

func (h *hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return errors.New("not a SHA-256")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// kind is what sort of thing a name holds. The values are stored.
type kind uint8

const (
	absent kind = iota
	file
	symlink
	directory
	fifo
	// special is a socket or a device: it can be removed but not made again.
	special
	// repository is a .git that was there before the command. Its content is
	// never read into a checkpoint and never written.
	repository
	// unsaved is too large, too deep or unreadable. Its hash is a fingerprint
	// of its inode, so a change shows although there is no copy.
	unsaved
)

func (k kind) String() string {
	return [...]string{"absent", "file", "symlink", "directory", "fifo", "special", "repository", "unsaved"}[k]
}

// node is the state of one name. Equal nodes hold equal content, all the way
// down. The zero node is an absent name.
type node struct {
	kind kind
	mode uint16 // permissions, with the setuid, setgid and sticky bits
	size int64
	hash hash
}

func (n node) isDir() bool { return n.kind == directory }

// hasContent reports whether the hash names the bytes of a file or of a link.
func (n node) hasContent() bool { return n.kind == file || n.kind == symlink }

// tree is a directory's entries, sorted by name.
type tree []entry

type entry struct {
	name string
	node
}

// top is the path of the workspace itself. All other paths are relative to it.
const top = "."

func join(dir, name string) string {
	if dir == top {
		return name
	}
	return dir + "/" + name
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	return dir == top || strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}

func (t tree) find(name string) node {
	at, found := slices.BinarySearchFunc(t, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
	if !found {
		return node{}
	}
	return t[at].node
}

// namesOf returns every name in any of the trees, sorted.
func namesOf(trees ...tree) []string {
	var names []string
	for _, t := range trees {
		for _, e := range t {
			names = append(names, e.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

const nodeSize = 1 + 2 + 8 + sha256.Size

func (n node) appendTo(data []byte) []byte {
	data = binary.BigEndian.AppendUint16(append(data, byte(n.kind)), n.mode)
	return append(binary.BigEndian.AppendUint64(data, uint64(n.size)), n.hash[:]...)
}

func decodeNode(data []byte) (node, bool) {
	if len(data) != nodeSize || kind(data[0]) > unsaved {
		return node{}, false
	}
	return node{kind(data[0]), binary.BigEndian.Uint16(data[1:]), int64(binary.BigEndian.Uint64(data[3:])), hash(data[11:])}, true
}

func (n node) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, n.appendTo(nil)), nil }

func (n *node) UnmarshalText(text []byte) error {
	data, err := hex.DecodeString(string(text))
	decoded, ok := decodeNode(data)
	if err != nil || !ok {
		return errors.New("not a snapshot")
	}
	*n = decoded
	return nil
}

// encode writes each entry as its name, a NUL and its node.
func (t tree) encode() []byte {
	data := make([]byte, 0, len(t)*(nodeSize+24))
	for _, e := range t {
		data = e.appendTo(append(append(data, e.name...), 0))
	}
	return data
}

func decodeTree(data []byte) (tree, error) {
	var t tree
	for len(data) > 0 {
		name, rest, _ := bytes.Cut(data, []byte{0})
		n, ok := decodeNode(rest[:min(len(rest), nodeSize)])
		if !ok || bytes.ContainsRune(name, '/') || string(name) == ".." {
			return nil, io.ErrUnexpectedEOF
		}
		t, data = append(t, entry{string(name), n}), rest[nodeSize:]
	}
	return t, nil
}
