package policyimport

import (
	"errors"
	"math"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/sbx-run/sbx/internal/base/ruleregexp"
	"github.com/sbx-run/sbx/internal/formats/jsregexp"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

// VS Code's own rules apply unless a setting replaces them. Of those that
// approve, these are the ones without conditions.
var (
	vscodeApproves = []string{
		"cd", "echo", "ls", "dir", "pwd", "cat", "head", "tail", "wc", "tr", "cut", "cmp", "which", "basename", "dirname",
		"realpath", "readlink", "stat", "file", "od", "du", "df", "sleep", "nl", "grep",
	}
	vscodeAsks = []string{"rm", "rmdir", "del", "dd", "kill", "ps", "top", "curl", "wget", "chmod", "chown", "jq", "xargs", "eval"}
)

// approval is one entry of chat.tools.terminal.autoApprove.
type approval struct {
	member
	approve, wholeLine bool
}

// vscodeCommands translates auto-approval: true approves, and false and
// everything else asks.
func (im *importer) vscodeCommands() {
	entries, named, from := im.approvals()
	enabled, switchFrom, _ := im.flag("chat.tools.terminal.enableAutoApprove", true)
	ignoreDefaults, _, _ := im.flag("chat.tools.terminal.ignoreDefaultAutoApproveRules", false)
	for _, key := range []string{"chat.tools.global.autoApprove", "chat.tools.autoApprove"} {
		global, _ := im.take(key)
		if on, _ := global.boolean(); on {
			if !enabled || len(named) > 0 {
				im.note(global, "VS Code then runs every command unasked, so the rules for the terminal were not imported; turn it off and import again to get them")
			}
			return
		}
	}
	if !enabled {
		im.add(switchFrom, profile.KeyCommandDefault, "ask", "auto-approval is off")
		return
	}
	if len(named) == 0 {
		return
	}
	im.add(from, profile.KeyCommandDefault, "ask", "VS Code asks about other commands; allow leaves them to the sandbox")

	var allowed []string
	for _, entry := range entries {
		if rule, ok := im.allowRule(entry); ok {
			allowed = append(allowed, rule)
		}
	}
	mayApprove := approvalTest(allowed)
	for _, entry := range entries {
		if !entry.approve && !im.addAskRule(entry, mayApprove) {
			im.note(entry.value, "no approving rule was imported, since one might cover what this rule asks about")
			return
		}
	}
	for _, rule := range allowed {
		im.add(from, profile.KeyCommandAllow, rule, "")
	}
	if ignoreDefaults {
		return
	}
	for _, name := range vscodeApproves {
		if !named[name] {
			im.add(from, profile.KeyCommandAllow, name, "VS Code's default")
		}
	}
	for _, name := range vscodeAsks {
		if !named[name] && mayApprove(name) {
			im.add(from, profile.KeyCommandAsk, name, "VS Code's default")
		}
	}
	im.note(from, "VS Code's built-in rules that depend on arguments (git, find, sed and others) were not imported")
}

// approvals returns the entries under all of the setting's names. named also
// holds the keys that null cancels.
func (im *importer) approvals() (entries []approval, named map[string]bool, from value) {
	named = make(map[string]bool)
	for _, key := range []string{
		"chat.agent.terminal.allowList", "github.copilot.chat.agent.terminal.allowList",
		"chat.agent.terminal.denyList", "github.copilot.chat.agent.terminal.denyList",
		"chat.agent.terminal.autoApprove", "chat.tools.terminal.autoApprove",
	} {
		setting, ok := im.take(key)
		if !ok {
			continue
		}
		if from = setting; setting.json.Value.Kind() != '{' {
			im.note(setting, "not imported: expected an object of commands")
		}
		for _, m := range setting.members() {
			named[m.name] = true
			verdict, isDetailed := m.field("approve")
			if !isDetailed {
				verdict = m.value
			}
			on, isFlag := verdict.boolean()
			marker, _ := m.field("matchCommandLine")
			wholeLine, _ := marker.boolean()
			switch isDenyList := strings.HasSuffix(key, "denyList"); {
			case m.json.Value.Kind() == 'n', isFlag && !on && !strings.HasSuffix(key, "autoApprove"):
			case !isFlag:
				im.wrongType(m.value, "true, false or null")
			default:
				entries = append(entries, approval{m, on && !isDenyList, wholeLine})
			}
		}
	}
	return entries, named, from
}

// allowRule translates an approving entry, if that can be done exactly.
func (im *importer) allowRule(entry approval) (string, bool) {
	expression, isExpression := jsregexp.Parse(entry.name)
	switch {
	case !entry.approve:
	case entry.wholeLine:
		im.skip(entry.value, entry.name, "it approves a whole line, and sbx judges each command of a line")
	case !isExpression:
		return command.PrefixPattern(entry.name), true
	case len(expression) > ruleregexp.MaxLength:
		im.skip(entry.value, entry.name, "it is longer than the limit on a rule; these commands now ask")
	case !im.isExpression(entry.value, expression) || jsregexp.MeansMoreInGo(entry.name):
		im.skip(entry.value, entry.name, "Go has no such regular expression (no lookaround or backreferences); these commands now ask")
	case matchesEmpty(expression) && entry.name != "/.*/":
		im.skip(entry.value, entry.name, "it matches the empty string, so VS Code ignores it")
	default:
		return "/" + expression + "/", true
	}
	return "", false
}

// addAskRule adds a rule that asks about all that the entry does, and reports
// whether there is one.
func (im *importer) addAskRule(entry approval, mayApprove func(string) bool) bool {
	expression, isExpression := jsregexp.Parse(entry.name)
	if !isExpression {
		im.add(entry.value, profile.KeyCommandAsk, command.PrefixPattern(entry.name), "")
		// There "git" also matches git-lfs.
		if mayApprove(entry.name+"-") || mayApprove(entry.name+".") || mayApprove(entry.name+"=") {
			im.add(entry.value, profile.KeyCommandAsk, "/^"+regexp.QuoteMeta(entry.name)+`\b/`, "")
		}
		return true
	}
	if !im.isExpression(entry.value, expression) {
		expression = jsregexp.Loosen(expression)
		if !im.isExpression(entry.value, expression) || expression == "" {
			im.leaveOut(entry.value, profile.KeyCommandAsk, entry.name, "Go has no such regular expression")
			return false
		}
		im.note(entry.value, `"%s" became "/%s/", which asks more often: Go has no lookaround or backreferences`, entry.name, expression)
	}
	im.add(entry.value, profile.KeyCommandAsk, "/"+expression+"/", "")
	return true
}

// isExpression reports whether Go reads text as a regular expression. One that is
// over a limit stops the import.
func (im *importer) isExpression(from value, text string) bool {
	if im.err != nil {
		return false
	}
	_, err := im.expressions.Parse(text)
	if errors.Is(err, ruleregexp.ErrTooLarge) {
		im.fail(from, err)
	}
	return err == nil
}

func matchesEmpty(text string) bool {
	expression, err := new(ruleregexp.Budget).Parse(text)
	return err == nil && expression.Match("", new(math.MaxInt))
}

// approvalTest returns a test of whether the rules might approve a command that
// starts with the given text.
func approvalTest(rules []string) func(start string) bool {
	var starts []string
	for _, rule := range rules {
		if expression, ok := command.Expression(rule); ok {
			rule = anchoredPrefix(expression)
		} else {
			rule += " "
		}
		starts = append(starts, rule)
	}
	return overlapTest(starts)
}

// anchoredPrefix returns the text with which every match of a ^-anchored
// expression starts, or "" if that is not known.
func anchoredPrefix(expression string) string {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil || tree.Op != syntax.OpConcat || tree.Sub[0].Op != syntax.OpBeginText {
		return ""
	}
	if first := tree.Sub[1]; first.Op == syntax.OpLiteral && first.Flags&syntax.FoldCase == 0 {
		return string(first.Rune)
	}
	return ""
}
