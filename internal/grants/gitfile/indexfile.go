package gitfile

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"math/bits"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// maxIndexSize bounds an index file. A million paths take about 100 MiB.
const maxIndexSize = 256 << 20

// ReadIndex returns the entries that git sees in a git directory's index, those
// of a split index's shared file included. hashSize is 20, or 32 for SHA-256.
func ReadIndex(gitDir string, hashSize int) (*IndexFile, error) {
	read := func(name string) (*IndexFile, error) {
		data, err := safefile.ReadFollowing(gitDir+"/"+name, maxIndexSize)
		if err != nil {
			return nil, err
		}
		return decodeIndex(data, hashSize)
	}
	index, err := read("index")
	if err != nil || index.Shared == "" {
		return index, err
	}
	shared, err := read(index.Shared)
	if err != nil {
		return nil, fmt.Errorf("%w: its shared part cannot be read: %s", ErrIndex, err.Error())
	}
	return index, index.merge(shared.Entries)
}

// ReadIndexOf is [ReadIndex] for a caller that does not know the size of hashes. A
// file could be made to read as both, so nothing that it says may be relied on.
func ReadIndexOf(gitDir string) (*IndexFile, error) {
	if index, err := ReadIndex(gitDir, sha1.Size); err == nil {
		return index, nil
	}
	return ReadIndex(gitDir, sha256.Size)
}

// merge lays a split index over its shared entries. Its own first entries have
// no paths, and replace the shared ones that a bitmap picks. The rest are new.
func (f *IndexFile) merge(shared []Entry) error {
	var deleted, replaced []int
	if rest := f.bitmaps; len(rest) > 0 {
		var ok bool
		if deleted, rest, ok = readBitmap(rest, len(shared)); ok {
			replaced, _, ok = readBitmap(rest, len(shared))
		}
		if !ok || len(replaced) > len(f.Entries) {
			return ErrIndex
		}
	}
	for i, position := range replaced {
		f.Entries[i].Path = shared[position].Path
		shared[position] = f.Entries[i]
	}
	for _, position := range deleted {
		shared[position].fixed = nil
	}
	f.Entries = slices.Concat(slices.DeleteFunc(shared, func(e Entry) bool { return e.fixed == nil }), f.Entries[len(replaced):])
	slices.SortStableFunc(f.Entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.stage(), b.stage())) })
	return nil
}

// readBitmap returns the set positions, all below limit, of an EWAH bitmap. Each
// marker word gives a run of equal words, and how many literal words follow.
func readBitmap(data []byte, limit int) (set []int, rest []byte, ok bool) {
	if len(data) < 12 || int(binary.BigEndian.Uint32(data[4:])) > (len(data)-12)/8 {
		return nil, nil, false
	}
	size := 8 * int(binary.BigEndian.Uint32(data[4:]))
	position, literals := 0, 0
	for chunk := range slices.Chunk(data[8:8+size], 8) {
		word := binary.BigEndian.Uint64(chunk)
		if literals > 0 {
			for ; word != 0; word &= word - 1 {
				set = append(set, position+bits.TrailingZeros64(word))
			}
			position, literals = position+64, literals-1
			continue
		}
		end := position + 64*int(uint32(word>>1))
		if end > limit+64 {
			return nil, nil, false
		}
		for ; word&1 != 0 && position < end; position++ {
			set = append(set, position)
		}
		position, literals = end, int(word>>33)
	}
	return set, data[12+size:], literals == 0 && (len(set) == 0 || set[len(set)-1] < limit)
}

// Encode returns the index as one file of version 3. It leaves out the optional
// extensions, which are caches that git makes again.
func (f *IndexFile) Encode() []byte {
	out := binary.BigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x03"), uint32(len(f.Entries)))
	for _, e := range f.Entries {
		start := len(out)
		flags := e.flags&^(extendedFlag|nameLengthMask) | uint16(min(len(e.Path), nameLengthMask))
		if out = append(out, e.fixed...); e.extended == 0 {
			out = binary.BigEndian.AppendUint16(out, flags)
		} else {
			out = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(out, flags|extendedFlag), e.extended)
		}
		out = append(out, e.Path...)
		out = append(out, make([]byte, 8-(len(out)-start)%8)...)
	}
	if f.sparse {
		out = append(out, "sdir\x00\x00\x00\x00"...)
	}
	digest := newHash(f.hashSize)
	digest.Write(out)
	return digest.Sum(out)
}

// BlobHash returns the name that git gives a file's content.
func BlobHash(content []byte, hashSize int) string {
	digest := newHash(hashSize)
	digest.Write(fmt.Appendf(nil, "blob %d\x00", len(content)))
	digest.Write(content)
	return hex.EncodeToString(digest.Sum(nil))
}

func newHash(size int) hash.Hash {
	if size == sha256.Size {
		return sha256.New()
	}
	return sha1.New()
}
