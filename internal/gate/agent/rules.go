package agent

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

// OwnRules are an agent's ask and deny rules for shell commands, as sbx rules.
// Its allow rules are not needed: a sandboxed line runs without a question.
type OwnRules struct {
	Rules []profile.CommandRule
	// Skipped describes each rule that has no translation.
	Skipped []string

	file  string
	known map[ownRule]bool
}

type ownRule struct {
	action  profile.Action
	pattern string
}

// maxOwnRules keeps the hook quick: every command waits for it.
const maxOwnRules = 10_000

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
		return []ruleFormat{{files, append(files, ".opencode/opencode.json", ".opencode/opencode.jsonc"), readOpenCodePermissions}}
	}
	return nil // Copilot takes such rules on its command line.
}

// ruleDirs returns where the user's rules may be. Variables move those of
// Cursor's command-line client, but not its hooks.
func (a Agent) ruleDirs(home string) []string {
	dirs := []string{a.SettingsDir(home)}
	if a == Cursor {
		dirs = append(dirs, cmp.Or(os.Getenv("CURSOR_CONFIG_DIR"), filepath.Join(configHome(home), "cursor")))
	}
	return dirs
}

// OwnRules reads the user's rules and those of the given projects.
func (a Agent) OwnRules(home string, projects ...string) (OwnRules, error) {
	var found OwnRules
	for _, format := range a.ruleFormats() {
		var files []string
		for _, dir := range a.ruleDirs(home) {
			files = append(files, matchingFiles(dir, format.user)...)
		}
		for _, project := range projects {
			files = append(files, matchingFiles(project, format.project)...)
		}
		for _, found.file = range files {
			content, _, err := ReadSettings(found.file)
			if err == nil && len(bytes.TrimSpace(content)) > 0 {
				err = format.read(&found, content)
			}
			if err == nil && len(found.Rules) > maxOwnRules {
				err = fmt.Errorf("there are more than %d rules for commands", maxOwnRules)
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
	if o.known == nil {
		o.known = map[ownRule]bool{}
	}
	if key := (ownRule{action, pattern}); !o.known[key] {
		o.known[key] = true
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

// addPrefix takes the start of a command's text, so "bin/" covers bin/tool.
func (o *OwnRules) addPrefix(action profile.Action, prefix string) {
	if prefix = strings.TrimSpace(prefix); prefix == "" || strings.HasSuffix(prefix, "/") || strings.ContainsAny(prefix, "|&;<>*") {
		o.addExpression(action, "^"+regexp.QuoteMeta(prefix))
		return
	}
	o.add(action, command.PrefixPattern(prefix))
}

func (o *OwnRules) addGlob(action profile.Action, glob string) {
	if pattern := command.GlobPattern(glob); pattern != "" {
		o.add(action, pattern)
	}
}
