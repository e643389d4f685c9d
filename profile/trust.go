package profile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const trustVersion = 1

// trustRecord is one approval. Each is a file of its own, named after the
// repository and the content, so that a look-up is one read and concurrent
// approvals need no lock.
type trustRecord struct {
	Version    int       `json:"version"`
	Repository string    `json:"repository"`
	Approved   time.Time `json:"approved"`
}

// Trust records that content, as the workspace's policy file, may widen the
// policy there and in the repository's other worktrees.
func Trust(dirs Dirs, workspace string, content []byte) error {
	// This also keeps a newer sbx's record from being overwritten.
	if trusted, err := IsTrusted(dirs, workspace, content); trusted || err != nil && !errors.Is(err, errDamagedRecord) {
		return err
	}
	repository := repositoryOf(workspace)
	path, err := trustPath(dirs, repository, content)
	if err != nil {
		return err
	}
	record, err := json.Marshal(trustRecord{trustVersion, repository, time.Now().UTC().Truncate(time.Second)})
	if err == nil {
		err = writeAtomically(path, append(record, '\n'))
	}
	if err != nil {
		return fmt.Errorf("cannot record the approval: %w; run sbx trust outside any sandbox, with a writable state directory", err)
	}
	return nil
}

var errDamagedRecord = errors.New("the record of approval is damaged; run sbx trust again")

// IsTrusted reports whether [Trust] has recorded content for the workspace's
// repository.
func IsTrusted(dirs Dirs, workspace string, content []byte) (bool, error) {
	path, err := trustPath(dirs, repositoryOf(workspace), content)
	if err != nil {
		return false, err
	}
	data, err := readRegular(path)
	if isAbsent(err) || errors.Is(err, fs.ErrPermission) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var record struct{ Version int }
	if json.Unmarshal(data, &record) != nil || record.Version < 1 {
		return false, fmt.Errorf("%s: %w", path, errDamagedRecord)
	}
	if record.Version > trustVersion {
		return false, fmt.Errorf("%s has version %d and this sbx reads version %d; upgrade sbx", path, record.Version, trustVersion)
	}
	return true, nil
}

// Distrust forgets every approval for the workspace's repository, and says how
// many there were.
func Distrust(dirs Dirs, workspace string) (int, error) {
	dir := trustDir(dirs, repositoryOf(workspace))
	records, err := os.ReadDir(dir)
	if isAbsent(err) {
		return 0, nil
	}
	if err == nil {
		err = os.RemoveAll(dir)
	}
	if err != nil {
		return 0, fmt.Errorf("cannot forget the approvals: %w", err)
	}
	return len(records), nil
}

func trustDir(dirs Dirs, repository string) string {
	return filepath.Join(dirs.State, "trust", hash([]byte(repository)))
}

// trustPath hashes the decoded text, so that a checkout with other line ends is
// the same content.
func trustPath(dirs Dirs, repository string, content []byte) (string, error) {
	text, err := DecodeText(content)
	return filepath.Join(trustDir(dirs, repository), hash(text)+".json"), err
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// repositoryOf names a workspace's repository by its git directory, whether or
// not it has one yet. A linked worktree counts as its main repository only if
// that repository points back at it: anyone can write a .git file.
func repositoryOf(workspace string) string {
	own := filepath.Join(workspace, ".git")
	gitDir := readPointer(own, "gitdir: ")
	if gitDir == "" || filepath.Base(filepath.Dir(gitDir)) != "worktrees" || readPointer(gitDir+"/gitdir", "") != own {
		return own
	}
	return filepath.Dir(filepath.Dir(gitDir))
}

// readPointer returns the resolved path that one of git's pointer files holds, or "".
func readPointer(file, prefix string) string {
	data, err := readRegular(file)
	path, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	if err != nil || !ok {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Dir(file) + "/" + path
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return ""
	}
	return path
}

func writeAtomically(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
