package agentrun

import "github.com/sbx-run/sbx/internal/gate/agent"

// needs is what an agent must have in order to work in a sandbox.
type needs struct {
	name    string
	command []string
	// install is a command that installs it.
	install string
	// apis are the model providers that it can use. Each that has a key is opened.
	apis []api
	// login, if it has one, serves when there is no key.
	login login
	// keyless lists the first arguments with which it needs neither.
	keyless []string
	// hosts are opened in any case. routine are those that it tries and does
	// without: updates, telemetry, catalogues, and paths that start with ~/.
	hosts   []reasoned
	routine []string
	// pass names variables that it reads, and set gives some a value. In a value,
	// $STATE is its private directory.
	pass []string
	set  []reasoned
	// settings is where it looks for the user's settings, below the private directory.
	settings string
	// shown are the user's instructions, skills and extensions, below their settings
	// directory. They can be read, and are linked into the private one. A name that
	// ends in /* stands for each entry, in a directory to which the agent adds.
	shown []string
	// read are other paths that it reads, which stay where they are.
	read []reasoned
	// adapter knows the formats of its settings. An agent from a policy has none.
	adapter adapter
}

// reasoned is a host, path or NAME=VALUE, and why the agent needs it.
type reasoned struct{ value, why string }

// api is a model provider.
type api struct {
	// id is what the agent's settings call it.
	id string
	// keys are the variables that may hold a key for it, in order of preference.
	keys  []string
	hosts []reasoned
	// baseURL names the variable that moves it to another server. address is such a
	// move in the user's settings, and wins.
	baseURL, address string
	// keyOptional says that a server of the user's choice may need no key.
	keyOptional bool
	// extra marks a key that a policy adds to a built-in agent. It is not the model's.
	extra bool
	// narrow limits one of the hosts to some requests, unless the policy allows it anyway.
	narrow   string
	requests []string
}

// login is a sign-in whose tokens are refreshed in the body of a request, where
// the proxy swaps nothing.
type login struct {
	// file holds it, below the settings directory.
	file  string
	hosts []reasoned
	// how makes one inside the sandbox.
	how string
	// signIn is opened only for that.
	signIn []reasoned
}

const modelAPI = "the model's API"

var (
	anthropic = []reasoned{{"api.anthropic.com", modelAPI}}
	openAI    = []reasoned{{"api.openai.com", modelAPI}}
	google    = []reasoned{{"generativelanguage.googleapis.com", modelAPI}}
	chatGPT   = []reasoned{{"chatgpt.com", "the model's API for a ChatGPT login"}, {"auth.openai.com", "signing in, and refreshing the login"}}
	copilot   = []reasoned{{"*.githubcopilot.com", modelAPI}, {"api.github.com", "the account and its Copilot plan"}}

	sharedSkills = reasoned{"~/.agents/skills", "skills that agents share"}
)

