package launch

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/term"
)

// inheritedFiles returns the paths behind the command's descriptors, and those
// of them that are terminals.
func inheritedFiles(descriptors map[int]int) (files, terminals []string) {
	for _, fd := range slices.Sorted(maps.Values(descriptors)) {
		path := descriptorPath(fd)
		if !strings.HasPrefix(path, "/") {
			continue
		}
		files = append(files, path)
		if term.IsTerminal(fd) {
			terminals = append(terminals, path)
		}
	}
	return files, terminals
}
