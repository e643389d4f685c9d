// Package autorun knows the files that editors, agents and shells act on
// outside the sandbox without anybody reviewing them first. Those that run code
// with no further consent are protected. The rest stay writable, and are named
// when a run changes them. Package gitrepo does the same for git.
package autorun

import (
	"regexp"
	"sync"
)

// treatment is what sbx does about a file.
type treatment uint8

const (
	protect treatment = iota + 1
	announce
)

// row is a group of files that share a reason.
type row struct {
	treatment treatment
	// paths are separated by spaces, and "\ " is a space in a name. Each starts at a
	// project's directory, at ~ or at a $VARIABLE. Directories around them stay
	// writable, since projects track other files there.
	paths string
	// reason completes the sentence "The command changed FILE, which…".
	reason string
	// only, if set, picks the lines that matter.
	only func() *regexp.Regexp
}

// defaults are where programs look when a variable is not set. Both places count.
var defaults = map[string]string{
	"XDG_CONFIG_HOME": "~/.config", "XDG_DATA_HOME": "~/.local/share", "ZDOTDIR": "~",
	"CLAUDE_CONFIG_DIR": "~/.claude", "CODEX_HOME": "~/.codex", "GEMINI_CLI_HOME": "~", "COPILOT_HOME": "~/.copilot",
}

