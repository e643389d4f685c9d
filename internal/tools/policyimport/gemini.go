package policyimport

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

const geminiShell = "run_shell_command"

var (
	geminiFileTools = map[string]profile.Key{
		"read_file": profile.KeyDenyRead, "read_many_files": profile.KeyDenyRead, "ReadFileTool": profile.KeyDenyRead,
		"write_file": profile.KeyDenyWrite, "replace": profile.KeyDenyWrite, "*": profile.KeyDenyRead,
	}
	geminiDecisions = map[string]profile.Key{"allow": profile.KeyCommandAllow, "ask_user": profile.KeyCommandAsk, "deny": profile.KeyCommandBlock}
)

// geminiRule is one [[rule]] of a policy file.
type geminiRule struct {
	value
	tools    []string
	decision profile.Key
	priority int
	// patterns are sbx's command rules for it. With none, and no args, it covers the whole tool.
	patterns []string
	args     string
}

func (im *importer) gemini() {
	if filepath.Dir(im.Path) == filepath.Join(im.Workspace, ".gemini/policies") {
		im.note(im.root, "Gemini CLI may ignore a project's policies, but sbx will enforce them")
	}
	var rules []geminiRule
	if all, ok := im.take("rule"); ok {
		for i, entry := range all.elements() {
			entry.key = "rule " + strconv.Itoa(i+1)
			if rule, ok := im.readGeminiRule(entry); ok {
				rules = append(rules, rule)
			}
		}
	}
	im.geminiCommands(append(rules, im.geminiSettings()...))
	for _, rule := range rules {
		im.geminiFiles(rule)
	}
	im.finishPaths()
	im.noteRest("safety_checker", "tools.core", "coreTools", "tools.sandbox")
}

func (im *importer) readGeminiRule(entry value) (rule geminiRule, applies bool) {
	get := func(name string) value { v, _ := entry.field(name); return v }
	rule = geminiRule{value: entry, tools: im.texts(get("toolName")), decision: geminiDecisions[get("decision").String()], args: get("argsPattern").String()}
	rule.priority, _ = strconv.Atoi(get("priority").String())
	if rule.decision == "" {
		im.wrongType(entry, "the decision allow, ask_user or deny")
		return rule, false
	}
	for _, prefix := range im.texts(get("commandPrefix")) {
		rule.patterns = append(rule.patterns, command.PrefixPattern(prefix))
	}
	if expression := get("commandRegex").String(); expression != "" {
		rule.patterns = append(rule.patterns, "/^(?:"+expression+")/")
	}
	if len(rule.patterns) > 0 {
		rule.tools = []string{geminiShell}
	} else if len(rule.tools) == 0 {
		rule.tools = []string{"*"}
	}
	modes := im.texts(get("modes"))
	interactive, isLimited := get("interactive").boolean()
	if get("mcpName").String() != "" || get("subagent").String() != "" || len(modes) > 0 && !slices.Contains(modes, "default") || isLimited && !interactive {
		im.leaveOutRule(rule, "it is for another mode, a subagent or an MCP server")
		return rule, false
	}
	return rule, true
}

// leaveOutRule groups rules by the reason, and not by their numbers.
func (im *importer) leaveOutRule(rule geminiRule, reason string) {
	if im.Replacing && slices.Equal(rule.tools, []string{geminiShell}) {
		return // the hook reads those itself
	}
	what := strings.TrimSpace(strings.Join(slices.Concat(rule.tools, rule.patterns), " ") + " " + rule.args)
	im.leaveOut(value{source: rule.source}, rule.decision, what, reason+"; it still applies in Gemini CLI")
}

// geminiSettings reads the lists of tools in a settings.json, which rank above the
// rules that Gemini CLI comes with.
func (im *importer) geminiSettings() (rules []geminiRule) {
	for priority, keys := range [][]string{{"tools.allowed", "allowedTools"}, {"tools.exclude", "excludeTools"}} {
		for _, entry := range im.list(keys...) {
			tool, prefix, _ := strings.Cut(strings.TrimSuffix(entry.String(), ")"), "(")
			rule := geminiRule{value: entry, tools: []string{geminiShell}, priority: priority, decision: []profile.Key{profile.KeyCommandAllow, profile.KeyCommandBlock}[priority]}
			if prefix != "" {
				rule.patterns = []string{command.PrefixPattern(prefix)}
			}
			if tool == geminiShell || tool == "ShellTool" {
				rules = append(rules, rule)
			} else {
				im.leaveOut(entry, rule.decision, entry.String(), "it is about one of Gemini CLI's own tools, where it still applies")
			}
		}
	}
	return rules
}

