package agentrun

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/gate/agent/setup"
)

type codex struct{}

func parseTOML(content []byte) (tree, error) {
	parsed := tree{}
	err := agent.UnmarshalTOML(content, &parsed)
	return parsed, err
}

// withOverrides applies the -c KEY=VALUE among Codex's arguments.
func withOverrides(config tree, args []string) tree {
	for i, arg := range args {
		setting, found := strings.CutPrefix(arg, "--config=")
		if i > 0 && (args[i-1] == "-c" || args[i-1] == "--config") {
			setting, found = arg, true
		}
		if !found {
			continue
		}
		override, err := parseTOML([]byte(setting))
		if key, value, _ := strings.Cut(setting, "="); err != nil { // Codex takes it as a string
			override, _ = parseTOML([]byte(key + "=" + text.JSONString(value)))
		}
		overlay(config, override)
	}
	return config
}

func (codex) inspect(l *Launch) error {
	config, err := l.userTree("config.toml", parseTOML)
	config = withOverrides(config, l.args)
	l.apis[0].address = at[string](config, "openai_base_url")
	if provider := at[tree](config, "model_providers", at[string](config, "model_provider")); provider != nil {
		l.apis[0] = api{id: at[string](config, "model_provider"), address: at[string](provider, "base_url"), hosts: openAI, keyOptional: true}
		if key := at[string](provider, "env_key"); key != "" {
			l.apis[0].keys, l.apis[0].keyOptional = []string{key}, false
		}
	}
	for id := range at[tree](config, "model_providers") {
		if at[string](config, "model_providers", id, "experimental_bearer_token") != "" {
			return fmt.Errorf("the provider %s has its key in Codex's settings, where commands could read it; export it, and name the variable with env_key", id)
		}
	}
	stored, errLogin := l.noteLogin()
	if l.userLogin == nil {
		l.note("OPENAI_API_KEY", at[string](looseJSON(stored), "OPENAI_API_KEY"))
	}
	return errors.Join(err, errLogin, l.noteDotenv(".env"))
}

func (codex) isLogin(content []byte) bool { return at[tree](looseJSON(content), "tokens") != nil }

// options outranks a project's settings.
func (codex) options(*Launch) []string {
	return []string{"-c", `sandbox_mode="danger-full-access"`}
}

func (c codex) furnish(h *home) {
	user, err := h.userTree("config.toml", parseTOML)
	h.do(err)
	// Codex records here what it has been told and which projects are trusted.
	earlier, _ := parseTOML(h.readPrivate("config.toml"))
	config := tree{}
	for _, key := range []string{"projects", "notice", "tui"} {
		overlay(branch(config, key), at[tree](earlier, key))
	}
	overlay(overlay(config, user), tree{
		"sandbox_mode": "danger-full-access", "check_for_update_on_startup": false, "cli_auth_credentials_store": "file", "features": tree{"hooks": true},
	})
	delete(config, "default_permissions")
	for name := range at[tree](config, "profiles") {
		delete(at[tree](config, "profiles", name), "sandbox_mode")
	}
	// The built-in provider reads a key from a file, which runs side by side would share.
	if h.apis[0].id == "" && len(h.brokered) > 0 {
		config["model_provider"] = "openai-sbx"
		branch(config, "model_providers")["openai-sbx"] = tree{
			"name": "OpenAI", "env_key": h.brokered[0], "wire_api": "responses", "base_url": cmp.Or(h.baseURL(h.apis[0]), "https://api.openai.com/v1"),
		}
	}
	hooks := h.addHooks(h.userJSON("hooks.json"), "PreToolUse", "PostToolUse")
	h.putJSON("hooks.json", hooks)
	c.trustHooks(h, branch(config, "hooks", "state"), hooks)
	encoded, err := toml.Marshal(config)
	h.do(err)
	h.put("config.toml", encoded)
}

// trustHooks trusts sbx's hooks, and those that the user trusts outside. Codex
// skips any other without a word.
func (codex) trustHooks(h *home, trust, hooks tree) {
	for place, entry := range overlay(tree{}, trust) {
		if rest, ok := strings.CutPrefix(place, h.user+"/"); ok {
			trust[filepath.Join(h.private, rest)] = entry
		}
	}
	for event, key := range map[string]string{"PreToolUse": "pre_tool_use", "PostToolUse": "post_tool_use"} {
		handler, _ := json.Marshal(h.handler(event == "PostToolUse"))
		hash, err := setup.CodexTrust(key, handler)
		h.do(err)
		trust[fmt.Sprintf("%s:%s:%d:0", h.inPrivate("hooks.json"), key, len(at[[]any](hooks, "hooks", event))-1)] = tree{"trusted_hash": hash}
	}
}
