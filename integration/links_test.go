package integration

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

// readPage returns a file of the repository.
func readPage(t *testing.T, name string) string {
	t.Helper()
	content, err := fs.ReadFile(os.DirFS(".."), name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

var (
	markdownFence   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	markdownCode    = regexp.MustCompile("`[^`]*`")
	markdownHeading = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	// markdownLink captures the target of "[text](target)" or of "[label]: target".
	markdownLink = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
)

// markdownAnchors names a page's headings as GitHub does.
func markdownAnchors(page string) []string {
	var anchors []string
	seen := map[string]int{}
	for _, heading := range markdownHeading.FindAllStringSubmatch(markdownFence.ReplaceAllString(page, ""), -1) {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor += "-" + strconv.Itoa(seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

// brokenLinks returns the relative links in a page that lead to no file or no heading.
func brokenLinks(files fs.FS, name, page string) []string {
	var broken []string
	prose := markdownCode.ReplaceAllString(markdownFence.ReplaceAllString(page, ""), "")
	for _, link := range markdownLink.FindAllStringSubmatch(prose, -1) {
		if strings.Contains(link[1], "://") {
			continue
		}
		file, anchor, hasAnchor := strings.Cut(link[1], "#")
		target := name
		if file != "" {
			target = path.Join(path.Dir(name), file)
		}
		_, err := fs.Stat(files, target)
		found := err == nil
		if hasAnchor {
			content, err := fs.ReadFile(files, target)
			found = err == nil && slices.Contains(markdownAnchors(string(content)), anchor)
		}
		if !found {
			broken = append(broken, link[1])
		}
	}
	return broken
}

func TestDocsLinksResolve(t *testing.T) {
	repository := os.DirFS("..")
	pages := []string{"README.md", "SECURITY.md"}
	err := fs.WalkDir(repository, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range pages {
		for _, link := range brokenLinks(repository, name, readPage(t, name)) {
			t.Errorf("%s links to %s, which does not exist", name, link)
		}
	}
}

func TestDocsLinkCheckFindsBrokenLinks(t *testing.T) {
	const page = "# Top\n" +
		"[a](b.md) [a](b.md#the-sbxyaml-file) [a](b.md#twice-1) [a](#top) [a](../docs) [a](https://example.com/#x) `[a](code.md)`\n" +
		"```\n[a](fenced.md)\n```\n" +
		"[a](gone.md) [`a`](b.md#gone) [a](b.md#comment) [a](#twice) [a](../../b.md)\n\n[label]: lost.md\n"
	files := fstest.MapFS{
		"docs/a.md": {Data: []byte(page)},
		"docs/b.md": {Data: []byte("## The `.sbx.yaml` file\n## Twice\n## Twice\n```sh\n# comment\n```\n")},
	}
	want := []string{"gone.md", "b.md#gone", "b.md#comment", "#twice", "../../b.md", "lost.md"}
	if got := brokenLinks(files, "docs/a.md", page); !slices.Equal(got, want) {
		t.Errorf("broken links are %q, want %q", got, want)
	}
}
