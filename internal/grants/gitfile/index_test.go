package gitfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func gitIn(t *testing.T, dir, script string) string {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

const manyEntries = `mkdir -p a/b; for i in $(seq 200); do echo $i >a/b/f$i; done; ln -s x link; git add -A; touch new; git add -N new; `

func TestEncodedIndexIsTheSameToGit(t *testing.T) {
	for name, script := range map[string]string{
		"version 2": "git init -q; " + manyEntries + "git rm -q --cached new",
		"version 4": "git init -q; " + manyEntries + "git update-index --index-version 4",
		"threads":   "git init -q; git config index.threads 3; git config index.version 4; " + manyEntries + "grep -q IEOT .git/index",
		"sha256":    "git init -q --object-format=sha256; " + manyEntries + "true",
		"split": "git init -q; git config splitIndex.maxPercentChange 100; " + manyEntries +
			"git update-index --split-index; rm a/b/f1?? ; echo changed | tee a/b/f7 a/added; git add a",
	} {
		t.Run(name, func(t *testing.T) {
			dir, hashSize := t.TempDir(), 20
			if name == "sha256" {
				hashSize = 32
			}
			gitIn(t, dir, script)
			const list = "git ls-files -s -t; git status --short"
			want := gitIn(t, dir, "export GIT_OPTIONAL_LOCKS=0; "+list)
			index, err := ReadIndex(dir+"/.git", hashSize)
			if err != nil || (index.Shared != "") != (name == "split") {
				t.Fatalf("%+v, %v", index, err)
			}
			if err := os.WriteFile(dir+"/.git/index", index.Encode(), 0o600); err != nil {
				t.Fatal(err)
			}
			if got := gitIn(t, dir, "git fsck --no-dangling 2>/dev/null; "+list); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
			link := index.Entries[slices.IndexFunc(index.Entries, func(e Entry) bool { return e.Path == "link" })]
			if link.Type() != TypeSymlink || link.Hash() != BlobHash([]byte("x"), hashSize) {
				t.Errorf("the link is %+v", link)
			}
		})
	}
}

// git's threads would find other entries than a reader that starts at the top.
func TestIndexWithMisleadingOffsetsIsRefused(t *testing.T) {
	dir := t.TempDir()
	gitIn(t, dir, "git init -q; git config index.threads 3; "+manyEntries+"true")
	data, err := os.ReadFile(dir + "/.git/index")
	if err != nil {
		t.Fatal(err)
	}
	for extension, at := range map[string]int{"IEOT": 12, "EOIE": 8} {
		forged := slices.Clone(data)
		binary.BigEndian.PutUint32(forged[bytes.LastIndex(data, []byte(extension))+at:], 76)
		if _, err := decodeIndex(forged, 20); !errors.Is(err, ErrIndex) {
			t.Errorf("%s: %v", extension, err)
		}
	}
}

func TestUnsafePaths(t *testing.T) {
	fixed := make([]byte, statSize+20)
	for path, want := range map[string]bool{
		"a/b": true, ".gitignore": true, "a..b/.git2": true,
		"": false, "/a": false, "a//b": false, "a/": false, "../a": false, "a/./b": false, ".git/config": false, "a/.GiT/x": false, ".g\u200cit/x": false,
	} {
		if (Entry{Path: path, fixed: fixed}).IsSafePath() != want {
			t.Errorf("%q: want %t", path, want)
		}
	}
}

func FuzzIndexRoundTrip(f *testing.F) {
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01"+strings.Repeat("\x00", 61)+"\x01a\x00"+strings.Repeat("\x00", 20)), []byte("\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data, bitmap []byte) {
		if set, _, ok := readBitmap(bitmap, 100); ok && (!slices.IsSorted(set) || len(set) > 100) {
			t.Errorf("positions %v", set)
		}
		index, err := decodeIndex(data, 20)
		if err != nil {
			return
		}
		again, err := decodeIndex(index.Encode(), 20)
		if err != nil || !slices.EqualFunc(index.Entries, again.Entries, func(a, b Entry) bool { return a.Path == b.Path && a.Hash() == b.Hash() }) {
			t.Errorf("%+v became %+v, %v", index, again, err)
		}
	})
}
