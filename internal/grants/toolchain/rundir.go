package toolchain

import (
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

const runDirPrefix = "run-"

// RunDir makes a directory for the files of one run, which the command can read
// and not write. It also removes those that killed runs have left.
func (c Cache) RunDir() (path string, remove func(), err error) {
	for _, name := range safefile.Names(c.support()) {
		if strings.HasPrefix(name, runDirPrefix) {
			removeIfAbandoned(c.support() + "/" + name)
		}
	}
	path = c.support() + "/" + runDirPrefix + rand.Text()[:12]
	if err := os.Mkdir(path, 0o700); err != nil {
		return "", nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(path))
	}
	_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) // where this fails, so does removeIfAbandoned's
	return path, func() {
		_ = os.RemoveAll(path)
		_ = dir.Close()
	}, nil
}

// removeIfAbandoned spares a new directory, whose run may not have locked it yet.
func removeIfAbandoned(path string) {
	dir, err := os.Open(path)
	if err != nil {
		return
	}
	defer dir.Close()
	if info, err := dir.Stat(); err == nil && time.Since(info.ModTime()) > time.Minute && syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		_ = os.RemoveAll(path)
	}
}

// AuthorityFiles returns the bundles of certificate authorities that the user's settings files name.
func (t *Tools) AuthorityFiles() (paths []string) {
	for _, tc := range t.catalog {
		for _, s := range tc.settings {
			if s.authorities != "" {
				paths = append(paths, t.authorityFile(s))
			}
		}
	}
	return paths
}

func (t *Tools) authorityFile(s settings) string {
	return t.expand(strings.Trim(settingValue(t.believe(t.expand(s.path)), s.authorities), `"'`))
}
