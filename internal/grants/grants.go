// Package grants works out the rules that nobody writes: what git and the
// toolchains need, and which files must stay unwritable because other programs
// run them outside the sandbox. profile.Load adds them to every profile.
package grants

import (
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/autorun"
	"github.com/sbx-run/sbx/internal/grants/gitrepo"
	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/profile/access"
)

// CacheVariable tells an sbx inside the sandbox which cache the tools use.
const CacheVariable = "SBX_CACHE"

// Site is where a command is to run. Its paths are absolute and free of links.
type Site struct {
	Workspace, Dir, Home string
	// State and Cache are sbx's own directories.
	State, Cache string
	// Getenv reads the unfiltered environment, with what the policy sets.
	Getenv func(string) string
	// UserGetenv reads it without that, as the user's other programs do.
	UserGetenv func(string) string
	Paths      *safefile.Resolver
	// Writable are the paths that the policy grants for writing, and Sockets the
	// Unix sockets that it allows.
	Writable, Sockets []string

	Darwin   bool
	ReadOnly bool // the workspace is not writable
	ForRun   bool // make what a run needs
	Nested   bool // this process is itself in a sandbox
}

// Derived is what follows from a Site.
type Derived struct {
	// Rules may pass through links, and may name paths that do not exist.
	Rules []access.Rule
	// Upcoming are grants for directories that the first run will make.
	Upcoming []access.Rule
	// IfWritable are denials that matter only where another rule allows writing.
	IfWritable []access.Rule

	Site    Site
	AutoRun autorun.Site
	Repo    *gitrepo.Repo
	Tools   *toolchain.Tools
	// Cache is "" where none can be kept, as in a read-only home.
	Cache toolchain.Cache
	// AgentWithheld is true if the user has an SSH agent and the command has not.
	AgentWithheld bool
}

// Derive fails if it cannot tell what needs protecting.
func Derive(site Site) (*Derived, error) {
	d := &Derived{Site: site}
	d.AutoRun = autorun.NewSite(site.projects(), site.Home, site.UserGetenv, site.Getenv)
	d.Rules, d.IfWritable = d.AutoRun.Rules(site.Paths)
	for _, dir := range d.AutoRun.Projects {
		d.Rules = append(d.Rules, access.Rule{Path: dir + "/.sbx.yaml", Effect: access.DenyWrite, Class: access.Builtin, Origin: "built-in: sbx's own files"})
	}
	var err error
	d.Repo, err = gitrepo.Inspect(site.forGit(), site.Paths)
	// Inside a sandbox some of git's files may be closed, and the outer run protects them.
	if err != nil && !site.Nested {
		return nil, err
	}
	d.Tools = toolchain.New(toolchain.Host{
		Workspace: site.Workspace, Dir: site.Dir, Home: site.Home, CacheRoot: site.Cache, Getenv: site.Getenv, Paths: site.Paths,
	})
	d.Rules = slices.Concat(d.Rules, d.Repo.Rules, d.Tools.Rules(), d.sshAgentRules())
	switch d.Cache = site.chooseCache(); {
	case d.Cache == "":
	case site.ForRun || site.Nested:
		d.Rules = append(d.Rules, d.Cache.Rules()...)
	default:
		d.Upcoming = d.Cache.Rules()
	}
	return d, nil
}

// projects returns the directories in which a person may later start an editor or
// an agent: the workspace, those down to the current one, and granted projects.
func (s Site) projects() []string {
	dirs := []string{s.Workspace}
	for dir := s.Dir; dir != s.Workspace && access.Within(dir, s.Workspace); dir = access.Parent(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range s.Writable {
		marked := func(name string) bool { return s.Paths.Lstat(dir + "/" + name).Exists }
		if slices.ContainsFunc(safefile.ProjectMarkers, marked) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (s Site) forGit() gitrepo.Site {
	site := gitrepo.Site{Workspace: s.Workspace, Dir: s.Dir, Home: s.Home, Granted: s.Writable, ReadOnly: s.ReadOnly, Env: map[string]string{}}
	if s.ForRun {
		site.State = s.State
	}
	for _, name := range gitrepo.Variables {
		site.Env[name] = s.Getenv(name)
	}
	site.AutoRun = append(autorun.ProtectedIn(s.Workspace), s.Workspace+"/.sbx.yaml")
	return site
}

func (s Site) chooseCache() toolchain.Cache {
	if s.Nested {
		// The variable may lie, but the outer sandbox bounds what it can open.
		if outer := s.Getenv(CacheVariable); filepath.IsAbs(outer) {
			return toolchain.Cache(outer)
		}
		return ""
	}
	cache := toolchain.CacheFor(s.Cache, s.Workspace)
	if s.ForRun && cache.Create(s.Workspace) != nil {
		return ""
	}
	return cache
}

// sshAgentRules open the public files that go with a granted SSH agent, so that
// ssh can check a server and git can sign. Only a Named grant reaches into ~/.ssh.
func (d *Derived) sshAgentRules() []access.Rule {
	agent := d.Site.Getenv("SSH_AUTH_SOCK")
	if d.AgentWithheld = agent != ""; agent == "" || len(d.Site.Sockets) == 0 {
		return nil
	}
	socket, err := d.Site.Paths.Resolve(agent)
	if err != nil || !slices.Contains(d.Site.Sockets, socket.Path) {
		return nil
	}
	d.AgentWithheld = false
	var rules []access.Rule
	for _, path := range append(slices.Clone(d.Repo.PublicKeys), KnownHosts(d.Site.Home)) {
		rules = append(rules, access.Rule{Path: path, Effect: access.AllowRead, Class: access.Named, Origin: "built-in: comes with the SSH agent"})
	}
	return rules
}

// KnownHosts is the file in which ssh keeps the keys of servers.
func KnownHosts(home string) string { return home + "/.ssh/known_hosts" }

// Carrier is embedded in a profile, so that sbx's own packages can get at what
// was derived for it without that being part of the public API.
type Carrier struct{ derived *Derived }

// Carry returns the Carrier for d.
func Carry(d *Derived) Carrier { return Carrier{d} }

func (c Carrier) carried() *Derived { return c.derived }

// Of returns what was derived for a profile that profile.Load made.
func Of(profile interface{ carried() *Derived }) *Derived { return profile.carried() }
