package gitrepo

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// stagingName is where sbx writes its copy of a config before renaming it. The
// name is protected: otherwise the command could swap the file in between.
const stagingName = "config.sbx-new"

// Rewriter lets git record harmless settings in a config that the command cannot
// write, and Git LFS have its hook.
type Rewriter struct {
	repo  *Repo
	files *access.Rules
	mu    sync.Mutex // serialises Rewrite
	// asked is true once Rewrite has been called, which takes a supervisor.
	asked bool
	// lfsHook is where that hook belongs, or "".
	lfsHook string
}

// Rewriter returns the Rewriter for a run under the given rules.
func (r *Repo) Rewriter(files *access.Rules) *Rewriter {
	w := &Rewriter{repo: r, files: files}
	if hook := r.missingLFSHook(); hook != "" && files.Decide(access.Write, hook).Rule.Purpose == access.GitProgram {
		w.lfsHook = hook
	}
	return w
}

// Paths lists the files that Rewrite takes. Nothing but a built-in deny protects them.
func (w *Rewriter) Paths() []string {
	if w.lfsHook != "" {
		return append(w.configs(), w.lfsHook)
	}
	return w.configs()
}

func (w *Rewriter) configs() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.repo.repositories)), func(path string) bool { return !w.covers(path) })
}

func (w *Rewriter) covers(path string) bool {
	verdict := w.files.Decide(access.Write, path)
	return w.repo.repositories[path] != nil && !verdict.Allowed && verdict.Rule.Class == access.Builtin &&
		w.files.Decide(access.Write, path+".lock").Allowed
}

// Rewrite stores the settings of untrusted in the config at path, if all that
// differ are harmless.
func (w *Rewriter) Rewrite(path string, untrusted []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if path == w.lfsHook {
		w.InstallLFSHook()
		return errors.New("a command cannot choose a hook's content")
	}
	w.asked = true
	if !w.covers(path) {
		return fmt.Errorf("%s is not the config of one of the workspace's repositories", path)
	}
	if len(untrusted) > maxConfigSize {
		return fmt.Errorf("the new config is larger than %d KiB", maxConfigSize>>10)
	}
	dir, err := safefile.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	if now, err := dir.Stat("."); err != nil || !os.SameFile(now, w.repo.repositories[path].info) {
		return fmt.Errorf("%s was replaced during the run", filepath.Dir(path))
	}
	info, err := dir.Lstat("config")
	if err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s: %w", path, safefile.ErrNotRegular)
	}
	current, err := dir.ReadFile("config")
	if err != nil {
		return err
	}
	updated, err := applyChanges(string(current), string(untrusted), w.judge(path))
	if err != nil || updated == string(current) {
		return err
	}
	return w.store(dir, updated, info)
}

// judge returns the test for a new value in the config at path. It is stricter than
// the review: this is the user's own repository, which they go on using meanwhile.
func (w *Rewriter) judge(path string) func(entry, []entry) bool {
	var named map[string]bool
	return func(e entry, after []entry) bool {
		if named == nil {
			named = remoteNames(w.repo.withGlobal(after))
		}
		if gitDir := filepath.Dir(path); e.name() == "core.worktree" {
			return strings.Contains(gitDir, "/.git/") && isOwnCheckout(e, gitDir, safefile.NewResolver(""))
		}
		// A push to a directory runs the hooks there, and /dev/null turns the user's off.
		return isHarmless(e) && localRemote(e, named) == "" && e.name() != "core.hookspath" && !makesBare(e)
	}
}

// Unsaved returns a notice if a command line that succeeded, split into words,
// asked git to track a branch on a host that could not let it. git carries on.
func (w *Rewriter) Unsaved(words []string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	says := func(word string) bool { return slices.Contains(words, word) }
	tracks := says("push") && !says("stash") && !says("--dry-run") && (slices.ContainsFunc(words, isUpstreamFlag) || says("--set-upstream")) ||
		(says("switch") || says("checkout") || says("branch")) && says("--track")
	if w.asked || !tracks || !says("git") || len(w.configs()) == 0 {
		return nil
	}
	return []string{"if git could not write its config, the tracking branch was not saved: the file is protected [built-in: git config]; " +
		"run \"git branch --set-upstream-to\" outside the sandbox, or allow with --allow-write .git/config"}
}

// isUpstreamFlag finds -u, also among other letters.
func isUpstreamFlag(word string) bool {
	return strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && strings.Contains(word, "u")
}

func (w *Rewriter) store(dir *os.Root, content string, old os.FileInfo) error {
	// Under "protect: existing" an absent name is not protected, but hooks/ has.
	for _, staging := range []string{stagingName, "hooks/" + stagingName} {
		parent, err := dir.Lstat(filepath.Dir(staging))
		if err != nil || !parent.IsDir() || w.files.Decide(access.Write, dir.Name()+"/"+staging).Allowed {
			continue
		}
		_ = dir.Remove(staging) // left by a run that was killed here
		return safefile.Replace(dir, "config", safefile.NewFile{Content: []byte(content), Mode: old.Mode().Perm(), Like: old, Staging: staging})
	}
	return errors.New("the git directory has no protected place in which to prepare the new config")
}
