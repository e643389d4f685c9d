package policyimport

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
)

var toolCases = []importCase{
	{
		name: "Claude Code's patterns", format: Claude, file: "app/.claude/settings.json",
		content: `{"sandbox": {"enabled": true}, "permissions": {
			"allow": ["Edit(~/out/**)", "Edit(.vscode/tasks.json)", "Edit(**/*.go)", "WebFetch(domain:docs.example.com)", "Read(src/**)"],
			"deny": ["Read(**/.env)", "Read(secrets/**)", "Read(//**/*.p12)", "Read(*.{crt,key})", "Read(/conf/*.yml)", "Read(~/app/**/token)", "Write(README)", "Edit(*.lock)", "WebFetch"]}}`,
		others: map[string]string{"app/a/b/x.lock": ""},
		verdicts: `denied read packages/api/.env
			denied read packages/api/secrets/db/password
			denied read secrets/x
			denied read a/b.p12
			denied read a/b.key
			denied read conf/a.yml
			allowed read a/conf/a.yml
			denied read a/token
			allowed write README
			denied write a/b/x.lock
			allowed read a/b/x.lock
			allowed write ~/out/x
			denied write .vscode/tasks.json
			allowed connect docs.example.com`,
		notes: []string{`"WebFetch"`, `"Read(//**/*.p12)": patterns hold only in the workspace`, `"Edit(*.lock)": sbx has no patterns for writes`, "Claude Code ignores"},
	},
	{
		name: "Claude Code's credentials", format: Claude, file: ".claude/settings.json",
		content: `{"sandbox": {"network": {"allowedDomains": ["*.example.com"]}, "filesystem": {"allowRead": ["~/data"]}, "credentials": {
			"files": [{"path": "~/data/x", "mode": "deny"}, {"path": "~/data/sub", "mode": "mask"},
				{"path": "~/app/.env.local", "mode": "mask", "extract": "^STRIPE=(.*)$", "injectHosts": ["pay.example.com"]}],
			"envVars": [{"name": "PLAIN", "mode": "deny"}, {"name": "GH", "mode": "mask", "injectHosts": ["api.example.com"]}, {"name": "ANY", "mode": "mask"},
				{"name": "BOTH", "mode": "mask"}, {"name": "BOTH", "mode": "deny"}, {"name": "URL", "mode": "mask", "extract": ":(.*)@"}]}}}`,
		verdicts: `denied read ~/data/x
			denied read ~/data/sub/x
			allowed read ~/data/other
			masked read .env.local
			denied write .env.local
			has env.deny: PLAIN
			has env.deny: BOTH
			has env.deny: URL
			has secrets: GH@api.example.com
			has secrets: ANY@*.example.com
			has secrets: STRIPE@pay.example.com`,
		notes: []string{`"~/data/sub": denied`, `"STRIPE": brokered`, `"GH", "ANY": brokered`, `"URL": withheld`},
	},
	{
		name: "sandbox-runtime's globs start where they are written", format: SRT,
		content:  `{"filesystem": {"allowWrite": ["."], "allowRead": ["~/data"], "denyRead": ["*.pem", "~/data/**/x", "~/.ssh/id_*"]}}`,
		verdicts: "denied read a.pem\nallowed read src/a.pem\ndenied read ~/data/x",
		notes:    []string{`LOST: settings.json:1: filesystem.denyRead: "~/data/**/x"`, "hides the rest of home"},
	},
	{
		name: "fence extends a template", format: Fence,
		content: `{"extends": "code", "network": {"allowedDomains": ["*"]}, "filesystem": {"allowRead": ["~"]}, "command": {"deny": ["make deploy"]}}`,
		others:  map[string]string{".docker/other": ""},
		verdicts: `allowed write README
			denied write .env
			denied write a.pem
			allowed read a.pem
			denied read ~/.docker/other
			denied connect a.sentry.io
			blocked run git push
			blocked run make deploy
			blocked run reboot
			allowed run git commit`,
		notes: []string{"**/*.pem", "~/.ssh/id_*", "template code opens", "direct connections", "allowLocalOutbound"},
	},
	{
		name: "fence extends files", format: Fence, file: "app/fence.json",
		content: `{"extends": "./conf/team.json", "filesystem": {"denyRead": ["a.pem"], "defaultDenyRead": false}, "command": {"useDefaults": false}}`,
		others: map[string]string{
			"app/conf/team.json":       `{"extends": "../conf/more.json", "filesystem": {"denyRead": ["src"], "defaultDenyRead": true}, "command": {"useDefaults": true}}`,
			"app/conf/more.json":       `{"extends": "@base"}`,
			".config/fence/fence.json": `{"extends": "newer", "filesystem": {"allowWrite": ["."]}, "network": {"allowedDomains": ["a.example.com"]}}`,
		},
		verdicts: "denied read a.pem\ndenied read src/main.go\nallowed write README\nallowed connect a.example.com\nallowed run reboot",
		notes:    []string{`LOST: fence.json:1: extends: "newer"`, `LOST: team.json:1: "filesystem.defaultDenyRead"`},
	},
	{
		name: "VS Code approves everything", format: VSCode,
		content:  `{"chat.tools.global.autoApprove": true, "chat.tools.terminal.autoApprove": {"make": true, "rm": false}}`,
		verdicts: "allowed run python3 x\nallowed run rm x",
		notes:    []string{"every command unasked", "nothing was carried over"},
	},
	{
		name: "Cursor", format: Cursor, file: "app/.cursor/sandbox.json",
		content: `{"type": "workspace_readwrite", "additionalReadwritePaths": ["~/out"], "disableTmpWrite": true,
			"networkPolicy": {"default": "deny", "allow": ["*.example.com", "10.0.0.0/8"], "deny": ["bad.example.com", "203.0.113.0/24"]}}`,
		others: map[string]string{
			".cursor/sandbox.json": `{"type": "workspace_readonly", "additionalReadonlyPaths": ["~/data"], "networkPolicy": {"default": "allow", "deny": ["worse.example.com"]}}`,
			"app/.cursorignore":    ".env\n",
		},
		verdicts: `allowed write README
			allowed write ~/out/x
			allowed read ~/data/x
			denied write ~/data/x
			allowed connect a.example.com
			denied connect bad.example.com
			denied connect worse.example.com
			denied connect example.org`,
		notes: []string{".cursorignore", `LOST: sandbox.json:2: networkPolicy.deny: "203.0.113.0/24"`, "merged", "temp directory", "bare name", "10.0.0.0/8"},
	},
	{
		name: "Cursor, read-only and online", format: Cursor,
		content:  `{"type": "workspace_readonly", "additionalReadwritePaths": ["~/out"], "networkPolicy": {"default": "allow", "deny": ["*.example.net"]}}`,
		verdicts: "denied write README\ndenied write ~/out/x\nallowed connect example.org\ndenied connect example.net\ndenied connect a.example.net",
	},
	{
		name: "Codex's sandbox_mode", format: Codex, file: ".codex/config.toml",
		content: `model = "x"
			sandbox_mode = "read-only"
			approval_policy = "untrusted"
			profile = "work"
			[profiles.work]
			sandbox_mode = "workspace-write"
			[profiles.wild]
			sandbox_mode = "danger-full-access"
			[sandbox_workspace_write]
			writable_roots = ["HOME/out"]
			network_access = true
			exclude_slash_tmp = true
			[shell_environment_policy]
			inherit = "core"
			exclude = ["aws_*"]
			set = { CI = "1", API_TOKEN = "dummy" }
			[mcp_servers.docs]
			command = "docs"`,
		verdicts: `allowed write README
			allowed write ~/out/x
			denied write .git/HEAD
			denied write .agents/x
			allowed connect example.com:22
			ask run make
			has env.inherit: minimal
			has env.deny: AWS_*
			has env.set: CI=1`,
		notes: []string{`"wild"`, "temp directory", `"API_TOKEN"`},
	},
	{
		name: "Codex, read-only", format: Codex,
		content:  "sandbox_mode = 'read-only'\ndefault_permissions = 'x'\n[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = ['HOME/out']",
		verdicts: "denied write README\ndenied write ~/out/x\ndenied connect example.com",
		notes:    []string{"LOST: settings.json: default_permissions"},
	},
	{
		name: "Codex's permission profiles", format: Codex, file: "config.toml",
		content: `default_permissions = "child"
			features.network_proxy = true
			[permissions.base]
			extends = ":workspace"
			filesystem = { "~/data" = "write", ":minimal" = "read" }
			network.domains = { "**.example.com" = "allow", "*.example.net" = "allow" }
			[permissions.child]
			extends = "base"
			workspace_roots = { "~/out" = true }
			[permissions.child.filesystem]
			"~/data" = "read"
			"~/data/sub" = "deny"
			[permissions.child.filesystem.":workspace_roots"]
			"**/*.env" = "deny"
			"src" = "read"
			".git" = "write"
			[permissions.child.network]
			enabled = true
			domains."bad.example.com" = "deny"`,
		verdicts: `allowed write README
			allowed write .git/HEAD
			denied write .codex/x
			denied write src/main.go
			denied read a/prod.env
			allowed write ~/out/x
			allowed read ~/data/x
			denied write ~/data/x
			denied read ~/data/sub/x
			allowed connect example.com
			allowed connect a.example.com
			denied connect bad.example.com
			denied connect example.net`,
		notes: []string{`LOST: config.toml: permissions.child.filesystem: "~/out/**/*.env"`},
	},
	{
		name: "Codex writes only what a bare profile lists", format: Codex,
		content:  "default_permissions = 'p'\n[permissions.p.filesystem.':workspace_roots']\n'.' = 'read'\nsrc = 'write'\n[permissions.p.network.domains]\n'example.com' = 'allow'",
		verdicts: "denied write README\nallowed write src/main.go\ndenied connect example.com",
	},
	{
		name: "Gemini CLI's policy", format: Gemini, file: ".gemini/policies/mine.toml",
		content: `rule = [
			{toolName = "read_file", argsPattern = '\.env', decision = "deny", priority = 500},
			{toolName = ["read_file", "web_fetch"], argsPattern = '"file_path":".*\.(pem|key)"', decision = "deny", priority = 500},
			{toolName = "write_file", argsPattern = '"file_path":"HOME/app/src/', decision = "deny"},
			{toolName = "read_file", argsPattern = 'id_[a-z]+', decision = "deny"},
			{toolName = "run_shell_command", commandPrefix = ["git", "make"], decision = "allow", priority = 100},
			{commandPrefix = "git push", decision = "deny", priority = 200},
			{commandPrefix = "git push --dry-run", decision = "allow", priority = 300},
			{commandRegex = "make (deploy|release)", decision = "ask_user", priority = 400},
			{commandPrefix = "npm", decision = "allow", modes = ["yolo"]},
		]`,
		verdicts: `denied read a/.env.local
			denied read a/b.key
			allowed read a/b.keys
			denied write src/main.go
			allowed read src/main.go
			allowed run git status
			blocked run git push --dry-run
			ask run make deploy
			ask run npm test`,
		notes: []string{"web_fetch", "patterns hold only in the workspace", "another mode", "stricter rule wins", "denied to commands too"},
	},
	{
		name: "Gemini CLI denies a whole tool", format: Gemini,
		content:  "[[rule]]\ntoolName = 'read_file'\ndecision = 'deny'\n[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'deny'\npriority = 5\n[[rule]]\ncommandPrefix = 'ls'\ndecision = 'allow'\npriority = 1",
		verdicts: "blocked run ls",
		notes:    []string{`LOST: settings.json: "read_file"`, "higher priority"},
	},
	{
		name: "Gemini CLI's settings", format: Gemini, file: "app/.gemini/settings.json",
		content:  `{"tools": {"allowed": ["run_shell_command(git)"], "exclude": ["run_shell_command(git push)", "write_file"]}}`,
		verdicts: "allowed run git status\nblocked run git push\nask run make",
		notes:    []string{`"write_file"`},
	},
}

