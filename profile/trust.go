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
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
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
	repository := repositoryOf(dirs, workspace)
	path, err := trustPath(dirs, repository, content)
	if err != nil {
		return err
	}
	record, err := json.Marshal(trustRecord{trustVersion, repository, time.Now().UTC().Truncate(time.Second)})
	if err == nil {
		err = safefile.WriteState(path, append(record, '\n'))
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
	path, err := trustPath(dirs, repositoryOf(dirs, workspace), content)
	if err != nil {
		return false, err
	}
	data, err := safefile.ReadFollowing(path, MaxFileSize)
	if safefile.Absent(err) || errors.Is(err, fs.ErrPermission) {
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
	dir := trustDir(dirs, repositoryOf(dirs, workspace))
	records, err := os.ReadDir(dir)
	if safefile.Absent(err) {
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
func repositoryOf(dirs Dirs, workspace string) string {
	resolver := safefile.NewResolver(dirs.State, workspace)
	if git, _ := gitfile.FindDirs(resolver, workspace); git.IsWorktreeOf(resolver, workspace) {
		return filepath.Dir(filepath.Dir(git.Own))
	}
	return filepath.Join(workspace, ".git")
}
