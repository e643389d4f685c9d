package agentrun

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
)

type openCode struct{}

//go:embed opencode.js
var openCodePlugin string

func (openCode) config(l *Launch) (tree, error) {
	config := tree{}
	for _, name := range []string{"config.json", "opencode.json", "opencode.jsonc"} {
		part, err := l.userTree(name, parseJSON)
		if err != nil {
			return config, err
		}
		overlay(config, part)
	}
	return config, nil
}

func xdgDir(l *Launch, variable, fallback string) string {
	return cmp.Or(os.Getenv(variable), filepath.Join(l.written.Dirs.Home, fallback))
}

func (o openCode) inspect(l *Launch) error {
	config, err := o.config(l)
	providers := at[tree](overlay(config, looseJSON([]byte(os.Getenv("OPENCODE_CONFIG_CONTENT")))), "provider")
	content, errLogin := l.readUser(filepath.Join(xdgDir(l, "XDG_DATA_HOME", ".local/share"), "opencode/auth.json"))
	stored := looseJSON(content)
	for _, id := range slices.Sorted(maps.Keys(providers)) {
		known := slices.ContainsFunc(l.apis, func(provider api) bool { return provider.id == id })
		if !known && at[string](providers, id, "options", "baseURL") != "" {
			name := "OPENCODE_KEY_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(id))
			l.apis = append(l.apis, api{id: id, keys: []string{name}, keyOptional: true})
		}
	}
	for i := range l.apis {
		provider := &l.apis[i]
		options := at[tree](providers, provider.id, "options")
		provider.address = at[string](options, "baseURL")
		key := at[string](options, "apiKey")
		if name, ok := strings.CutPrefix(key, "{env:"); ok {
			provider.keys = []string{strings.TrimSuffix(name, "}")}
		} else if !strings.HasPrefix(key, "{") {
			l.note(provider.keys[0], cmp.Or(key, at[string](stored, provider.id, "key")))
		}
	}
	// A stored key for a provider that sbx does not know stays outside.
	maps.DeleteFunc(stored, func(id string, _ any) bool { return at[string](stored, id, "type") != "oauth" })
	if len(stored) > 0 {
		l.userLogin, _ = json.Marshal(stored)
	}
	return errors.Join(err, errLogin)
}

func (openCode) isLogin(content []byte) bool { return len(looseJSON(content)) > 0 }

func (openCode) options(*Launch) []string { return nil }

func (o openCode) furnish(h *home) {
	config, err := o.config(h.Launch)
	h.do(err)
	for id := range at[tree](config, "provider") {
		// A key that is written out stays outside, unless it is brokered below.
		if options := at[tree](config, "provider", id, "options"); !strings.HasPrefix(at[string](options, "apiKey"), "{") {
			delete(options, "apiKey")
		}
	}
	for _, provider := range h.apis {
		if keys := h.keysOf(provider); len(keys) > 0 && provider.id != "" {
			branch(config, "provider", provider.id, "options")["apiKey"] = "{env:" + keys[0] + "}"
		}
	}
	h.putJSON("opencode.json", config)
	h.put("plugins/sbx.js", []byte(strings.Replace(openCodePlugin, `"SBX_PATH"`, text.JSONString(h.self), 1)))

	// The variables move other programs' files too, which must still find theirs.
	for dir, host := range map[string]string{"config": xdgDir(h.Launch, "XDG_CONFIG_HOME", ".config"), "data": xdgDir(h.Launch, "XDG_DATA_HOME", ".local/share")} {
		for _, rule := range h.run.Policy.Profile.Files.All() {
			below, ok := strings.CutPrefix(rule.Path, host+"/")
			if top, _, _ := strings.Cut(below, "/"); ok && rule.Effect.Allows() && top != "opencode" {
				h.link(link{filepath.Join(dir, top), filepath.Join(host, top)})
			}
		}
	}
}
