package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/profile"
)

const (
	// maxFileSize is where the log is rotated. One older file is kept.
	maxFileSize = 8 << 20
	// maxRecords and maxField keep one noisy run from flushing the history.
	maxRecords = 100
	maxField   = 4096
	// maxDenialField is smaller, since the run's own record has the command.
	maxDenialField = 512
	// lockPatience bounds the wait for another writer, which may be stopped.
	lockPatience = time.Second
)

// Path returns the name of the current log file.
func Path(dirs profile.Dirs) string { return filepath.Join(dirs.State, "audit.jsonl") }

func olderPath(dirs profile.Dirs) string { return filepath.Join(dirs.State, "audit.1.jsonl") }

// Append redacts records and adds them to the log in one write. An ordinary
// run ignores its error: a full disk must not stop all work.
func Append(dirs profile.Dirs, records ...Record) error {
	if !filepath.IsAbs(dirs.State) {
		return errors.New("cannot write the audit log: there is no state directory")
	}
	lines, err := encode(records)
	if err == nil {
		err = appendLines(dirs, lines, maxFileSize)
	}
	if err != nil {
		return fmt.Errorf("cannot write the audit log: %w", err)
	}
	return nil
}

func encode(records []Record) ([]byte, error) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	now, redactor := time.Now().UTC().Truncate(time.Millisecond), newRedactor(os.Environ())
	cleaned := map[string]string{"": ""}
	denials := 0
	for _, record := range records {
		limit := maxField
		if record.Event == Denial {
			if denials++; denials > maxRecords {
				continue
			}
			limit = maxDenialField
		}
		record.Version, record.Time, record.PID = Version, now, os.Getpid()
		for _, field := range []*string{&record.Command, &record.Target, &record.Reason} {
			if _, done := cleaned[*field]; !done {
				cleaned[*field] = redactor.redact(*field)
			}
			// Cutting first could leave half a secret that is no longer recognised.
			*field = shorten(cleaned[*field], limit)
		}
		record.Rule, record.Session, record.Agent = shorten(record.Rule, limit), shorten(record.Session, limit), shorten(record.Agent, limit)
		if err := encoder.Encode(record); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return fmt.Sprintf("%s... (%d more bytes)", strings.ToValidUTF8(s[:limit], ""), len(s)-limit)
}

func appendLines(dirs profile.Dirs, lines []byte, limit int64) error {
	for {
		file, err := openLog(dirs)
		if err != nil {
			return err
		}
		written, err := writeOrRotate(dirs, file, lines, limit)
		if err := errors.Join(err, file.Close()); written || err != nil {
			return err
		}
	}
}

func openLog(dirs profile.Dirs) (*os.File, error) {
	const flags = os.O_RDWR | os.O_APPEND | os.O_CREATE | syscall.O_NOFOLLOW
	file, err := os.OpenFile(Path(dirs), flags, 0o600)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := os.MkdirAll(dirs.State, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(Path(dirs), flags, 0o600)
}

// writeOrRotate writes lines, unless file is full: then the caller opens the next.
func writeOrRotate(dirs profile.Dirs, file *os.File, lines []byte, limit int64) (written bool, err error) {
	lock(file)
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	if !info.Mode().IsRegular() {
		return false, fmt.Errorf("%s is not a regular file", file.Name())
	}
	if info.Size() >= limit {
		// Another writer may have rotated the file while this one waited.
		if current, err := os.Stat(Path(dirs)); err != nil || !os.SameFile(info, current) {
			return false, nil
		}
		return false, os.Rename(Path(dirs), olderPath(dirs))
	}
	// A write that a full disk cut short must not swallow the next record.
	var last [1]byte
	if n, _ := file.ReadAt(last[:], max(info.Size()-1, 0)); n == 1 && last[0] != '\n' {
		lines = append([]byte{'\n'}, lines...)
	}
	_, err = file.Write(lines)
	return true, err
}

// lock serialises rotation. Without the lock, O_APPEND still keeps records whole.
func lock(file *os.File) {
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return
		}
	}
}
