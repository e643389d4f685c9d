package agentrun

import (
	"maps"
	"slices"
)

type copilotCLI struct{}

// storedTokens returns the tokens in Copilot's state, which has them where there is no keychain.
func storedTokens(content []byte) tree {
	state := looseJSON(content)
	return overlay(overlay(tree{}, at[tree](state, "copilot_tokens")), at[tree](state, "copilotTokens"))
}

// inspect finds a login that is a plain token, and so can be brokered.
func (copilotCLI) inspect(l *Launch) error {
	content, err := l.readUser(l.login.file)
	tokens := storedTokens(content)
	if accounts := slices.Collect(maps.Keys(tokens)); len(accounts) == 1 && len(l.keysOf(l.apis[1])) == 0 {
		l.note("COPILOT_GITHUB_TOKEN", at[string](tokens, accounts[0]))
	}
	return err
}

func (copilotCLI) isLogin(content []byte) bool { return len(storedTokens(content)) > 0 }

func (copilotCLI) options(*Launch) []string { return nil }

func (copilotCLI) furnish(h *home) {
	// The user's state also lists their plug-ins, beside tokens and other projects.
	content, _ := h.readUser(h.login.file) // inspect has reported an error
	user, state := looseJSON(content), looseJSON(h.readPrivate(h.login.file))
	for _, key := range []string{"installedPlugins", "installed_plugins"} {
		if user[key] != nil {
			state[key] = user[key]
			h.putJSON(h.login.file, state)
		}
	}
	h.putJSON("settings.json", overlay(h.userJSON("settings.json"), tree{"sandbox": tree{"enabled": false}, "disableAllHooks": false}))
	hook := func(after bool) []any { return []any{tree{"type": "command", "bash": h.hookLine(after)}} }
	h.putJSON("hooks/sbx.json", tree{"version": 1, "hooks": tree{"preToolUse": hook(false), "postToolUse": hook(true), "postToolUseFailure": hook(true)}})
}
