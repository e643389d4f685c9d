package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
)

// maxLine is far above the longest record. A longer line counts as damaged.
const maxLine = 512 << 10

// Scan calls visit for each selected record, oldest first, and returns how many
// lines were damaged. It holds one record of each file in memory.
func Scan(dirs profile.Dirs, filter Filter, visit func(Record) error) (damaged int, err error) {
	archives, recent, err := openAll(dirs)
	for _, file := range append(archives, recent...) {
		defer file.close()
	}
	if err != nil {
		return 0, fmt.Errorf("cannot read the audit log: %w", err)
	}
	selected := func(record Record) error {
		if !filter.selects(record) {
			return nil
		}
		return visit(record)
	}
	// The archives are older than both recent files, and are merged by time.
	err = merge(archives, selected, &damaged)
	for _, file := range recent {
		if err == nil {
			err = merge([]*logFile{file}, selected, &damaged)
		}
	}
	return damaged, err
}

// Read is [Scan] for a caller that wants all the selected records at once.
func Read(dirs profile.Dirs, filter Filter) (records []Record, damaged int, err error) {
	damaged, err = Scan(dirs, filter, func(record Record) error {
		records = append(records, record)
		return nil
	})
	return records, damaged, err
}

// openAll opens the files that exist, while no writer moves records between them.
func openAll(dirs profile.Dirs) (archives, recent []*logFile, err error) {
	current, err := openFile(dirs, Path(dirs))
	if current != nil {
		fd := int(current.file.Fd())
		lock(fd, syscall.LOCK_SH)
		if !isCurrent(dirs, fd) {
			current.close()
			return openAll(dirs)
		}
		defer func() { _ = syscall.Flock(fd, syscall.LOCK_UN) }()
	}
	open := func(files []*logFile, path string) []*logFile {
		file, openErr := openFile(dirs, path)
		if err = errors.Join(err, openErr); file != nil {
			files = append(files, file)
		}
		return files
	}
	for _, event := range archivedEvents {
		archives = open(archives, archivePath(dirs, event))
	}
	if recent = open(nil, olderPath(dirs)); current != nil {
		recent = append(recent, current)
	}
	return archives, recent, err
}

// merge visits the files' records, always the one with the earliest time next.
func merge(files []*logFile, visit func(Record) error, damaged *int) error {
	heads := make([]*Record, len(files))
	for {
		earliest := -1
		for i, file := range files {
			if heads[i] == nil {
				var err error
				if heads[i], err = file.next(damaged); err != nil {
					return err
				}
			}
			if heads[i] != nil && (earliest < 0 || heads[i].Time.Before(heads[earliest].Time)) {
				earliest = i
			}
		}
		if earliest < 0 {
			return nil
		}
		if err := visit(*heads[earliest]); err != nil {
			return err
		}
		heads[earliest] = nil
	}
}

// logFile reads one file of the log line by line.
type logFile struct {
	file   *os.File
	reader *bufio.Reader
	// line is the last one scanned, without its newline. It is empty if it was too long.
	line   []byte
	number int
	ended  bool
	err    error
}

// openFile returns nil if there is no such file.
func openFile(dirs profile.Dirs, path string) (*logFile, error) {
	to, err := safefile.NewResolver(dirs.State).Resolve(path)
	if err == nil && to.Exists && !to.Is(syscall.S_IFREG) {
		err = &fs.PathError{Op: "open", Path: path, Err: safefile.ErrNotRegular}
	}
	var file *os.File
	if err == nil {
		file, err = safefile.Open(to.Path, os.O_RDONLY|syscall.O_NONBLOCK)
	}
	if safefile.Absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &logFile{file: file, reader: bufio.NewReaderSize(file, maxLine)}, nil
}

func (f *logFile) close() { _ = f.file.Close() }

// scan reads the next line. It returns false at the end, or after setting f.err.
func (f *logFile) scan() bool {
	if f.ended {
		return false
	}
	line, err := f.reader.ReadSlice('\n')
	found := len(line) > 0
	for errors.Is(err, bufio.ErrBufferFull) {
		line = nil
		_, err = f.reader.ReadSlice('\n')
	}
	if f.ended = err != nil; !errors.Is(err, io.EOF) {
		f.err = err
	}
	f.line = bytes.TrimSuffix(line, []byte("\n"))
	f.number++
	return found && f.err == nil
}

// record decodes the scanned line. Its Version may be set even after an error.
func (f *logFile) record() (record Record, err error) {
	if err = json.Unmarshal(f.line, &record); err == nil && record.Version < 1 {
		err = errors.New("the record has no version")
	}
	return record, err
}

// next returns the next record that is not damaged, or nil at the end.
func (f *logFile) next(damaged *int) (*Record, error) {
	for f.scan() {
		switch record, err := f.record(); {
		case record.Version > Version:
			return nil, fmt.Errorf("%s:%d: the record has version %d and this sbx reads version %d; upgrade sbx", f.file.Name(), f.number, record.Version, Version)
		case err == nil:
			return &record, nil
		}
		*damaged++
	}
	if f.err != nil {
		return nil, fmt.Errorf("cannot read the audit log: %w", f.err)
	}
	return nil, nil
}
