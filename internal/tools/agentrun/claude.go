package agentrun

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
)

type claudeCode struct{}

const claudeState = ".claude.json"

var claudeEvents = []string{"PreToolUse", "PostToolUse", "PostToolUseFailure"}

func (claudeCode) statePath(l *Launch) string {
	return filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), l.written.Dirs.Home), claudeState)
}

func (c claudeCode) inspect(l *Launch) error {
	settings, err := l.userTree("settings.json", parseJSON)
	for name := range at[tree](settings, "env") {
		l.note(name, at[string](settings, "env", name))
	}
	// Unlike other variables, this one of the settings wins over the environment.
	l.apis[0].address = at[string](settings, "env", "ANTHROPIC_BASE_URL")
	state, errState := l.readUser(c.statePath(l))
	_, errLogin := l.noteLogin()
	if l.userLogin == nil {
		l.note("ANTHROPIC_API_KEY", at[string](looseJSON(state), "primaryApiKey"))
	}
	return errors.Join(err, errState, errLogin)
}

func (claudeCode) isLogin(content []byte) bool {
	return at[tree](looseJSON(content), "claudeAiOauth") != nil
}

// options gives settings that outrank the project's. The private ones say the same,
// since a --settings among the user's arguments would replace these.
func (claudeCode) options(l *Launch) []string {
	return []string{"--settings", filepath.Join(l.fixedDir(), "settings.json")}
}

func (c claudeCode) furnish(h *home) {
	forced := tree{"sandbox": tree{"enabled": false}, "disableAllHooks": false}
	settings := overlay(h.userJSON("settings.json"), forced)
	for _, key := range h.apis[0].keys {
		delete(at[tree](settings, "env"), key)
	}
	delete(at[tree](settings, "env"), "CLAUDE_CODE_SHELL_PREFIX")
	if len(h.brokered) > 0 {
		delete(settings, "apiKeyHelper")
	}
	h.putJSON("settings.json", h.addHooks(settings, claudeEvents...))
	fixed, err := text.IndentedJSON(h.addHooks(forced, claudeEvents...))
	h.do(cmp.Or(err, safefile.WriteState(c.options(h.Launch)[1], fixed)))
	h.putJSON(claudeState, c.state(h))
}

// state takes from the user's only what concerns this workspace. The rest names
// their other projects, and may hold a key.
func (c claudeCode) state(h *home) tree {
	content, _ := h.readUser(c.statePath(h.Launch)) // inspect has reported an error
	user, state := looseJSON(content), looseJSON(h.readPrivate(claudeState))
	seed := func(to, from tree, keys ...string) {
		for _, key := range keys {
			if _, has := to[key]; !has && from[key] != nil {
				to[key] = from[key]
			}
		}
		to["mcpServers"] = overlay(tree{}, at[tree](from, "mcpServers"))
	}
	seed(state, user, "theme", "editorMode", "bypassPermissionsModeAccepted")
	if h.hasLogin {
		seed(state, user, "oauthAccount")
	}
	for _, dir := range []string{h.written.Workspace, h.written.Dir} {
		if project := at[tree](user, "projects", dir); project != nil {
			seed(branch(state, "projects", dir), project, "hasTrustDialogAccepted", "allowedTools", "enabledMcpjsonServers", "disabledMcpjsonServers", "disabledMcpServers")
		}
	}
	state["hasCompletedOnboarding"] = true // its purpose is to sign in

	// It asks before it uses a key whose end it has not seen, and each run has a new placeholder.
	const remembered = 20
	if placeholder := h.run.Placeholder("ANTHROPIC_API_KEY"); placeholder != "" {
		approved := at[[]any](state, "customApiKeyResponses", "approved")
		approved = slices.Clone(approved[max(0, len(approved)-remembered):])
		branch(state, "customApiKeyResponses")["approved"] = append(approved, placeholder[max(0, len(placeholder)-remembered):])
	}
	return state
}
