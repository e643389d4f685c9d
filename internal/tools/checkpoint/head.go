package checkpoint

import (
	"encoding/hex"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/grants/gitfile"
)

// Head is where a repository's HEAD points. Both parts are empty without a
// repository; the branch is empty when detached, and the commit when unborn.
type Head struct {
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit,omitempty"`
}

func (h Head) String() string {
	switch {
	case h == Head{}:
		return "no repository"
	case h.Commit == "":
		return h.Branch + " (no commit)"
	case h.Branch == "":
		return h.Commit[:12] + " (detached)"
	}
	return h.Branch + " (" + h.Commit[:12] + ")"
}

func readHead(dirs gitfile.Dirs) Head {
	content := strings.TrimSpace(string(readGitFile(dirs.Own, "HEAD", maxRef)))
	ref, symbolic := strings.CutPrefix(content, "ref: ")
	if !symbolic {
		return Head{Commit: objectID(content)}
	}
	if !strings.HasPrefix(ref, "refs/") || strings.Contains(ref, "..") || len(ref) > unix.PathMax {
		return Head{}
	}
	head := Head{Branch: strings.ToValidUTF8(strings.TrimPrefix(ref, "refs/heads/"), "?")}
	if loose := readGitFile(dirs.Common, ref, maxRef); loose != nil {
		head.Commit = objectID(strings.TrimSpace(string(loose)))
		return head
	}
	for line := range strings.Lines(string(readGitFile(dirs.Common, "packed-refs", maxGitTable))) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); name == ref {
			head.Commit = objectID(id)
		}
	}
	return head
}

// objectID returns text only if it is a SHA-1 or a SHA-256.
func objectID(text string) string {
	if id, err := hex.DecodeString(text); err != nil || len(id) != 20 && len(id) != 32 {
		return ""
	}
	return text
}
