package setup

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/gate/agent"
)

// ownSettings lists the agent's JSON settings, from the weakest file to the strongest.
func (e *examination) ownSettings() []string {
	user := []string{e.inSettingsDir("settings.json")}
	system := func(linux, darwin string) string {
		if runtime.GOOS == "darwin" {
			return "/Library/Application Support/" + darwin
		}
		return "/etc/" + linux
	}
	switch e.Agent {
	case agent.Claude:
		return slices.Concat(user, e.inWorkspace(".claude/settings.json", ".claude/settings.local.json"), []string{system("claude-code", "ClaudeCode") + "/managed-settings.json"})
	case agent.Gemini:
		return slices.Concat(user, e.inWorkspace(".gemini/settings.json"), []string{cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), system("gemini-cli", "GeminiCli")+"/settings.json")})
	case agent.Copilot:
		return slices.Concat([]string{e.inSettingsDir("config.json")}, user, e.inWorkspace(".github/copilot/settings.json", ".github/copilot/settings.local.json"))
	}
	return nil
}

func (e *examination) inSettingsDir(name string) string {
	return filepath.Join(e.Agent.SettingsDir(e.options.Dirs.Home), name)
}

func (e *examination) checkClaude() {
	files := e.ownSettings()
	if file, ok := e.isSet(true, files, "disableAllHooks"); ok {
		e.skips(file+" sets disableAllHooks", "remove that setting")
	}
	if managed := files[len(files)-1]; e.Hook != managed {
		if _, ok := e.isSet(true, []string{managed}, "allowManagedHooksOnly"); ok {
			e.skips(managed+" sets allowManagedHooksOnly", "have sbx's hook added to that file")
		}
	}
	if file, ok := e.isSet(true, files, "sandbox", "enabled"); ok {
		e.warn("Claude Code's own sandbox is on in "+file+", and inside it sbx has no temp directory or log",
			"set sandbox.enabled to false there, and keep the rest of that block, which sbx reads")
	}
}

// hasShellPrefix reports whether Claude Code, started from here, would hand its
// lines to sbx. Its settings outrank the environment.
func (e *examination) hasShellPrefix() bool {
	if e.Agent != agent.Claude {
		return false
	}
	prefix := os.Getenv(agent.PrefixVariable)
	if value, _ := e.setting(e.ownSettings(), "env", agent.PrefixVariable); value != nil {
		literal, _ := value.Value.(hujson.Literal)
		prefix = literal.String()
	}
	path, err := exec.LookPath(prefix)
	return err == nil && (path == e.options.Self || filepath.Base(path) == "sbx")
}

// claudePluginHooks lists the hook files of the plugins that are enabled.
func (e *examination) claudePluginHooks() (files []string) {
	installed, _ := e.setting([]string{e.inSettingsDir("plugins/installed_plugins.json")}, "plugins")
	plugins := members(installed)
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		if _, enabled := e.isSet(true, e.ownSettings(), "enabledPlugins", name); enabled {
			for _, plugin := range elements(new(plugins[name])) {
				if dir := textOf(plugin, "installPath"); filepath.IsAbs(dir) {
					files = append(files, filepath.Join(dir, "hooks/hooks.json"), filepath.Join(dir, ".claude-plugin/plugin.json"))
				}
			}
		}
	}
	return files
}

func (e *examination) checkGemini() {
	files := e.ownSettings()
	if file, ok := e.isSet(false, files, "hooksConfig", "enabled"); ok {
		e.skips(file+" sets hooksConfig.enabled to false", "remove that setting")
	}
	name := cmp.Or(textOf(e.hook.settings, "name"), e.hook.command)
	for _, file := range files {
		disabled, _ := e.setting([]string{file}, "hooksConfig", "disabled")
		if slices.ContainsFunc(elements(disabled), func(v hujson.Value) bool { return v.Value.Kind() == '"' && v.Value.(hujson.Literal).String() == name }) {
			e.skips(file+" lists the hook under hooksConfig.disabled", "remove it from that list")
		}
	}
	const remedy = "trust the folder when Gemini CLI asks, or with /permissions there"
	// A project's own settings are not read until it is trusted.
	_, trustsAll := e.isSet(false, []string{files[0], files[len(files)-1]}, "security", "folderTrust", "enabled")
	switch chosen := os.Getenv("GEMINI_CLI_TRUST_WORKSPACE"); {
	case chosen == "false" || os.Getenv("GEMINI_RESTRICTED_MODE") == "true":
		e.skips("GEMINI_CLI_TRUST_WORKSPACE or GEMINI_RESTRICTED_MODE makes Gemini CLI distrust every folder, and it then loads no hook", "unset that variable")
	case chosen == "true" || trustsAll:
	case e.options.Workspace == "":
		e.warn("Gemini CLI loads no hook in a folder that it does not trust, and commands there run outside the sandbox", remedy+`; "sbx doctor" in a project checks that one`)
	case !e.geminiTrusts(e.options.Workspace):
		e.skips("Gemini CLI does not trust "+e.options.Workspace+", and loads no hook there", remedy)
	}
}

