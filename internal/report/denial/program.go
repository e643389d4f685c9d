package denial

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// AddHiddenProgram looks for the reason why a program that the host has could
// not be executed: it, or its interpreter, lies where the sandbox cannot read.
func (c *Collector) AddHiddenProgram(p *profile.Profile, program, searchPath, dir string) {
	if path := hiddenProgram(p, program, searchPath, dir); path != "" {
		c.Add(sandbox.Denial{Kind: sandbox.KindRead, Target: path})
	}
}

// hiddenProgram returns that file, or "".
func hiddenProgram(p *profile.Profile, program, searchPath, dir string) string {
	candidates := []string{program}
	if !strings.Contains(program, "/") {
		candidates = nil
		for _, entry := range filepath.SplitList(searchPath) {
			candidates = append(candidates, filepath.Join(entry, program))
		}
	}
	for _, path := range candidates {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return cmp.Or(ifHidden(p, path), ifHidden(p, interpreter(p, path)))
		}
	}
	return ""
}

// ifHidden returns the resolved path if the command cannot read it, and otherwise "".
func ifHidden(p *profile.Profile, path string) string {
	if filepath.IsAbs(path) {
		if path = resolve(path, true); !p.Files.Decide(access.Read, path).Allowed {
			return path
		}
	}
	return ""
}

// interpreter returns the program on a script's #! line, or "".
func interpreter(p *profile.Profile, script string) string {
	line, _, _ := strings.Cut(readStart(p, resolve(script, true), 256), "\n")
	if rest, ok := strings.CutPrefix(line, "#!"); ok {
		if words := strings.Fields(rest); len(words) > 0 {
			return words[0]
		}
	}
	return ""
}

// readStart returns the start of a regular file that the command could read too,
// or "". The command may have put a link or a FIFO at the resolved path.
func readStart(p *profile.Profile, resolved string, limit int64) string {
	if !p.Files.Decide(access.Read, resolved).Allowed {
		return ""
	}
	file, err := safefile.Open(resolved, os.O_RDONLY|syscall.O_NONBLOCK)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	start, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(start)
}