var catalog = []needs{
	{
		name: string(agent.Claude), install: "npm install -g @anthropic-ai/claude-code", adapter: claudeCode{},
		apis: []api{{keys: []string{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"}, hosts: anthropic, baseURL: "ANTHROPIC_BASE_URL"}},
		login: login{file: ".credentials.json", hosts: append([]reasoned{
			{"platform.claude.com", "signing in, and refreshing the login"}, {"claude.ai", "the subscription's account"},
		}, anthropic...), how: "sbx run claude auth login"},
		keyless: []string{"auth", "setup-token", "mcp", "plugin", "doctor"},
		routine: []string{"anthropic.com", "claude.ai", "claude.com", "datadoghq.com", "sentry.io", "github.com", "raw.githubusercontent.com", "storage.googleapis.com", "~/.claude/state"},
		pass:    []string{"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_*_MODEL", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "MAX_THINKING_TOKENS", "MAX_MCP_OUTPUT_TOKENS"},
		set: []reasoned{
			{"CLAUDE_CONFIG_DIR=$STATE", "its state is private to the workspace"},
			{"DISABLE_AUTOUPDATER=1", "it cannot write its own program"},
			{"DISABLE_TELEMETRY=1", "its telemetry goes to the same host as its model's requests"},
			{"DISABLE_ERROR_REPORTING=1", "that host is closed"},
		},
		shown: []string{"CLAUDE.md", "rules", "skills", "agents", "commands", "hooks", "output-styles", "plugins", "keybindings.json", "statusline.sh", "statusline-command.sh"},
	},
	{
		name: string(agent.Codex), install: "npm install -g @openai/codex", adapter: codex{},
		apis:    []api{{keys: []string{"CODEX_API_KEY", "OPENAI_API_KEY"}, hosts: openAI, baseURL: "OPENAI_BASE_URL"}},
		login:   login{file: "auth.json", hosts: chatGPT, how: "sbx run codex login --device-auth"},
		keyless: []string{"login", "logout", "mcp", "features", "help"},
		routine: []string{"chatgpt.com", "github.com", "raw.githubusercontent.com", packageRegistries, "oaistatic.com"},
		set:     []reasoned{{"CODEX_HOME=$STATE", "its state is private to the workspace"}},
		shown:   []string{"AGENTS.md", "AGENTS.override.md", "prompts", "agents", "plugins", "skills/*", "rules/*"},
		read:    []reasoned{sharedSkills},
	},
	{
		name: string(agent.Gemini), install: "npm install -g @google/gemini-cli", adapter: gemini{},
		apis: []api{{keys: []string{"GEMINI_API_KEY"}, hosts: google, baseURL: "GOOGLE_GEMINI_BASE_URL"}},
		login: login{file: "oauth_creds.json", hosts: []reasoned{
			{"cloudcode-pa.googleapis.com", "the model's API for a Google login"}, {"oauth2.googleapis.com", "refreshing the login"},
		}},
		keyless: []string{"mcp", "extensions", "skills"},
		routine: []string{"play.googleapis.com", "www.googleapis.com", packageRegistries, "github.com"},
		pass:    []string{"GEMINI_MODEL", "GOOGLE_CLOUD_PROJECT"},
		set: []reasoned{
			{"GEMINI_CLI_HOME=$STATE", "its state is private to the workspace"},
			{"GEMINI_SANDBOX=false", "its own sandbox cannot start inside sbx"},
			{"GEMINI_CLI_TRUST_WORKSPACE=true", "it runs no hook in a folder that it does not trust"},
		},
		settings: ".gemini",
		shown:    []string{"GEMINI.md", "commands", "skills", "agents", "extensions", "hooks", "policies/*", "keybindings.json", "../.agents/skills"},
	},
	{
		name: string(agent.Copilot), install: "npm install -g @github/copilot", adapter: copilotCLI{},
		apis: []api{
			{keys: []string{"COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_API_KEY"}, baseURL: "COPILOT_PROVIDER_BASE_URL", keyOptional: true},
			{keys: []string{"COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"}, hosts: copilot, narrow: "api.github.com", requests: []string{"GET /user", "GET /copilot_internal/**"}},
		},
		login:   login{file: "config.json", hosts: copilot, how: "sbx run copilot login", signIn: []reasoned{{"github.com", "signing in"}}},
		keyless: []string{"login", "help", "version", "mcp", "plugin"},
		routine: []string{"github.com", "githubcopilot.com", packageRegistries},
		pass:    []string{"COPILOT_MODEL", "COPILOT_OFFLINE", "COPILOT_PROVIDER_TYPE", "COPILOT_PROVIDER_WIRE_API", "COPILOT_PROVIDER_MAX_*_TOKENS"},
		set: []reasoned{
			{"COPILOT_HOME=$STATE", "its state is private to the workspace"},
			{"COPILOT_AUTO_UPDATE=false", "it cannot write its own program"},
		},
		shown: []string{"copilot-instructions.md", "instructions", "skills", "agents", "extensions", "installed-plugins", "mcp-config.json", "lsp-config.json", "hooks/*"},
		read:  []reasoned{sharedSkills},
	},
	{
		name: string(agent.OpenCode), install: "npm install -g opencode-ai", adapter: openCode{},
		apis: []api{
			{id: "anthropic", keys: []string{"ANTHROPIC_API_KEY"}, hosts: anthropic},
			{id: "openai", keys: []string{"OPENAI_API_KEY"}, hosts: openAI},
			{id: "google", keys: []string{"GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"}, hosts: google},
			{id: "openrouter", keys: []string{"OPENROUTER_API_KEY"}, hosts: []reasoned{{"openrouter.ai", modelAPI}}},
			{id: "opencode", keys: []string{"OPENCODE_API_KEY"}, hosts: []reasoned{{"opencode.ai", modelAPI}}},
		},
		login: login{
			file: "../../data/opencode/auth.json", hosts: append([]reasoned{copilot[0]}, chatGPT...),
			how: "sbx run opencode auth login", signIn: []reasoned{{"github.com", "signing in to Copilot"}},
		},
		keyless: []string{"auth", "mcp", "session", "export", "models"},
		routine: []string{"models.dev", "opencode.ai", packageRegistries, "github.com"},
		pass:    []string{"OPENCODE_CONFIG_CONTENT"},
		set: []reasoned{
			{"XDG_CONFIG_HOME=$STATE/config", "it writes beside its settings, and has no variable of its own for them"},
			{"XDG_DATA_HOME=$STATE/data", "its state is private to the workspace"},
			{"XDG_STATE_HOME=$STATE/state", "so is its history of prompts"},
			{"OPENCODE_DISABLE_AUTOUPDATE=1", "it cannot write its own program"},
		},
		settings: "config/opencode",
		shown:    []string{"AGENTS.md", "agent", "agents", "command", "commands", "skill", "skills", "tool", "tools", "themes", "tui.json", "plugin", "plugins/*", "node_modules"},
		read:     []reasoned{sharedSkills, {"~/.claude/skills", "it reads Claude Code's skills"}, {"~/.claude/CLAUDE.md", "it reads Claude Code's instructions"}},
	},
}

// packageRegistries are where agents look for their updates and plug-ins: npm's, or a mirror of it.
const packageRegistries = "registry."
