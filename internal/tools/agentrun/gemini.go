package agentrun

import "errors"

type gemini struct{}

func (gemini) inspect(l *Launch) error {
	_, err := l.noteLogin()
	return errors.Join(err, l.noteDotenv(".env"))
}

func (gemini) isLogin(content []byte) bool {
	return at[string](looseJSON(content), "refresh_token") != ""
}

func (gemini) options(*Launch) []string { return nil }

func (gemini) furnish(h *home) {
	settings := overlay(h.userJSON("settings.json"), tree{
		"tools": tree{"sandbox": false}, "security": tree{"toolSandboxing": false}, "hooksConfig": tree{"enabled": true},
		"general": tree{"enableAutoUpdate": false},
	})
	switch auth := branch(settings, "security", "auth"); {
	case h.hasLogin:
		auth["selectedType"] = "oauth-personal"
	case len(h.brokered) > 0:
		auth["selectedType"] = "gemini-api-key"
	}
	h.putJSON("settings.json", h.addHooks(settings, "BeforeTool", "AfterTool"))
}
