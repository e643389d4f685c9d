package safefile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// sbx's state is small versioned JSON records, one to a file, so that concurrent
// runs need no lock. No sandbox can reach the state directory.

const (
	recordVersion = 1
	maxRecordSize = 64 << 20
)

// ErrDamaged is wrapped by the error for a record that cannot be parsed.
var ErrDamaged = errors.New("is damaged; delete it")

type envelope[T any] struct {
	Version int `json:"version"`
	Record  T   `json:"record"`
}

// RecordName turns untrusted strings into a file name that stands for exactly them.
func RecordName(parts ...string) string {
	digest := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(digest, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// WriteRecord stores record at path, whole or not at all.
func WriteRecord[T any](path string, record T) error {
	content, err := encodeRecord(record)
	if err != nil {
		return err
	}
	return WriteState(path, content)
}

func encodeRecord[T any](record T) ([]byte, error) {
	content, err := json.Marshal(envelope[T]{recordVersion, record})
	return append(content, '\n'), err
}

// WriteState stores a file in the state directory, and makes its directories.
func WriteState(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	dir, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return Replace(dir, filepath.Base(path), NewFile{Content: content, Mode: 0o600})
}

// ReadRecord loads the record at path. A missing file gives fs.ErrNotExist.
func ReadRecord[T any](path string) (T, error) {
	var stored envelope[T]
	var none T
	content, err := ReadFollowing(path, maxRecordSize)
	if err != nil {
		return none, err
	}
	err = json.Unmarshal(content, &stored)
	switch {
	case stored.Version > recordVersion:
		return none, fmt.Errorf("%s has version %d and this sbx reads version %d; upgrade sbx", path, stored.Version, recordVersion)
	case err != nil || stored.Version < 1:
		return none, fmt.Errorf("%s %w", path, ErrDamaged)
	}
	return stored.Record, nil
}

// PruneRecords removes the files in dir that have not changed for age. It is
// housekeeping, so it reports no error.
func PruneRecords(dir string, age time.Duration) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > age {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
