package toolchain

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// A workspace's cache is a directory below cacheLayout:
//
//	workspace  the workspace's path; its time is the last use, and runs lock it
//	data/      what the tools write
//	support/   sbx's scripts and copies of settings, which the command only reads
//
// The command can write to data/ alone, so everything else can be believed.
const (
	// cacheLayout carries the layout's version, so that no sbx touches another's.
	cacheLayout = "workspaces-v1"
	labelName   = "workspace"
	dataDir     = "/data"
)

// Cache is the directory of one workspace's caches. It may not exist.
type Cache string

// CacheFor returns the cache of a workspace, below sbx's cache directory.
func CacheFor(root, workspace string) Cache {
	return Cache(filepath.Join(root, cacheLayout, digest(workspace)))
}

func digest(content string) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:12])
}

// Data is the part that the command may write to.
func (c Cache) Data() string { return string(c) + dataDir }

func (c Cache) support() string { return string(c) + "/support" }

func (c Cache) label() string { return string(c) + "/" + labelName }

// Rules grants the cache. Only Named grants lift the built-in deny on sbx's directories.
func (c Cache) Rules() []access.Rule {
	const origin = "built-in: the workspace's cache"
	return []access.Rule{
		{Path: c.Data(), Effect: access.AllowWrite, Class: access.Named, Origin: origin},
		{Path: c.support(), Effect: access.AllowRead, Class: access.Named, Origin: origin},
	}
}

// Use marks the cache as used, and keeps it from being pruned until release is called.
func (c Cache) Use(workspace string) (release func(), err error) {
	// A second round is needed only if the cache was pruned during the first.
	for range 2 {
		if err := c.Create(workspace); err != nil {
			return nil, err
		}
		label, err := os.Open(c.label())
		if err != nil {
			continue
		}
		// Where locks are not supported, the cache is still good.
		_ = syscall.Flock(int(label.Fd()), syscall.LOCK_SH)
		now := time.Now()
		if os.Chtimes(c.label(), now, now) == nil {
			return func() { _ = label.Close() }, nil
		}
		_ = label.Close()
	}
	return nil, fmt.Errorf("%s keeps disappearing", c)
}

// Create makes what is missing of the cache, and fails if it cannot be written.
func (c Cache) Create(workspace string) error {
	if unix.Access(c.label(), unix.W_OK) == nil && isRealDir(c.Data()) && isRealDir(c.support()) {
		return nil
	}
	for _, dir := range []string{c.Data(), c.support()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if !isRealDir(dir) {
			return fmt.Errorf("%s is a symbolic link", dir)
		}
	}
	// Writing in place keeps the inode that other runs have locked.
	return os.WriteFile(c.label(), []byte(workspace+"\n"), 0o600)
}

// FirstUses returns each workspace that has a cache, and when that was made.
func FirstUses(root string) map[string]time.Time {
	uses := map[string]time.Time{}
	for _, name := range safefile.Names(filepath.Join(root, cacheLayout)) {
		c := Cache(filepath.Join(root, cacheLayout, name))
		if info, err := os.Lstat(string(c)); err == nil && filepath.IsAbs(c.workspace()) {
			uses[c.workspace()] = info.ModTime() // its entries are made once
		}
	}
	return uses
}

func (c Cache) workspace() string {
	label, _ := safefile.ReadFollowing(c.label(), 1<<16)
	return strings.TrimSuffix(string(label), "\n")
}

func isRealDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// CacheInfo describes one cache.
type CacheInfo struct {
	Cache     Cache     `json:"path"`
	Workspace string    `json:"workspace"`
	Orphaned  bool      `json:"orphaned"` // the workspace is gone
	LastUsed  time.Time `json:"lastUsed"`
	Bytes     int64     `json:"bytes"`
}

// Caches lists every workspace's cache below sbx's cache directory.
func Caches(root string) ([]CacheInfo, error) {
	entries, err := os.ReadDir(filepath.Join(root, cacheLayout))
	if err != nil && !safefile.Absent(err) {
		return nil, err
	}
	caches := []CacheInfo{}
	for _, entry := range entries {
		if entry.IsDir() {
			caches = append(caches, Cache(filepath.Join(root, cacheLayout, entry.Name())).describe())
		}
	}
	return caches, nil
}

func (c Cache) describe() CacheInfo {
	info := CacheInfo{Cache: c, Workspace: c.workspace()}
	_, err := os.Stat(info.Workspace)
	info.Orphaned = safefile.Absent(err)
	if stat, err := os.Lstat(c.label()); err == nil {
		info.LastUsed = stat.ModTime()
	}
	// WalkDir follows no link. What it cannot read goes uncounted.
	_ = filepath.WalkDir(c.Data(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if stat, err := entry.Info(); err == nil {
				info.Bytes += stat.Size()
			}
		}
		return nil
	})
	return info
}

// ErrInUse is the error for removing the cache of a running command.
var ErrInUse = errors.New("a command is using it")

// Remove deletes the cache. It follows no link out of it.
func (c Cache) Remove() error {
	root, err := os.OpenRoot(string(c))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if label, err := root.Open(labelName); err == nil {
		defer func() { _ = label.Close() }()
		if errors.Is(syscall.Flock(int(label.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			return ErrInUse
		}
	}
	if root.RemoveAll("data") != nil {
		unlockTree(root, "data")
		if err := root.RemoveAll("data"); err != nil {
			return err
		}
	}
	return os.RemoveAll(string(c))
}

// unlockTree makes directories writable: Go's module cache is read-only.
func unlockTree(parent *os.Root, name string) {
	_ = parent.Chmod(name, 0o700)
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer func() { _ = dir.Close() }()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			unlockTree(dir, entry.Name())
		}
	}
}

// Selection says which caches to prune: all, one workspace's, or else those
// that are orphaned or stale.
type Selection struct {
	All         bool
	Workspace   string
	UnusedSince time.Time
}

// Pick returns the selected caches.
func (s Selection) Pick(caches []CacheInfo) []CacheInfo {
	workspace, _ := filepath.Abs(s.Workspace)
	if resolved, err := filepath.EvalSymlinks(workspace); err == nil {
		workspace = resolved
	}
	return slices.DeleteFunc(slices.Clone(caches), func(c CacheInfo) bool {
		if s.Workspace != "" {
			return c.Workspace != workspace
		}
		return !s.All && !c.Orphaned && !c.LastUsed.Before(s.UnusedSince)
	})
}