// loadsCode matches a line of a dotenv file that makes programs load other code.
var loadsCode = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[\s\x{feff}]*(export\s+)?(BASH_ENV|ENV|PATH|SHELL|ZDOTDIR|HOME|EDITOR|VISUAL|PAGER|PROMPT_COMMAND|NODE_(OPTIONS|PATH)|` +
		`PYTHON(PATH|HOME|STARTUP)|RUBYOPT|PERL5(OPT|LIB)|JAVA_TOOL_OPTIONS|(LD|DYLD|XDG)_\w+|GIT_(CONFIG|SSH|EXEC|EXTERNAL|ASKPASS|PAGER|EDITOR|DIR)\w*|GEMINI_(CLI|SANDBOX)\w*)\s*[=:].*$`)
})

var table = []row{
	// In a project.
	{protect, ".vscode/settings.json .vscode/tasks.json .vscode/launch.json .vscode/mcp.json", "names tasks, tools and servers that VS Code starts", nil},
	{protect, ".idea/workspace.xml .idea/watcherTasks.xml", "names programs that JetBrains editors start", nil},
	{protect, ".zed/settings.json .zed/tasks.json", "names tasks and language servers that Zed starts", nil},
	{protect, ".mcp.json .github/mcp.json .github/lsp.json .cursor/mcp.json", "names servers that an agent starts", nil},
	{protect, ".claude/settings.json .claude/settings.local.json .claude/hooks", "holds Claude Code's hooks and permissions", nil},
	{protect, ".claude/agents .claude/skills .claude/commands", "can give Claude Code hooks, servers and inline commands", nil},
	{protect, ".codex/config.toml .codex/hooks.json .codex/rules", "holds Codex's hooks, servers and permissions", nil},
	{protect, ".cursor/hooks.json .cursor/cli.json .cursor/sandbox.json", "holds Cursor's hooks and permissions", nil},
	{protect, ".gemini/settings.json .gemini/policies .gemini/agents .gemini/extensions", "holds Gemini CLI's hooks, servers and permissions", nil},
	{protect, ".gemini/.env", "sets variables such as BASH_ENV for all that Gemini CLI runs", nil},
	{protect, ".github/hooks .github/agents .github/extensions .github/copilot/settings.json .github/copilot/settings.local.json", "holds Copilot's hooks, servers and extensions", nil},
	{protect, `opencode.json opencode.jsonc .opencode/opencode.json .opencode/opencode.jsonc .opencode/package.json .opencode/plugin .opencode/plugins
		.opencode/tool .opencode/tools .opencode/agent .opencode/agents .opencode/command .opencode/commands`, "holds code that OpenCode loads, or its permissions", nil},
	{protect, "mise.toml mise.local.toml .mise.toml .mise.local.toml .mise/config.toml mise/config.toml .config/mise.toml .config/mise",
		"mise runs when you enter the directory; it trusts the path, whatever the content", nil},

	{announce, ".sbx.yaml", "is the project's policy", nil}, // protected too, where the host can
	{announce, ".envrc", "direnv runs once you allow it again", nil},
	{announce, ".env", "now sets a variable that makes programs load other code; Gemini CLI and some shells read it", loadsCode},
	{announce, ".devcontainer .devcontainer.json", "can run commands on the host when you open the container", nil},
	{announce, ".nvim.lua .exrc .dir-locals.el", "your editor runs once you trust it", nil},
	{announce, "lefthook.yml lefthook.yaml .lefthook.yml lefthook-local.yml .pre-commit-config.yaml", "names what an installed git hook runs", nil},
	{announce, ".gemini/commands", "runs a shell line when you type that command in Gemini CLI", nil},
	{announce, `AGENTS.md CLAUDE.md CLAUDE.local.md GEMINI.md .cursorrules .cursor/rules .cursor/commands .claude/CLAUDE.md .claude/rules .agents/skills .codex/skills
		.gemini/skills .opencode/skills .github/skills .github/instructions .github/copilot-instructions.md`, "agents follow as instructions in later sessions", nil},

	// In home. These matter where a policy makes them writable, or where they are
	// links into the workspace, as with a dotfiles repository.
	{protect, `~/.profile ~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_logout ~/.bash_aliases ~/.bash_completion ~/.bashrc.d $XDG_DATA_HOME/bash-completion
		$ZDOTDIR/.zshenv $ZDOTDIR/.zprofile $ZDOTDIR/.zshrc $ZDOTDIR/.zlogin $ZDOTDIR/.zlogout ~/.oh-my-zsh $XDG_CONFIG_HOME/zsh
		~/.kshrc ~/.mkshrc ~/.shrc ~/.cshrc ~/.tcshrc ~/.login ~/.logout ~/.xonshrc ~/.inputrc $BASH_ENV $ENV
		$XDG_CONFIG_HOME/fish $XDG_DATA_HOME/fish/vendor_conf.d $XDG_CONFIG_HOME/nushell $XDG_CONFIG_HOME/elvish $XDG_CONFIG_HOME/powershell $XDG_CONFIG_HOME/xonsh`,
		"a shell runs when it starts", nil},
	{protect, `$XDG_CONFIG_HOME/direnv $XDG_DATA_HOME/direnv ~/.direnvrc $XDG_CONFIG_HOME/mise $XDG_CONFIG_HOME/starship.toml ~/.tmux.conf $XDG_CONFIG_HOME/tmux`,
		"runs at a shell's prompt or in a new terminal", nil},
	{protect, `$XDG_CONFIG_HOME/autostart $XDG_CONFIG_HOME/systemd $XDG_DATA_HOME/systemd $XDG_CONFIG_HOME/environment.d ~/.pam_environment
		~/.xprofile ~/.xinitrc ~/.xsession ~/.xsessionrc ~/Library/LaunchAgents`, "runs when you log in", nil},
	{protect, "~/.local/bin ~/bin", programsReason, nil},
	{protect, "~/.gitconfig $XDG_CONFIG_HOME/git", "names programs that git runs", nil},
	{protect, `$XDG_CONFIG_HOME/Code/User/settings.json $XDG_CONFIG_HOME/Code/User/mcp.json $XDG_CONFIG_HOME/Code/User/tasks.json ~/.vscode/extensions
		~/Library/Application\ Support/Code/User $XDG_CONFIG_HOME/zed ~/.vimrc ~/.vim $XDG_CONFIG_HOME/nvim ~/.emacs ~/.emacs.d/init.el`, "your editor runs when it starts", nil},
	{protect, `$CLAUDE_CONFIG_DIR/settings.json $CLAUDE_CONFIG_DIR/hooks $CLAUDE_CONFIG_DIR/shell-snapshots $CLAUDE_CONFIG_DIR/agents $CLAUDE_CONFIG_DIR/skills
		$CLAUDE_CONFIG_DIR/commands $CLAUDE_CONFIG_DIR/plugins $CLAUDE_CONFIG_DIR/.claude.json`, "holds hooks, servers or commands for Claude Code in every project", nil},
	{protect, `$CODEX_HOME/config.toml $CODEX_HOME/hooks.json $CODEX_HOME/rules $CODEX_HOME/.env $CODEX_HOME/shell_snapshots $CODEX_HOME/plugins`,
		"holds hooks, servers or variables for Codex in every project", nil},
	{protect, `$GEMINI_CLI_HOME/.gemini/settings.json $GEMINI_CLI_HOME/.gemini/policies $GEMINI_CLI_HOME/.gemini/extensions $GEMINI_CLI_HOME/.gemini/agents
		$GEMINI_CLI_HOME/.gemini/.env $GEMINI_CLI_HOME/.gemini/trustedFolders.json`, "holds hooks, servers or variables for Gemini CLI in every project", nil},
	{protect, `$COPILOT_HOME/hooks $COPILOT_HOME/settings.json $COPILOT_HOME/mcp-config.json $COPILOT_HOME/lsp-config.json $COPILOT_HOME/agents
		$COPILOT_HOME/extensions $COPILOT_HOME/installed-plugins`, "holds hooks, servers or extensions for Copilot in every project", nil},
	{protect, "~/.cursor/hooks.json ~/.cursor/mcp.json ~/.cursor/cli-config.json ~/.cursor/sandbox.json $XDG_CONFIG_HOME/cursor", "holds Cursor's hooks, servers and permissions", nil},
	{protect, "$XDG_CONFIG_HOME/opencode $OPENCODE_CONFIG $OPENCODE_CONFIG_DIR", "holds code that OpenCode loads in every project", nil},

	// An agent keeps its own state in these too, so a policy may have to grant them.
	{announce, "~/.claude.json $CLAUDE_CONFIG_DIR/.claude.json", "can name MCP servers that Claude Code starts", nil},
	{announce, "$COPILOT_HOME/config.json", "lists Copilot's plug-ins and trusted folders", nil},
	{announce, "$GEMINI_CLI_HOME/.env", "now sets a variable that makes programs load other code; Gemini CLI reads it", loadsCode},
	{announce, `$CLAUDE_CONFIG_DIR/CLAUDE.md $CLAUDE_CONFIG_DIR/rules $CODEX_HOME/AGENTS.md $CODEX_HOME/skills $GEMINI_CLI_HOME/.gemini/GEMINI.md
		$GEMINI_CLI_HOME/.gemini/commands $GEMINI_CLI_HOME/.gemini/skills $COPILOT_HOME/copilot-instructions.md $COPILOT_HOME/skills ~/.agents/skills`,
		"agents follow as instructions in every project", nil},
}

// programsReason marks the directories whose links are not followed: they often
// lead to what the workspace builds.
const programsReason = "holds programs on your PATH"

// WatchNames are the names that tools also look for in a project's subdirectories.
var WatchNames = []string{".envrc", "mise.toml", ".mise.toml", ".mcp.json", ".claude", ".gemini", ".codex", ".opencode"}
