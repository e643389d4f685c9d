package bench

import (
	"io/fs"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// searchRows are what an agent does most, on Go's source tree. The shortest take
// about as long as sbx takes to start, so each is also timed inside the sandbox.
func searchRows() (rows []row) {
	for _, search := range [][2]string{
		{"grep", "grep -r func.main src"}, {"find", "find src -name *_test.go"},
		{"git-status", "git status --short"}, {"ripgrep", "rg func.main src"},
	} {
		limit := func(harness.Host, form) float64 { return 1.2 }
		setUp := searchGoSource(strings.Fields(search[1]))
		rows = append(rows, row{"search-" + search[0], 31, limit, setUp}, row{"search-" + search[0] + "-inside", 31, limit, timedInside(setUp)})
	}
	return rows
}

func searchGoSource(args []string) setUp {
	return func(t *testing.T, w *harness.World) comparison {
		w.Need(args[0])
		copyGoSource(t, w)
		// Files as new as the index would be read again by every git status, and a
		// collection in the background would take one of the processors.
		w.BareSh("find src -exec touch -d yesterday {} + && git add src && git -c gc.auto=0 commit -qm source && sync -f .").OK()
		c := againstBare(job{args: args}, "")
		c.forms = []form{hook, step}
		return c
	}
}

// copyGoSource copies all of it at full scale, and otherwise its first files.
func copyGoSource(t *testing.T, w *harness.World) {
	root, err := osexec.Command("go", "env", "GOROOT").Output()
	must(t, err)
	source, left := os.DirFS(strings.TrimSpace(string(root))), scaled(20_000)
	must(t, fs.WalkDir(source, "src", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if left--; left < 0 {
			return filepath.SkipAll
		}
		content, err := fs.ReadFile(source, name)
		w.Write(name, string(content))
		return err
	}))
	w.Write("src/main_test.go", "func main\n") // so that each search finds something
}
