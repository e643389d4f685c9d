package gitrepo

import (
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// git takes a tracked file that it cannot read for changed, unless the file's size
// and time are those in the index. "git add -A" and "git stash" then fail. So a
// sandbox shows such a file as the index has it, which gives nothing away.

const (
	// maxHidden bounds the files that are shown. The rest look changed.
	maxHidden = 10000
	// maxSettled bounds what is read to settle an index.
	maxSettled = 256 << 20
)

// HiddenFiles returns the tracked files that rules make unreadable, and sees to it
// that git will believe their sizes and times.
func (r *Repo) HiddenFiles(rules *access.Rules) (files []access.HiddenFile) {
	var denied []string
	for _, rule := range rules.All() {
		if rule.Effect == access.DenyRead && rule.Class > access.Baseline {
			denied = append(denied, rule.Path)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.indexes)) {
		x := r.indexes[key]
		inside := slices.DeleteFunc(relativeTo(x.root, denied), func(name string) bool { return !r.paths.Lstat(x.root + "/" + name).Exists })
		if len(inside) == 0 || x.Fault != "" {
			continue
		}
		opened, err := safefile.Open(x.gitDir+"/index", os.O_RDONLY|unix.O_NONBLOCK)
		if err != nil {
			continue
		}
		if index, err := gitfile.ReadIndex(x.gitDir, x.hashSize); err == nil {
			var newest time.Time
			for set, i := newPathSet(inside), 0; i < len(index.Entries) && len(files) < maxHidden; i++ {
				e := index.Entries[i]
				path := x.root + "/" + e.Path
				if set.overlaps(e.Path) && e.IsSafePath() && e.IsBlob() && !rules.Decide(access.Read, path).Allowed {
					files = append(files, access.HiddenFile{
						Path: path, Object: e.Hash(), Size: e.Size(), Modified: e.Modified().UnixNano(), Executable: e.Executable(), Link: e.Type() == gitfile.TypeSymlink,
					})
					newest = slices.MaxFunc([]time.Time{newest, e.Modified()}, time.Time.Compare)
				}
			}
			x.settle(opened, index, newest)
		}
		_ = opened.Close()
	}
	return files
}

// settle makes an index younger than the hidden file that changed last. git reads
// every file that is from the same second as its index, as after a clone, since it
// could have changed within that second. sbx checks those files in its place.
func (x *index) settle(opened *os.File, index *gitfile.IndexFile, newest time.Time) {
	info, err := opened.Stat()
	settled := newest.Truncate(time.Second).Add(time.Second)
	if err != nil || !info.ModTime().Before(settled) || time.Until(settled) > time.Second {
		return
	}
	time.Sleep(time.Until(settled.Add(20 * time.Millisecond))) // files get their times from a clock that lags
	budget := int64(maxSettled)
	for _, e := range index.Entries {
		if e.Modified().Unix() < info.ModTime().Unix() || !e.IsBlob() || !e.IsSafePath() {
			continue
		}
		path := x.root + "/" + e.Path
		now, err := os.Lstat(path)
		if err != nil || !now.Mode().IsRegular() || now.Size() != e.Size() || now.ModTime().Unix() != e.Modified().Unix() {
			continue // git sees that change anyway
		}
		content, err := safefile.Read(path, budget)
		if budget -= int64(len(content)); err != nil || gitfile.BlobHash(content, x.hashSize) != e.Hash() {
			return
		}
	}
	// If git has replaced the index meanwhile, this touches the old one.
	_ = unix.Futimes(int(opened.Fd()), slices.Repeat([]unix.Timeval{unix.NsecToTimeval(settled.UnixNano())}, 2))
}
