package attempt

import (
	"os"
	"path/filepath"
)

// processStrings returns the variables and the command line of each process that shows them.
func processStrings() (found [][]byte) {
	for _, pattern := range []string{"/proc/[0-9]*/environ", "/proc/[0-9]*/cmdline"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			content, _ := os.ReadFile(path)
			found = append(found, content)
		}
	}
	return found
}
