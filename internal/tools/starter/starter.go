// Package starter writes the first policy of a project, for "sbx init".
package starter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/profile"
)

// Starter is a first policy for a workspace, not yet written.
type Starter struct {
	Path    string
	Content []byte
	// Notices are not yet escaped.
	Notices []string

	dirs profile.Dirs
}

// New proposes a policy for a workspace, which is found as for a run if
// it is "". It reads no existing policy, so a broken one can be replaced.
func New(ctx context.Context, workspace string) (*Starter, error) {
	workspace, dirs, err := profile.Locate(profile.Options{Flags: profile.Flags{Workspace: workspace}})
	if err != nil {
		return nil, err
	}
	tools := toolchain.New(toolchain.Host{
		Workspace: workspace, Home: dirs.Home, CacheRoot: dirs.Cache, Getenv: os.Getenv,
		Paths: safefile.NewResolver(dirs.State, workspace, dirs.Cache),
	})
	projects, err := tools.Detect(ctx, os.Environ())
	if err != nil {
		return nil, fmt.Errorf("cannot look at the project: %w", err)
	}
	document, notices := propose(projects)
	notices = append(notices, tools.ProjectRegistryNotices(projects)...)
	content, err := document.YAML()
	return &Starter{Path: filepath.Join(workspace, profile.FileName), Content: content, Notices: notices, dirs: dirs}, err
}

// Save writes the policy and trusts it. Unless replace is set, it keeps a file
// that is already there.
func (s *Starter) Save(replace bool) error {
	workspace := filepath.Dir(s.Path)
	root, err := safefile.OpenRoot(workspace)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if _, err := root.Lstat(profile.FileName); !replace && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s already exists\nedit it, see the proposal with --print, or replace it with --force", s.Path)
	}
	// Trust comes first: if it fails, no file is left that only half works.
	if err := profile.Trust(s.dirs, workspace, s.Content); err != nil {
		return err
	}
	if err := safefile.Replace(root, profile.FileName, safefile.NewFile{Content: s.Content, Mode: 0o644}); err != nil {
		return fmt.Errorf("cannot write %s: %w", s.Path, err)
	}
	return nil
}
