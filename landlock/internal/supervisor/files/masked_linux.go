package files

import (
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// A masked file is denied like any other. These only replace the error of a read
// with a text that holds no secret, so the boundary does not rest on them.

func (r Request) isMasked(f *resolve.File) bool {
	_, masked := r.Plan.MaskedTexts[f.Path]
	return masked && f.Type() == unix.S_IFREG
}

// openMasked gives the caller a copy of its own, open for reading.
func (r Request) openMasked(f *resolve.File, o *opening) error {
	fd, err := r.call.Hold(sys.MemoryFile("masked", []byte(r.Plan.MaskedTexts[f.Path])))
	if err != nil {
		return err
	}
	return r.handOver(fd, unix.S_IFREG, o)
}
