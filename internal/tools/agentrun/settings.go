package agentrun

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/base/dotenv"
	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/formats/jsonc"
	"github.com/sbx-run/sbx/profile"
)

// adapter is what differs between agents in the formats of their settings.
type adapter interface {
	// inspect reads the user's settings for keys, base URLs and a login. A
	// project's settings have no say in where a key goes.
	inspect(l *Launch) error
	// isLogin reports whether the content of the login's file holds one.
	isLogin(content []byte) bool
	// furnish writes the private settings: the user's, with sbx's hook and without
	// the agent's own sandbox.
	furnish(h *home)
	// options come before the user's arguments.
	options(l *Launch) []string
}

// tree is a JSON object or a TOML table, most of which passes through unread.
type tree = map[string]any

// branch returns the tree at a path of keys, and makes it if it is not one.
func branch(root tree, keys ...string) tree {
	for _, key := range keys {
		next, ok := root[key].(tree)
		if !ok {
			next = tree{}
			root[key] = next
		}
		root = next
	}
	return root
}

// at returns the value at a path of keys, or the zero value.
func at[T any](root tree, keys ...string) T {
	for _, key := range keys[:len(keys)-1] {
		root, _ = root[key].(tree)
	}
	value, _ := root[keys[len(keys)-1]].(T)
	return value
}

// overlay copies over into base, at any depth.
func overlay(base, over tree) tree {
	for key, value := range over {
		if inner, ok := value.(tree); ok {
			overlay(branch(base, key), inner)
		} else {
			base[key] = value
		}
	}
	return base
}

// parseJSON returns an empty tree along with an error.
func parseJSON(content []byte) (tree, error) {
	parsed := tree{}
	if _, err := jsonc.Parse(append(slices.Clone(content), "\n{}"...)); err == nil {
		return parsed, nil // comments at most
	}
	if !json.Valid(content) {
		value, err := jsonc.Read(content)
		if err != nil {
			return parsed, err
		}
		value.Standardize()
		content = value.Pack()
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	if err := decoder.Decode(&parsed); err != nil || parsed == nil {
		return tree{}, err
	}
	return parsed, nil
}

// looseJSON is for the agent's own state, where a damaged file counts as empty.
func looseJSON(content []byte) tree {
	parsed, _ := parseJSON(content)
	return parsed
}

// readUser returns a file below the user's settings directory, or at an absolute
// path, as UTF-8. An absent one is empty.
func (l *Launch) readUser(name string) ([]byte, error) {
	if !filepath.IsAbs(name) {
		name = filepath.Join(l.user, name)
	}
	content, err := l.files.Read(name, maxFile)
	if err != nil && !safefile.Absent(err) {
		return nil, fmt.Errorf("cannot read the agent's settings: %w", err)
	}
	if decoded, err := profile.DecodeText(content); err == nil {
		content = decoded
	}
	return content, nil
}

func (l *Launch) userTree(name string, parse func([]byte) (tree, error)) (tree, error) {
	content, err := l.readUser(name)
	if err != nil {
		return tree{}, err
	}
	parsed, err := parse(content)
	if err != nil {
		err = fmt.Errorf("%s of %s does not parse: %w; repair that file", name, l.name, err)
	}
	return parsed, err
}

func (h *home) userJSON(name string) tree {
	parsed, err := h.userTree(name, parseJSON)
	h.do(err)
	return parsed
}

func (h *home) putJSON(name string, content tree) {
	encoded, err := text.IndentedJSON(content)
	h.do(err)
	h.put(name, encoded)
}

// isProviderVariable reports whether a variable holds a key or a base URL.
func (l *Launch) isProviderVariable(name string) bool {
	return slices.ContainsFunc(l.apis, func(provider api) bool { return provider.baseURL == name || slices.Contains(provider.keys, name) })
}

// note records a key or a base URL from the user's settings. The first one wins.
func (l *Launch) note(name, value string) {
	if value != "" && l.found[name] == "" && l.isProviderVariable(name) {
		l.found[name] = value
	}
}

// noteDotenv takes the keys from a file that the agent will not see.
func (l *Launch) noteDotenv(name string) error {
	content, err := l.readUser(name)
	pieces, _ := dotenv.Parse(content) // without them the user is told that there is no key
	for _, piece := range pieces {
		if piece.Kind == dotenv.Value {
			l.note(piece.Name, piece.Unescaped())
		}
	}
	return err
}

// noteLogin reads the user's login, if the file holds one.
func (l *Launch) noteLogin() (content []byte, err error) {
	if content, err = l.readUser(l.login.file); l.adapter.isLogin(content) {
		l.userLogin = content
	}
	return content, err
}

// addHooks appends sbx's hook to each event's list, in the format that Claude Code,
// Codex and Gemini CLI share. The first event comes before a tool runs.
func (l *Launch) addHooks(settings tree, events ...string) tree {
	hooks := branch(settings, "hooks")
	for i, event := range events {
		hooks[event] = append(at[[]any](hooks, event), tree{"hooks": []any{l.handler(i > 0)}})
	}
	return settings
}

func (l *Launch) handler(after bool) tree {
	return tree{"type": "command", "command": l.hookLine(after)}
}

// hookLine blocks a call also if sbx is killed. Gemini CLI needs some output for that.
func (l *Launch) hookLine(after bool) string {
	line := text.ShellJoin([]string{l.self, HookCommand, l.name})
	if after {
		return line + " --after"
	}
	return line + " || { echo sbx: the hook failed >&2; exit 2; }"
}