// geminiCommands translates the rules for the shell. There the highest priority
// wins, and here the strictest rule.
func (im *importer) geminiCommands(rules []geminiRule) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(rule geminiRule) bool {
		return !slices.Contains(rule.tools, geminiShell) && !slices.Contains(rule.tools, "*")
	})
	fallback := geminiRule{decision: profile.KeyCommandAsk, priority: -1}
	for _, rule := range rules {
		isStricter := rule.priority == fallback.priority && rule.decision > fallback.decision // allow, ask and block sort that way
		if len(rule.patterns) == 0 && rule.args == "" && (rule.priority > fallback.priority || isStricter) {
			fallback = rule
		}
	}
	if _, action := fallback.decision.Split(); action != "allow" {
		im.add(fallback.value, profile.KeyCommandDefault, action, "what Gemini CLI does with other commands")
	}
	slices.SortStableFunc(rules, func(a, b geminiRule) int { return a.priority - b.priority })
	var strict []string
	for _, rule := range rules {
		if rule.args != "" && len(rule.patterns) == 0 {
			im.leaveOutRule(rule, "argsPattern matches JSON, not a command")
		}
		for _, pattern := range rule.patterns {
			switch restricts := rule.decision != profile.KeyCommandAllow; {
			case rule.priority < fallback.priority:
				im.skip(value{source: rule.source}, pattern, "a rule for all commands has a higher priority")
			case restricts:
				im.add(rule.value, rule.decision, pattern, "")
				strict = append(strict, pattern+" ")
			default:
				im.add(rule.value, rule.decision, pattern, "")
				const mostCompared = 1000
				if slices.ContainsFunc(strict[:min(len(strict), mostCompared)], func(start string) bool { return start[0] == '/' || strings.HasPrefix(pattern+" ", start) }) {
					im.notes.add(other, value{source: rule.source}, "in sbx a stricter rule wins over this one, whatever their priorities", pattern)
				}
			}
		}
	}
}

// geminiFiles translates a rule for the other tools.
func (im *importer) geminiFiles(rule geminiRule) {
	for _, tool := range rule.tools {
		key, isForFiles := geminiFileTools[tool]
		globs, isPlain := globsOfArgs(rule.args)
		switch {
		case tool == geminiShell, tool == "*" && rule.decision == profile.KeyCommandAllow && rule.args == "":
		case isForFiles && isPlain && rule.decision == profile.KeyCommandBlock:
			for _, glob := range globs {
				im.globPath(value{source: rule.source}.saying(rule.args), key, glob)
			}
			im.notes.add(other, value{source: rule.source}, "now denied to commands too, whatever a rule of higher priority allows", rule.args)
		default:
			one := rule
			one.tools = []string{tool}
			im.leaveOutRule(one, "sbx can only deny paths, and only those that a plain argsPattern names")
		}
	}
}

// globsOfArgs returns the paths that an argsPattern matches. It is an expression
// over a call's arguments as JSON, so it matches anywhere in a path unless it
// includes the quotes around that. Only literal text and choices of it can be read.
func globsOfArgs(pattern string) (globs []string, ok bool) {
	const (
		anything = `(?:\.\*\??|\[\^"\][*+])`
		literal  = `(?:[\w/ @~-]|\\?\.|\\[/ -])`
	)
	form := regexp.MustCompile(`^(` + anything + `?"?(?:file_path|absolute_path)":(?:\\s[*?]| \?)?")?(` + anything + `)?` +
		`(` + literal + `*)(?:\((?:\?:)?(` + literal + `+(?:\|` + literal + `+)*)\))?(` + literal + `*)(` + anything + `)?("|\$)?$`)
	alternatives := []string{pattern}
	if !strings.Contains(pattern, "(") {
		alternatives = strings.Split(pattern, "|")
	}
	for _, alternative := range alternatives {
		parts := form.FindStringSubmatch(strings.ReplaceAll(alternative, `\"`, `"`))
		if parts == nil || parts[3]+parts[4]+parts[5] == "" {
			return nil, false
		}
		for choice := range strings.SplitSeq(parts[4], "|") {
			glob := strings.NewReplacer(`\.`, ".", ".", "?", `\`, "").Replace(parts[3] + choice + parts[5])
			if (parts[6] != "" || parts[7] == "") && !strings.HasSuffix(glob, "/") {
				glob += "*"
			}
			switch {
			case parts[1] != "" && parts[2] == "": // it starts where the path does
			case glob[0] == '/':
				glob = "/**" + glob
			default:
				glob = "/**/*" + glob
			}
			globs = append(globs, glob)
		}
	}
	return globs, true
}
