// Package statefile keeps small versioned JSON records, one to a file, so that
// concurrent runs need no lock.
package statefile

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

const version = 1

type envelope[T any] struct {
	Version int `json:"version"`
	Record  T   `json:"record"`
}

// Name turns untrusted strings into a file name that stands for exactly them.
func Name(parts ...string) string {
	digest := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(digest, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// Write stores record at path, whole or not at all.
func Write[T any](path string, record T) error {
	content, err := json.Marshal(envelope[T]{version, record})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	_, err = file.Write(append(content, '\n'))
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// Read loads the record at path. A missing file gives fs.ErrNotExist.
func Read[T any](path string) (T, error) {
	var stored envelope[T]
	var none T
	content, err := os.ReadFile(path)
	if err != nil {
		return none, err
	}
	err = json.Unmarshal(content, &stored)
	switch {
	case stored.Version > version:
		return none, fmt.Errorf("%s has version %d and this sbx reads version %d; upgrade sbx", path, stored.Version, version)
	case err != nil || stored.Version < 1:
		return none, fmt.Errorf("%s is damaged; delete it", path)
	}
	return stored.Record, nil
}

// Prune removes the files in dir that have not changed for age. It is
// housekeeping, so it reports no error.
func Prune(dir string, age time.Duration) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > age {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
