package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/sbx-run/sbx/internal/text"
	"github.com/sbx-run/sbx/profile"
)

// OwnRules are an agent's ask and deny rules for shell commands, as sbx rules.
// Its allow rules are not needed: a sandboxed line runs without a question.
type OwnRules struct {
	Rules []profile.CommandRule
	// Skipped describes each rule that has no translation.
	Skipped []string

	file string
}

// ruleFormat says where an agent keeps rules, as globs, and how to read them.
type ruleFormat struct {
	user, project []string
	read          func(*OwnRules, []byte) error
}

func (a Agent) ruleFormats() []ruleFormat {
	switch a {
	case Claude:
		return []ruleFormat{{[]string{"settings.json"}, []string{".claude/settings.json", ".claude/settings.local.json"}, readPermissions}}
	case VSCode:
		return []ruleFormat{{[]string{"settings.json"}, []string{".vscode/settings.json"}, readAutoApprove}}
	case Cursor:
		return []ruleFormat{{[]string{"cli-config.json"}, []string{".cursor/cli.json"}, readPermissions}}
	case Gemini:
		return []ruleFormat{
			{[]string{"settings.json"}, []string{".gemini/settings.json"}, readExcludedTools},
			{[]string{"policies/*.toml"}, []string{".gemini/policies/*.toml"}, readGeminiPolicy},
		}
	case Codex:
		return []ruleFormat{{[]string{"rules/*.rules"}, []string{".codex/rules/*.rules"}, readPrefixRules}}
	case OpenCode:
		files := []string{"opencode.json", "opencode.jsonc"}
		return []ruleFormat{{files, files, readBashPermission}}
	}
	return nil // Copilot takes such rules on its command line.
}

// OwnRules reads the user's rules and those of the given projects.
func (a Agent) OwnRules(home string, projects ...string) (OwnRules, error) {
	var found OwnRules
	for _, format := range a.ruleFormats() {
		files := matchingFiles(a.SettingsDir(home), format.user)
		for _, project := range projects {
			files = append(files, matchingFiles(project, format.project)...)
		}
		for _, found.file = range files {
			content, _, err := ReadSettings(found.file)
			if err == nil && len(bytes.TrimSpace(content)) > 0 {
				err = format.read(&found, content)
			}
			if err != nil {
				return OwnRules{}, fmt.Errorf("cannot read the agent's rules in %s: %w; repair that file", found.file, err)
			}
		}
	}
	return found, nil
}

func matchingFiles(dir string, globs []string) []string {
	literalDir := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(dir)
	var files []string
	for _, glob := range globs {
		matches, _ := filepath.Glob(filepath.Join(literalDir, glob))
		files = append(files, matches...)
	}
	return files
}

func (o *OwnRules) add(action profile.Action, pattern string) {
	if !slices.ContainsFunc(o.Rules, func(r profile.CommandRule) bool { return r.Action == action && r.Pattern == pattern }) {
		o.Rules = append(o.Rules, profile.CommandRule{Pattern: pattern, Action: action, Origin: o.file, OnlyTightens: true})
	}
}

func (o *OwnRules) skip(rule, why string) {
	o.Skipped = append(o.Skipped, fmt.Sprintf("%s: the rule %s is not carried over: %s", o.file, rule, why))
}

func (o *OwnRules) addExpression(action profile.Action, expression string) {
	if _, err := regexp.Compile(expression); err != nil || expression == "" {
		o.skip("/"+expression+"/", "it is not a regular expression in Go's syntax")
		return
	}
	o.add(action, "/"+expression+"/")
}

func (o *OwnRules) addPrefix(action profile.Action, prefix string) {
	switch prefix = strings.TrimSpace(prefix); {
	case prefix == "":
		o.addExpression(action, "^")
	case strings.ContainsAny(prefix, "|&;<>*") || strings.HasSuffix(prefix, "/") || strings.HasSuffix(prefix, "="):
		o.addExpression(action, "^"+regexp.QuoteMeta(prefix))
	default:
		o.add(action, prefix)
	}
}

func (o *OwnRules) addWords(action profile.Action, words []string) {
	o.add(action, text.ShellJoin(words))
}

// addGlob takes a pattern in which * is any text, and a final " *" or ":*" is
// any further arguments.
func (o *OwnRules) addGlob(action profile.Action, glob string) {
	stem, open := strings.CutSuffix(glob, ":*")
	if !open {
		stem, open = strings.CutSuffix(glob, " *")
	}
	if open && !strings.ContainsAny(stem, "*|&;<>") {
		o.addPrefix(action, stem)
		return
	}
	end := "$"
	if open {
		end = "( |$)"
	}
	o.addExpression(action, "(?s)^"+strings.ReplaceAll(regexp.QuoteMeta(stem), `\*`, ".*")+end)
}

// unmarshalJSONC reads JSON that may hold comments and trailing commas.
func unmarshalJSONC[T any](content []byte, into *T) error {
	if hasNoValue(content) {
		return nil
	}
	standard, err := hujson.Standardize(append(slices.Clone(content), '\n'))
	if err != nil {
		return err
	}
	return json.Unmarshal(standard, into)
}

// hasNoValue reports whether content is only comments and white space.
func hasNoValue(content []byte) bool {
	_, err := hujson.Parse(append(slices.Clone(content), "\n{}"...))
	return err == nil
}
