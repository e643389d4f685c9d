package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/base/ruleregexp"
	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

// OwnRules are an agent's ask and deny rules for shell commands, as sbx rules.
// Its allow rules are not needed: a sandboxed line runs without a question.
type OwnRules struct {
	Rules []profile.CommandRule
	// Personas holds the further rules of each of OpenCode's agents, such as "plan".
	Personas map[string][]profile.CommandRule
	// Skipped describes each rule that has no translation, or is not taken as written.
	Skipped []string

	file, persona string
	// count is the number of rules, and lifts are those by which a persona allows.
	count int
	lifts []lift
	known map[ownRule]bool
	added int
	// expressions is shared by all files. tooLarge is set once a limit is passed.
	expressions ruleregexp.Budget
	tooLarge    error
}

type ownRule struct {
	action           profile.Action
	pattern, persona string
}

// For returns the rules that bind a persona. If that is not known, all do.
func (o OwnRules) For(persona string) []profile.CommandRule {
	rules := o.Rules
	for _, name := range slices.Sorted(maps.Keys(o.Personas)) {
		if persona == "" || persona == name {
			rules = slices.Concat(rules, o.Personas[name])
		}
	}
	return rules
}

// These limits keep the hook quick. Every command waits for it, and some agents
// run the command unconfined when their hook times out.
const (
	maxOwnRules  = 10_000
	maxRuleFiles = 100
	// maxPersonaFiles is higher, since people install collections of these.
	maxPersonaFiles = 2000
	// maxRuleBytes is for the files of one format together.
	maxRuleBytes = 4 << 20
	// maxTOMLBytes is lower, since that parser takes quadratic time in the number of keys.
	maxTOMLBytes = 256 << 10
)

// ruleFormat says where an agent keeps rules, as globs, and how to read them.
type ruleFormat struct {
	user, project []string
	read          func(*OwnRules, []byte) error
	maxBytes      int
}

