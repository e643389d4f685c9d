package transcript

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// log is a regular file that the command writes to directly.
type log struct {
	// reader is opened before the command can do anything to the file's name.
	reader *os.File
	start  int64
}

func openLog(file *os.File, info os.FileInfo) (*log, error) {
	l := &log{start: info.Size()}
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	if err == nil && flags&unix.O_APPEND == 0 {
		l.start, err = file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		return nil, err
	}
	if l.reader, err = reopenForReading(file); err != nil {
		return nil, err
	}
	if opened, err := l.reader.Stat(); err != nil || !os.SameFile(info, opened) {
		return nil, errors.Join(errors.New("the file was replaced"), err, l.reader.Close())
	}
	return l, nil
}

func (l *log) finish(context.Context) *excerpt {
	defer l.reader.Close()
	kept := &excerpt{}
	info, err := l.reader.Stat()
	if err != nil {
		return kept
	}
	read := func(from, to int64) []byte {
		data, _ := io.ReadAll(io.NewSectionReader(l.reader, from, max(to-from, 0)))
		return data
	}
	if info.Size() < l.start { // as after "echo x >/dev/stderr"
		l.start = 0
	}
	headEnd := min(l.start+headSize, info.Size())
	tailStart := max(headEnd, info.Size()-tailSize)
	kept.head, kept.tail, kept.skipped = read(l.start, headEnd), read(tailStart, info.Size()), tailStart > headEnd
	return kept
}
