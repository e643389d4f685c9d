package checkpoint

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const statCacheName = "statcache"

// stamp is what must be unchanged for a file to be taken as unchanged. A
// command can put back a size and an mtime, but not a ctime.
type stamp [5 * 8]byte

func stampOf(st *unix.Stat_t) (s stamp) {
	for i, field := range [...]uint64{uint64(st.Dev), st.Ino, uint64(st.Size), uint64(st.Mtim.Nano()), uint64(st.Ctim.Nano())} {
		binary.LittleEndian.PutUint64(s[i*8:], field)
	}
	return s
}

// clockTick is more than the clock that stamps files can lag behind time.Now.
const clockTick = 50 * time.Millisecond

// settled reports whether any write after scanStart must change the file's
// ctime. Timestamps advance in ticks, and a second write within the tick of the
// first would leave the stamp as it is.
func settled(st *unix.Stat_t, scanStart time.Time) bool {
	tick := clockTick
	if st.Ctim.Nsec == 0 { // the file system keeps whole seconds, perhaps only even ones
		tick = 3 * time.Second
	}
	return st.Ctim.Nano() < scanStart.Add(-tick).UnixNano()
}

// statCache maps each directory to the hashes of its settled files. Every
// object that it names is in the store.
type statCache struct {
	mu   sync.Mutex
	dirs map[string]cachedDir
}

// cachedDir is rows of a name, a NUL, a stamp and a hash, sorted by name. It is
// searched as it is: decoding 100,000 rows would cost as much as the scan.
type cachedDir []byte

const cacheRowSize = len(stamp{}) + len(hash{})

func (d *cachedDir) add(name string, s stamp, h hash) {
	*d = append(append(append(append(*d, name...), 0), s[:]...), h[:]...)
}

func (d cachedDir) first() (name, row []byte, rest cachedDir) {
	end := bytes.IndexByte(d, 0)
	return d[:end], d[end+1:][:cacheRowSize], d[end+1+cacheRowSize:]
}

// seek consumes the rows up to name. Names must be asked for in order.
func (d *cachedDir) seek(name string, s stamp) (h hash, ok bool) {
	for len(*d) > 0 {
		rowName, row, rest := d.first()
		if string(rowName) > name {
			break
		}
		*d = rest
		if string(rowName) == name {
			return hash(row[len(s):]), stamp(row) == s
		}
	}
	return h, false
}

func newStatCache() *statCache { return &statCache{dirs: map[string]cachedDir{}} }

func (c *statCache) set(path string, d cachedDir) {
	if len(d) > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.dirs[path] = d
	}
}

func (c *statCache) equal(other *statCache) bool {
	for path, d := range c.dirs {
		if !bytes.Equal(d, other.dirs[path]) {
			return false
		}
	}
	return len(c.dirs) == len(other.dirs)
}

func (c *statCache) namesOnly(objects map[hash]bool) bool {
	for _, d := range c.dirs {
		for len(d) > 0 {
			var row []byte
			if _, row, d = d.first(); !objects[hash(row[len(stamp{}):])] {
				return false
			}
		}
	}
	return true
}

// encode writes each directory as its path, a NUL, a length and its rows, and
// ends with a checksum.
func (c *statCache) encode() []byte {
	size := crc32.Size
	for path, d := range c.dirs {
		size += len(path) + 5 + len(d)
	}
	data := make([]byte, 0, size)
	for path, d := range c.dirs {
		data = binary.LittleEndian.AppendUint32(append(append(data, path...), 0), uint32(len(d)))
		data = append(data, d...)
	}
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// readStatCache returns an empty cache if the file is missing or damaged.
func readStatCache(path string) *statCache {
	cache := newStatCache()
	data, _ := os.ReadFile(path)
	end := len(data) - crc32.Size
	if end < 0 || binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return cache
	}
	for data = data[:end]; len(data) > 0; {
		dir, rest, _ := bytes.Cut(data, []byte{0})
		size := binary.LittleEndian.Uint32(rest)
		cache.dirs[string(dir)], data = rest[4:][:size], rest[4+size:]
	}
	return cache
}