// geminiTrusts applies the longest entry that covers a directory.
func (e *examination) geminiTrusts(dir string) bool {
	list, _ := e.setting([]string{cmp.Or(os.Getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), e.inSettingsDir("trustedFolders.json"))})
	longest, trusted := -1, false
	for entry := range members(list) {
		level, covered := textOf(*list, entry), entry
		if level == "TRUST_PARENT" {
			covered = filepath.Dir(filepath.Clean(entry))
		}
		if to, err := e.files.Follow(covered); err == nil && filepath.IsAbs(entry) && paths.Within(dir, to.Path) && len(entry) > longest {
			longest, trusted = len(entry), level == "TRUST_PARENT" || level == "TRUST_FOLDER"
		}
	}
	return trusted
}

// codexConfig is what matters here of Codex's config.toml.
type codexConfig struct {
	SandboxMode        string `toml:"sandbox_mode"`
	DefaultPermissions string `toml:"default_permissions"`
	Features           struct {
		Hooks      *bool
		CodexHooks *bool `toml:"codex_hooks"`
	}
	Hooks struct {
		State map[string]struct {
			Enabled     *bool
			TrustedHash string `toml:"trusted_hash"`
		}
	}
	Projects map[string]struct {
		TrustLevel string `toml:"trust_level"`
	}
}

func (e *examination) checkCodex() {
	file := e.inSettingsDir("config.toml")
	var config codexConfig
	if err := agent.UnmarshalTOML(e.read(file), &config); err != nil {
		e.skips(fmt.Sprintf("%s does not parse (%v), so nothing shows that Codex trusts the hook", file, err), "repair that file")
		return
	}
	isOff := func(value *bool) bool { return value != nil && !*value }
	// Codex resolves the links in a CODEX_HOME that is set.
	resolved, _ := e.files.Follow(filepath.Dir(e.Hook))
	place := fmt.Sprintf(":pre_tool_use:%d:%d", e.hook.group, e.hook.index)
	state := cmp.Or(config.Hooks.State[e.Hook+place], config.Hooks.State[filepath.Join(resolved.Path, filepath.Base(e.Hook))+place])
	switch {
	case isOff(cmp.Or(config.Features.Hooks, config.Features.CodexHooks)):
		e.skips(file+" turns hooks off under [features]", "remove that setting")
	case e.inProject() && config.Projects[e.options.Workspace].TrustLevel != "trusted":
		e.skips("Codex does not trust "+e.options.Workspace+", and so does not read "+e.Hook, "trust the project when Codex asks, and then the hook with /hooks")
	case state.TrustedHash != codexHash("pre_tool_use", e.hook):
		e.skips("Codex has not been told to trust the hook as it now stands, and skips it without a word", "start Codex and trust the hook with /hooks")
	case isOff(state.Enabled):
		e.skips("the hook is disabled in "+file, "start Codex and enable the hook with /hooks")
	}
	if cmp.Or(config.SandboxMode, config.DefaultPermissions) != "danger-full-access" && config.DefaultPermissions != ":danger-full-access" {
		e.warn("Codex's own sandbox is on, where sbx cannot use sockets and so refuses to start",
			`once the hook is trusted, set sandbox_mode = "danger-full-access" in `+file)
	}
}

// CodexTrust returns the hash by which Codex trusts a handler, given as JSON, that
// stands under an event such as pre_tool_use with no matcher.
func CodexTrust(event string, handlerJSON []byte) (string, error) {
	settings, err := hujson.Parse(handlerJSON)
	return codexHash(event, handler{settings: settings}), err
}

// codexHash is what Codex stores when its user trusts a hook: the hash of the hook
// with its defaults filled in, as compact JSON with sorted keys.
func codexHash(event string, h handler) string {
	type command struct {
		Async         bool    `json:"async"`
		Command       string  `json:"command"`
		StatusMessage *string `json:"statusMessage,omitempty"`
		Timeout       int     `json:"timeout"`
		Type          string  `json:"type"`
	}
	identity := struct {
		Event   string    `json:"event_name"`
		Hooks   []command `json:"hooks"`
		Matcher string    `json:"matcher,omitempty"`
	}{event, []command{{Timeout: 600}}, h.matcher}
	settings := h.settings.Clone()
	settings.Standardize()
	_ = json.Unmarshal(settings.Pack(), &identity.Hooks[0]) // Codex would not load what fails here
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(identity)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(bytes.TrimSpace(encoded.Bytes())))
}
