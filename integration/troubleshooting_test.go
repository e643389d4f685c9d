package integration

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

// People find that page by searching for a message, so it must quote real ones.
func TestTroubleshootingQuotesMessagesThatExist(t *testing.T) {
	repository := os.DirFS("..")
	var source strings.Builder
	for _, dir := range []string{"cmd", "internal", "landlock", "netproxy", "profile", "seatbelt"} {
		err := fs.WalkDir(repository, dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			content, err := fs.ReadFile(repository, path)
			source.Write(content)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	page, err := fs.ReadFile(repository, "docs/troubleshooting.md")
	_, tables, found := strings.Cut(string(page), "## What sbx says")
	if !found {
		t.Fatal("the page has no list of messages: ", err)
	}
	for _, row := range strings.Split(tables, "\n| `")[1:] {
		if message, _, _ := strings.Cut(row, "`"); !strings.Contains(source.String(), message) {
			t.Errorf("no message says %q", message)
		}
	}
}
