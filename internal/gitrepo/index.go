package gitrepo

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/hostfs"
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
	index, _ := hostfs.ReadFile(r.index, maxIndexSize)
	hashSize := 20
	if slices.Contains(values(r.local, "extensions.objectformat"), "sha256") {
		hashSize = 32
	}
	guards := access.NewRules(r.Rules, false)
	var notices []string
	for _, path := range gitlinks(index, hashSize) {
		dotGit := filepath.Join(r.options.Workspace, path, ".git")
		if len(notices) < 5 && hostfs.Exists(dotGit) && guards.Decide(access.Write, dotGit+"/config").Rule.Effect != access.DenyWrite {
			notices = append(notices, fmt.Sprintf(
				"git now treats %s as a submodule, and its config is unreviewed: read it before you run git here outside the sandbox", path))
		}
	}
	return notices
}

// gitlinks returns the paths of the submodules in an index of version 2 to 4.
// It stops at the first thing that it cannot read.
func gitlinks(index []byte, hashSize int) (paths []string) {
	const (
		headerSize, modeAt, statSize = 12, 24, 40
		gitlinkType, extendedFlag    = 0o16, 0x4000
	)
	if len(index) < headerSize || string(index[:4]) != "DIRC" {
		return nil
	}
	compressed := binary.BigEndian.Uint32(index[4:]) == 4
	rest := index[headerSize:]
	var name []byte
	for range binary.BigEndian.Uint32(index[8:]) {
		at := statSize + hashSize + 2
		if len(rest) < at+2 {
			break
		}
		if binary.BigEndian.Uint16(rest[at-2:])&extendedFlag != 0 {
			at += 2
		}
		dropped := len(name)
		if compressed {
			dropped, at = offsetVarint(rest, at)
		}
		length := bytes.IndexByte(rest[at:], 0)
		if length < 0 || dropped < 0 || dropped > len(name) {
			break
		}
		name = append(name[:len(name)-dropped], rest[at:at+length]...)
		if binary.BigEndian.Uint32(rest[modeAt:])>>12 == gitlinkType && len(name) < maxPointerSize && len(paths) < maxGitDirs {
			paths = append(paths, string(name))
		}
		size := at + length + 1
		if !compressed {
			size = (size + 7) &^ 7
		}
		rest = rest[min(size, len(rest)):]
	}
	return paths
}

// offsetVarint reads git's variable-length number, and returns where it ends.
func offsetVarint(data []byte, at int) (value, end int) {
	for value = -1; at < len(data); {
		b := data[at]
		value, at = (value+1)<<7|int(b&0x7f), at+1
		if b&0x80 == 0 {
			break
		}
	}
	return value, at
}
