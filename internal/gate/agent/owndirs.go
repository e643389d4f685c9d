package agent

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// ownDir is a place where an agent has its model keep or read plans, memory,
// skills and long output. Its file tools need no grant there, but a deny holds.
type ownDir struct {
	path     string
	writable bool
	// named, if set, keeps to the files directly in path whose name holds it.
	named string
}

func (d ownDir) opens(op access.Op, path string) bool {
	if d.named != "" && (filepath.Dir(path) != d.path || !strings.Contains(filepath.Base(path), d.named)) {
		return false
	}
	return access.Within(path, d.path) && (op == access.Read || d.writable)
}

// ownDirs returns resolved paths. It leaves out other projects' and sessions'
// files where the agent keeps them apart.
func (c call) ownDirs(policy *profile.Profile, files *safefile.Resolver) []ownDir {
	var dirs []ownDir
	const read, write = false, true
	add := func(writable bool, base string, names ...string) {
		for _, name := range names {
			dirs = append(dirs, ownDir{path: filepath.Join(base, name), writable: writable})
		}
	}
	home := policy.Dirs.Home
	settings := c.agent.SettingsDir(home)
	add(read, home, ".agents/skills", ".claude/skills")
	switch c.agent {
	case Claude:
		add(read, settings, "CLAUDE.md", "skills", "agents", "commands", "rules", "plugins", "tasks", "teams", "image-cache")
		add(write, settings, "plans", "agent-memory")
		temp := filepath.Join(cmp.Or(os.Getenv("CLAUDE_CODE_TMPDIR"), hostTemp()), "claude-"+strconv.Itoa(os.Getuid()))
		add(read, temp, "bundled-skills")
		for _, project := range c.claudeProjects(policy.Workspace, files) {
			add(read, settings, "projects/"+project)
			add(write, settings, "projects/"+project+"/memory")
			add(write, temp, project)
		}
	case Gemini:
		add(read, settings, "skills", "extensions")
		add(write, settings, "GEMINI.md")
		if project, ok := childOf(filepath.Join(settings, "tmp"), c.transcript); ok {
			add(read, settings, "tmp/"+project)
			add(write, filepath.Join(settings, "tmp", project), "memory", "plans", filepath.Base("/"+c.session)+"/plans")
		}
	case Copilot:
		add(read, settings, "skills", "installed-plugins")
		if filepath.IsLocal(c.session) {
			add(write, settings, "session-state/"+c.session)
		}
		dirs = append(dirs, ownDir{path: hostTemp(), named: "copilot-tool-output-"})
	case Codex:
		add(read, settings, "skills", "generated_images")
		add(write, settings, "memories")
	case OpenCode:
		data := filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local/share")), "opencode")
		add(read, settings, "skill", "skills")
		add(read, data, "tool-output")
		add(write, data, "plans")
		add(write, hostTemp(), "opencode")
	case Cursor:
		add(read, settings, "skills", "skills-cursor", "projects/"+strings.Trim(dashed(policy.Workspace), "-"))
		add(write, settings, "plans")
	case VSCode:
		add(read, home, ".copilot/skills")
		add(read, settings, "prompts")
	}
	// A link that a command made must not move one of these elsewhere.
	var resolved []ownDir
	for _, dir := range dirs {
		if to, err := files.Resolve(dir.path); err == nil && filepath.IsAbs(dir.path) {
			dir.path = to.Path
			resolved = append(resolved, dir)
		}
	}
	return resolved
}

func hostTemp() string { return filepath.Clean(os.TempDir()) }

// claudeProjects returns the names under which Claude Code files this project. Its
// memory goes by the repository, which all worktrees share.
func (c call) claudeProjects(workspace string, files *safefile.Resolver) []string {
	projects := []string{dashed(workspace)}
	if git, _ := gitfile.FindDirs(files, workspace); git.IsWorktreeOf(files, workspace) {
		projects = append(projects, dashed(filepath.Join(git.Own, "../../..")))
	}
	if dir := filepath.Dir(c.transcript); filepath.Base(filepath.Dir(dir)) == "projects" {
		projects = append(projects, filepath.Base(dir))
	}
	return projects
}

func dashed(path string) string {
	return regexp.MustCompile(`[^a-zA-Z0-9]`).ReplaceAllString(path, "-")
}

// childOf returns the name in dir below which path lies.
func childOf(dir, path string) (string, bool) {
	rest, inside := strings.CutPrefix(filepath.Clean(path), dir+"/")
	name, _, below := strings.Cut(rest, "/")
	return name, inside && below
}
