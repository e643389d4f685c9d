package agent

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"gopkg.in/yaml.v3"

	"github.com/sbx-run/sbx/internal/base/ruleregexp"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/formats/jsregexp"
	"github.com/sbx-run/sbx/profile"
)

// toolArgument returns x for "tool(x)", and "" for a bare "tool".
func toolArgument(entry string, tools ...string) (string, bool) {
	tool, argument, _ := strings.Cut(strings.TrimSpace(entry), "(")
	return strings.TrimSuffix(argument, ")"), slices.Contains(tools, tool)
}

// readPermissions reads Claude Code's Bash(...) and Cursor's Shell(...) entries.
// One for the whole tool still matches a wrapped line, so it stays the agent's.
func readPermissions(o *OwnRules, content []byte) error {
	var settings struct {
		Permissions struct{ Ask, Deny []string }
	}
	if err := unmarshalJSONC(content, &settings); err != nil {
		return err
	}
	add := func(action profile.Action, entries []string) {
		for _, entry := range entries {
			entry = o.asItLooks(entry)
			if glob, ok := toolArgument(entry, "Bash"); ok && glob != "" && glob != "*" {
				o.addGlob(action, glob)
			}
			if base, ok := toolArgument(entry, "Shell"); ok && base != "" && base != "*" {
				o.addGlob(action, strings.TrimSuffix(strings.Replace(base, ":", " ", 1), " *")+" *")
			}
		}
	}
	add(profile.Ask, settings.Permissions.Ask)
	add(profile.Block, settings.Permissions.Deny)
	return nil
}

// readAutoApprove reads VS Code's rules, where false means ask.
func readAutoApprove(o *OwnRules, content []byte) error {
	var settings object
	if err := unmarshalJSONC(content, &settings); err != nil {
		return err
	}
	for _, name := range []string{"chat.tools.terminal.autoApprove", "chat.agent.terminal.autoApprove"} {
		var rules object
		_ = json.Unmarshal(settings[name], &rules) // early versions stored a boolean
		for _, key := range slices.Sorted(maps.Keys(rules)) {
			var detailed object
			_ = json.Unmarshal(rules[key], &detailed)
			if string(rules[key]) == "false" || string(detailed["approve"]) == "false" {
				o.addAutoApproveKey(key)
			}
		}
	}
	return nil
}

func (o *OwnRules) addAutoApproveKey(key string) {
	if expression, ok := jsregexp.Parse(key); ok {
		o.addExpression(profile.Ask, expression)
		return
	}
	o.addPrefix(profile.Ask, key)
}

// readExcludedTools reads Gemini's run_shell_command(prefix) entries.
func readExcludedTools(o *OwnRules, content []byte) error {
	var settings struct {
		ExcludeTools []string
		Tools        struct{ Exclude []string }
	}
	if err := unmarshalJSONC(content, &settings); err != nil {
		return err
	}
	for _, entry := range slices.Concat(settings.ExcludeTools, settings.Tools.Exclude) {
		if prefix, ok := toolArgument(entry, "run_shell_command", "ShellTool"); ok && prefix != "" {
			o.addPrefix(profile.Block, prefix)
		}
	}
	return nil
}

// oneOrMore returns the strings of a decoded value that is a string or a list.
func oneOrMore(value any) []string {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		var all []string
		for _, item := range value {
			all = append(all, oneOrMore(item)...)
		}
		return all
	}
	return nil
}

// readGeminiPolicy reads the rules of Gemini's policy engine, whatever their priority.
func readGeminiPolicy(o *OwnRules, content []byte) error {
	var policy struct {
		Rule []struct {
			ToolName, CommandPrefix             any
			CommandRegex, ArgsPattern, Decision string
		}
	}
	if err := toml.Unmarshal(content, &policy); err != nil {
		return err
	}
	for _, rule := range policy.Rule {
		action, restricts := map[string]profile.Action{"ask_user": profile.Ask, "deny": profile.Block}[rule.Decision]
		if !restricts {
			continue
		}
		for _, prefix := range oneOrMore(rule.CommandPrefix) {
			o.addPrefix(action, prefix)
		}
		if rule.CommandRegex != "" {
			o.addExpression(action, "^(?:"+rule.CommandRegex+")")
		}
		if rule.ArgsPattern != "" && slices.Contains(oneOrMore(rule.ToolName), "run_shell_command") {
			o.skip(rule.ArgsPattern, "argsPattern matches JSON, not a command")
		}
	}
	return nil
}

// readPrefixRules reads Codex's prefix_rule(...) calls whose pattern is written out.
func readPrefixRules(o *OwnRules, content []byte) error {
	const quoted = `"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'`
	// Closing quotes and brackets are optional where the whole file is searched.
	// A search that could fail far ahead and start again would take quadratic time.
	const opened = `"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?`
	source := regexp.MustCompile(opened+`|#.*`).ReplaceAllStringFunc(string(content), func(token string) string {
		if token[0] == '#' {
			return ""
		}
		return token
	})
	decisionOf := regexp.MustCompile(`\bdecision\s*=\s*["'](prompt|forbidden)["']`)
	patternOf := regexp.MustCompile(`\bpattern\s*=\s*(\[(?:` + quoted + `|[\s,]|\[(?:` + quoted + `|[\s,])*\])*\])\s*[,)]`)
	for _, rule := range regexp.MustCompile(`\bprefix_rule\s*\((?:`+opened+`|[^)"'])*\)?`).FindAllString(source, -1) {
		decision, pattern := decisionOf.FindStringSubmatch(rule), patternOf.FindStringSubmatch(rule)
		if decision == nil || o.tooLarge != nil {
			continue
		}
		// A list of strings reads the same in Starlark and in YAML.
		var positions []any
		if pattern == nil || len(pattern[1]) > ruleregexp.MaxLength || yaml.Unmarshal([]byte(pattern[1]), &positions) != nil || len(positions) == 0 {
			o.skip(strings.Join(strings.Fields(rule), " "), "its pattern is not a plain list")
			continue
		}
		o.addAlternatives(map[string]profile.Action{"prompt": profile.Ask, "forbidden": profile.Block}[decision[1]], positions)
	}
	return nil
}

// addAlternatives adds a prefix in which a position may list several words.
func (o *OwnRules) addAlternatives(action profile.Action, positions []any) {
	const maxPrefixes, maxExpanded = 64, 1 << 10
	var choices []string
	count := 1
	for _, position := range positions {
		options := oneOrMore(position)
		count = min(count*len(options), maxPrefixes+1)
		for i, option := range options {
			options[i] = regexp.QuoteMeta(option)
		}
		choices = append(choices, "("+strings.Join(options, "|")+")")
	}
	expression := "^" + strings.Join(choices, " ") + "( |$)"
	if count == 0 || count > maxPrefixes || count > 1 && len(expression) > maxExpanded {
		o.addExpression(action, expression)
		return
	}
	// Prefixes match whatever the order of options, which an expression cannot.
	for n := range count {
		words := make([]string, len(positions))
		for i, position := range slices.Backward(positions) {
			options := oneOrMore(position)
			words[i], n = options[n%len(options)], n/len(options)
		}
		o.add(action, text.ShellJoin(words))
	}
}