func (a Agent) ruleFormats() []ruleFormat {
	switch a {
	case Claude:
		return []ruleFormat{{[]string{"settings.json"}, []string{".claude/settings.json", ".claude/settings.local.json"}, readPermissions, maxRuleBytes}}
	case VSCode:
		return []ruleFormat{{[]string{"settings.json"}, []string{".vscode/settings.json"}, readAutoApprove, maxRuleBytes}}
	case Cursor:
		return []ruleFormat{{[]string{"cli-config.json"}, []string{".cursor/cli.json"}, readPermissions, maxRuleBytes}}
	case Gemini:
		return []ruleFormat{
			{[]string{"settings.json"}, []string{".gemini/settings.json"}, readExcludedTools, maxRuleBytes},
			{[]string{"policies/*.toml"}, []string{".gemini/policies/*.toml"}, readGeminiPolicy, maxTOMLBytes},
		}
	case Codex:
		return []ruleFormat{{[]string{"rules/*.rules"}, []string{".codex/rules/*.rules"}, readPrefixRules, maxRuleBytes}}
	case OpenCode:
		files := []string{"opencode.json", "opencode.jsonc"}
		var personas, projectPersonas []string
		for _, glob := range []string{"agent/*.md", "agent/*/*.md", "agents/*.md", "agents/*/*.md", "mode/*.md", "modes/*.md"} {
			personas, projectPersonas = append(personas, glob), append(projectPersonas, ".opencode/"+glob)
		}
		return []ruleFormat{
			{files, append(files, ".opencode/opencode.json", ".opencode/opencode.jsonc"), readOpenCodeSettings, maxRuleBytes},
			{personas, projectPersonas, readOpenCodePersona, 4 * maxRuleBytes},
		}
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
func (a Agent) OwnRules(dirs profile.Dirs, projects ...string) (OwnRules, error) {
	var found OwnRules
	// A project's link to settings that several projects share is followed, since
	// these rules only tighten.
	resolver := safefile.NewResolver(dirs.State, dirs.Cache)
	for _, format := range a.ruleFormats() {
		files := filesIn(a.ruleDirs(dirs.Home), format.user, projects, format.project)
		limit := maxRuleFiles
		if filepath.Ext(format.user[0]) == ".md" {
			limit = maxPersonaFiles
		}
		if len(files) > limit {
			return OwnRules{}, fmt.Errorf("the agent's rules are in more than %d files, such as %s; merge them", limit, files[limit])
		}
		size := 0
		for _, found.file = range files {
			content, _, err := ReadSettings(resolver, found.file)
			if size += len(content); size > format.maxBytes {
				err = fmt.Errorf("with the files before it, it is larger than %d KiB", format.maxBytes>>10)
			}
			if err == nil && len(bytes.TrimSpace(content)) > 0 {
				err = cmp.Or(withoutQuotes(format.read(&found, content), resolver, found.file, projects), found.tooLarge)
			}
			if err != nil {
				return OwnRules{}, fmt.Errorf("cannot read the agent's rules in %s: %w; repair that file", found.file, err)
			}
		}
	}
	found.nameLifts()
	return found, nil
}

// withoutQuotes replaces a parser's error about a file that a project links to.
// The error may quote the file and goes to the agent's model, and a cloned
// repository's link may lead to a secret.
func withoutQuotes(err error, resolver *safefile.Resolver, file string, projects []string) error {
	if err == nil {
		return nil
	}
	to, _ := resolver.Follow(file)
	for _, project := range projects {
		if root, _ := resolver.Follow(project); slices.ContainsFunc(to.Links, func(link safefile.Link) bool { return paths.Within(link.Path, root.Path) }) {
			return fmt.Errorf("it leads to %s, which does not hold valid settings", to.Path)
		}
	}
	return err
}

// filesIn lists the user's files, and then the projects'.
func filesIn(userDirs, userGlobs, projects, projectGlobs []string) (files []string) {
	for _, dir := range userDirs {
		files = append(files, matchingFiles(dir, userGlobs)...)
	}
	for _, project := range projects {
		files = append(files, matchingFiles(project, projectGlobs)...)
	}
	return files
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
	pattern = o.asItLooks(pattern)
	key := ownRule{action, pattern, o.persona}
	// Repeats count too, though less: they take time but add no rule.
	if o.added++; o.added > 5*maxOwnRules || !o.known[key] && o.count >= maxOwnRules {
		o.tooLarge = fmt.Errorf("there are more than %d rules for commands", maxOwnRules)
	}
	if o.known[key] || o.tooLarge != nil {
		return
	}
	if o.known == nil {
		o.known = map[ownRule]bool{}
	}
	o.known[key] = true
	var err error
	if expression, ok := command.Expression(strings.TrimSpace(pattern)); ok {
		_, err = o.expressions.Parse(expression)
	}
	switch {
	case errors.Is(err, ruleregexp.ErrTooLarge):
		o.tooLarge = err
	case err != nil:
		o.skip(pattern, notAnExpression)
	default:
		o.keep(profile.CommandRule{Pattern: pattern, Action: action, Origin: o.file, OnlyTightens: true})
	}
}

func (o *OwnRules) keep(rule profile.CommandRule) {
	if o.count++; o.persona == "" {
		o.Rules = append(o.Rules, rule)
		return
	}
	if o.Personas == nil {
		o.Personas = map[string][]profile.CommandRule{}
	}
	o.Personas[o.persona] = append(o.Personas[o.persona], rule)
}

// asItLooks names a rule that says something other than it seems to, as after
// pasting from a web page, and returns what it seems to say.
func (o *OwnRules) asItLooks(rule string) string {
	plain := plainSpaces(rule)
	if plain != rule && utf8.ValidString(rule) {
		o.remark(fmt.Sprintf("%+q", rule), "holds a no-break space or an unseen character, and may match nothing in the agent; sbx takes it for "+plain+", but type it again")
	}
	return plain
}

func plainSpaces(rule string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Cf, r):
			return -1
		case unicode.Is(unicode.Z, r):
			return ' '
		}
		return r
	}, rule)
}

const notAnExpression = "it is not a regular expression in Go's syntax"

func (o *OwnRules) skip(rule, why string) { o.remark(rule, "is not carried over: "+why) }

func (o *OwnRules) remark(rule, predicate string) {
	if len(o.Skipped) < maxOwnRules {
		o.Skipped = append(o.Skipped, fmt.Sprintf("%s: the rule %.1000s %s", o.file, rule, predicate))
	}
}

func (o *OwnRules) addExpression(action profile.Action, expression string) {
	if expression == "" {
		o.skip("//", notAnExpression)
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
