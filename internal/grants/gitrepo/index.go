package gitrepo

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// maxIndexSize bounds the index that is read after a run.
const maxIndexSize = 256 << 20

// unguardedSubmodules warns of nested repositories that the index has come to
// list. A plain "git status" at the root enters each and obeys its config.
func (r *Repo) unguardedSubmodules() []string {
	now, err := os.Stat(r.index)
	if err != nil || r.indexBefore != nil && os.SameFile(now, r.indexBefore) && now.ModTime().Equal(r.indexBefore.ModTime()) && now.Size() == r.indexBefore.Size() {
		return nil
	}
	index, _ := safefile.ReadFollowing(r.index, maxIndexSize)
	hashSize := 20
	if slices.Contains(values(r.local, "extensions.objectformat"), "sha256") {
		hashSize = 32
	}
	guards := access.NewRules(r.Rules, false)
	var notices []string
	budget := maxGitDirs
	for path := range gitfile.Gitlinks(index, hashSize) {
		if budget--; budget < 0 {
			break
		}
		dotGit := filepath.Join(r.options.Workspace, path, ".git")
		if len(notices) < 5 && len(path) < maxPointerSize && safefile.Exists(dotGit) && guards.Decide(access.Write, dotGit+"/config").Rule.Effect != access.DenyWrite {
			notices = append(notices, fmt.Sprintf(
				"git now treats %s as a submodule, and its config is unreviewed: read it before you run git here outside the sandbox", path))
		}
	}
	return notices
}