func TestNoDenyAtAnyDepthBecomesAPathAtTheRoot(t *testing.T) {
	result, err := Import([]byte(`{"permissions": {"deny": ["Read(//**/.env)"]}}`), scratch(t, "settings.json"))
	if paths := result.Document.Values(profile.KeyDenyRead); err != nil || len(paths) > 0 || !slices.Equal(result.Document.Values(profile.KeyDenyNames), []string{".env"}) {
		t.Errorf("got %v, %v", result.Document.Settings, err)
	}
}

func TestSummaryIsShortWithLostDeniesFirst(t *testing.T) {
	var allowed []string
	for i := range 200 {
		allowed = append(allowed, fmt.Sprintf(`"mcp__server__tool%d"`, i))
	}
	content := []byte(`{"permissions": {"allow": [` + strings.Join(allowed, ",") + `], "deny": ["Read(//srv/**/*.key)"]}}`)
	options := scratch(t, "settings.json")
	result, err := Import(content, options)
	if err != nil || len(result.Notes) != 2 || len(result.Lost) != 1 || !strings.Contains(result.Notes[0], "*.key") || !strings.Contains(result.Notes[1], "and 196 more") {
		t.Errorf("got %q, %v", result.Notes, err)
	}
	options.AllNotes = true
	if result, _ := Import(content, options); !strings.Contains(result.Notes[1], "tool199") {
		t.Errorf("got %q", result.Notes)
	}
}

func TestExtendsQuotesNothingOfAnotherFileAndEnds(t *testing.T) {
	options := scratch(t, "app/fence.json")
	put(t, options.Home+"/auth.json", `{"canary": 1}`)
	put(t, options.Home+"/key", `canary`)
	put(t, options.Path, `{"extends": "./fence.json"}`)
	for target, want := range map[string]string{"../auth.json": "does not hold", "../key": "does not hold", "./fence.json": "circle"} {
		if _, err := Import([]byte(`{"extends": "`+target+`"}`), options); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "canary") {
			t.Errorf("%s: %v", target, err)
		}
	}
}

func TestEveryFenceTemplateLeavesTheWorkspaceWritable(t *testing.T) {
	templates, _ := fenceTemplates.ReadDir("fence")
	for _, template := range templates {
		options := scratch(t, "fence.json")
		result, err := Import([]byte(`{"extends": "`+strings.TrimSuffix(template.Name(), ".json")+`"}`), options)
		if err != nil || load(t, result, options).Uses(profile.PresetReadOnly) {
			t.Errorf("%s: %v", template.Name(), err)
		}
	}
	if len(templates) == 0 {
		t.Error("there are no templates")
	}
}
