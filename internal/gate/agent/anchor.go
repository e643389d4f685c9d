package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// pinLife is how long an unused session keeps its directory.
const pinLife = 90 * 24 * time.Hour

// anchor is the directory from which the workspace is found. The current one
// will not do, since it follows the agent's cd.
type anchor struct {
	dir string
	// firm is false if dir is the current directory after all. The agent is then
	// not allowed to leave the workspace.
	firm bool
}

func (h Hook) anchor(c call) (anchor, error) {
	if dir := cmp.Or(h.Workspace, c.projectDir()); dir != "" {
		return anchor{dir, true}, checkAbsolute(dir)
	}
	cwd := c.cwd
	// Codex reports the directory that its model chose for the call, but starts its
	// hooks in the one that the user chose.
	if cwd == "" || c.agent == Codex {
		var err error
		if cwd, err = os.Getwd(); err != nil {
			return anchor{}, err
		}
	}
	if err := checkAbsolute(cwd); err != nil || c.session == "" {
		return anchor{dir: cwd}, err
	}
	dir, err := pin(h.Dirs, c.agent, c.session, cwd)
	return anchor{dir, true}, err
}

func checkAbsolute(dir string) error {
	if !filepath.IsAbs(dir) {
		return fmt.Errorf("the agent's directory %q is not an absolute path", dir)
	}
	return nil
}

// projectDir returns the folder that the user opened, if the agent tells.
func (c call) projectDir() string {
	for _, root := range c.roots {
		if filepath.IsAbs(root) && isDirBelow(c.cwd, root) {
			return root
		}
	}
	if len(c.roots) > 0 {
		return c.roots[0]
	}
	return os.Getenv(c.agent.projectVariable())
}

// pin returns the directory in which a session made its first call. That call
// came through here before any cd could run.
func pin(dirs profile.Dirs, agent Agent, session, cwd string) (string, error) {
	type record struct {
		Dir string `json:"dir"`
	}
	path := filepath.Join(dirs.State, "sessions", safefile.RecordName(string(agent), session))
	pinned, err := safefile.ReadRecord[record](path)
	switch {
	case err == nil:
		_ = os.Chtimes(path, time.Time{}, time.Now()) // keeps it from being pruned
		return pinned.Dir, nil
	case errors.Is(err, fs.ErrNotExist):
		safefile.PruneRecords(filepath.Dir(path), pinLife)
		err = safefile.WriteRecord(path, record{cwd})
	}
	if err != nil {
		return "", fmt.Errorf("cannot keep the session's workspace: %w; make that directory writable and free some space, or add --workspace DIR to the hook's command", err)
	}
	return cwd, nil
}

// isDirBelow reports whether dir is a directory that really lies in root.
func isDirBelow(dir, root string) bool {
	if !filepath.IsAbs(dir) {
		return false
	}
	dir, errDir := filepath.EvalSymlinks(dir + "/.")
	root, errRoot := filepath.EvalSymlinks(root)
	return errDir == nil && errRoot == nil && access.Within(dir, root)
}

// staysInside reports whether a lone cd certainly ends in the workspace, whether
// the shell takes ".." by name or by link.
func staysInside(line, cwd, workspace string) bool {
	words, ok := command.Literal(line)
	if !ok || len(words) != 2 || words[1] == "" || words[1][0] == '-' {
		return false
	}
	target := words[1]
	if !filepath.IsAbs(target) {
		target = cwd + "/" + target
	}
	return isDirBelow(target, workspace) && isDirBelow(filepath.Clean(target), workspace)
}
