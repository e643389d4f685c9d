package sbx

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/policyview"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Policy is a workspace and the rules for commands in it. It is safe for
// concurrent use, holds no resources, and may be kept for any length of time.
//
// Only the workspace and the options are fixed. Each command and each question
// reads the policy files and examines the workspace again, so a repository made
// after [Load] has its hooks protected, as it would under a fresh "sbx exec".
type Policy struct {
	// flags hold absolute paths, so that changing directory changes nothing.
	flags profile.Flags
	// workspace is where flags.Workspace led when the policy was loaded.
	workspace string
	// dir is where commands start by default.
	dir             string
	chosenWorkspace bool
	notices         []string
}

// Load finds the workspace and checks that its policy loads. That is the policy
// of "sbx exec", with the rules for git and the toolchains. Load changes no file.
func Load(options Options) (*Policy, error) {
	p := &Policy{flags: options.flags(), chosenWorkspace: options.Workspace != ""}
	if err := p.locate(); err != nil {
		return nil, err
	}
	loaded, err := p.Profile()
	if err != nil {
		return nil, err
	}
	p.notices = loaded.Notices
	if run.Inside() {
		if p.notices, err = execute.CheckNested(p.flags); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// locate settles all that depends on the current directory.
func (p *Policy) locate() (err error) {
	if p.dir, err = os.Getwd(); err != nil {
		return fmt.Errorf("cannot find the current directory: %w", err)
	}
	var dirs profile.Dirs
	if p.workspace, dirs, err = run.Locate(p.flags, ""); err != nil {
		return err
	}
	absolute := func(path string) string {
		if path == "~" || strings.HasPrefix(path, "~/") {
			return dirs.Home + path[1:]
		} else if !filepath.IsAbs(path) {
			return p.dir + "/" + path // not cleaned: what ".." means depends on the links before it
		}
		return path
	}
	for i, path := range p.flags.Policies {
		p.flags.Policies[i] = absolute(path)
		// A pipe would be empty the second time, and its restrictions gone.
		if info, err := os.Stat(p.flags.Policies[i]); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("the policy %s is not a regular file, and is read again for each command; save it to one", path)
		}
	}
	if p.chosenWorkspace {
		p.flags.Workspace = absolute(p.flags.Workspace)
	} else {
		p.flags.Workspace = p.workspace
	}
	if current, err := filepath.EvalSymlinks(p.dir); err != nil || !access.Within(current, p.workspace) {
		p.dir = p.flags.Workspace
	}
	return nil
}

// checkPlace refuses the tricks that an earlier command can play with links:
// moving the workspace, or leading a directory in it to somewhere else.
func (p *Policy) checkPlace(dir string) error {
	if now, err := filepath.EvalSymlinks(p.flags.Workspace); err != nil {
		return fmt.Errorf("cannot find the workspace: %w", err)
	} else if now != p.workspace {
		return fmt.Errorf("the workspace %s now leads to %s; if that is intended, load the policy again", p.flags.Workspace, now)
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return fmt.Errorf("cannot find the working directory: %w", err)
	}
	dir = filepath.Clean(dir)
	if (access.Within(dir, p.workspace) || access.Within(dir, filepath.Clean(p.flags.Workspace))) && !access.Within(resolved, p.workspace) {
		return fmt.Errorf("the working directory %s leads out of the workspace to %s, through a link that an earlier command may have planted; "+
			"if that is intended, name the target", dir, resolved)
	}
	return nil
}

// resolve loads the policy afresh with load, for a command that starts in dir.
func (p *Policy) resolve(dir string, load func() (*effective.Policy, error)) (*effective.Policy, error) {
	if err := p.checkPlace(dir); err != nil {
		return nil, err
	}
	loaded, err := load()
	if err == nil && loaded.Profile.Workspace != p.workspace { // a link changed just now
		return nil, fmt.Errorf("the workspace %s moved while its policy was being loaded", p.flags.Workspace)
	}
	return loaded, err
}

// Workspace returns the workspace's absolute path, without symbolic links.
func (p *Policy) Workspace() string { return p.workspace }

// Notices returns what the user should be told about the policy as [Load] found
// it, such as that an untrusted .sbx.yaml asked for a grant in vain.
func (p *Policy) Notices() []string { return slices.Clone(p.notices) }

// Profile returns all the rules that a command would get now.
func (p *Policy) Profile() (*profile.Profile, error) {
	loaded, err := p.resolve(p.dir, func() (*effective.Policy, error) {
		return effective.Load(p.flags, effective.Options{Dir: p.dir, Nested: run.Inside()})
	})
	if err != nil {
		return nil, err
	}
	return loaded.Profile, nil
}

// Verdict is the policy's answer to a question, as "sbx policy why" gives it. The
// zero Verdict denies. Inside another sandbox, that one's policy applies as well.
type Verdict struct {
	Allowed bool
	// NeedsApproval marks a command that is not allowed as it is, but may be approved.
	NeedsApproval bool
	// Rule, Fix and Note are for people, and as in [Denial].
	Rule, Fix, Note string
}

// CanRead says whether a command could read path. It follows links, and a
// relative path starts where commands do by default. A running command can change
// the answer at any time, so this is no way to protect the program's own file access.
func (p *Policy) CanRead(path string) (Verdict, error) { return p.why("read", path) }

// CanWrite is like [Policy.CanRead], for writing, creating and removing.
func (p *Policy) CanWrite(path string) (Verdict, error) { return p.why("write", path) }

// CanConnect says whether a command could reach HOST:PORT through the proxy. It
// looks up no name, so a run may still refuse the address that the name leads to.
func (p *Policy) CanConnect(hostPort string) (Verdict, error) { return p.why("connect", hostPort) }

// CanRun says what the command rules make of a shell line.
func (p *Policy) CanRun(line string) (Verdict, error) {
	current, err := p.Profile()
	if err != nil {
		return Verdict{}, err
	}
	verdict := command.Decide(current.Commands, line)
	return Verdict{Allowed: verdict.Action == profile.Allow, NeedsApproval: verdict.Action == profile.Ask, Rule: verdict.Reason}, nil
}

func (p *Policy) why(kind, target string) (Verdict, error) {
	current, err := p.Profile()
	if err != nil {
		return Verdict{}, err
	}
	answer, err := policyview.Why(current, kind, target)
	if err != nil {
		return Verdict{}, err
	}
	return Verdict{Allowed: answer.Allowed, Rule: answer.Rule, Fix: answer.Fix, Note: answer.Note}, nil
}
