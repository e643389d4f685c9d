package execute

import (
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/grants/effective"
)

// searchers open each file of a tree just as Python opens its settings, so only their
// name tells them apart. One that is missing here works all the same, more slowly.
var searchers = []string{"rg", "fd", "fdfind", "ast-grep"}

func namesASearcher(command []string) bool {
	return slices.ContainsFunc(effective.Words(command), func(word string) bool { return slices.Contains(searchers, filepath.Base(word)) })
}
