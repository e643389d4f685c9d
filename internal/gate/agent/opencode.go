package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

// openCodeRule is a rule as version 2 writes it.
type openCodeRule struct{ Action, Resource, Effect string }

// openCodeRules reads version 1's permission, and version 2's list of permissions.
func openCodeRules(settings object) (rules []openCodeRule, err error) {
	if list := settings["permissions"]; list != nil {
		err = json.Unmarshal(list, &rules)
	}
	// Either level may be a single word instead.
	var tools object
	_ = json.Unmarshal(settings["permission"], &tools)
	for _, tool := range slices.Sorted(maps.Keys(tools)) {
		var effects object
		_ = json.Unmarshal(tools[tool], &effects)
		for _, glob := range slices.Sorted(maps.Keys(effects)) {
			rules = append(rules, openCodeRule{tool, glob, effects.text(glob)})
		}
	}
	return rules, err
}

func readOpenCodeSettings(o *OwnRules, content []byte) error {
	var settings object
	err := unmarshalJSONC(content, &settings)
	err = cmp.Or(err, o.addOpenCodeRules("", settings))
	for _, key := range []string{"agent", "agents", "mode"} {
		var personas map[string]object
		_ = json.Unmarshal(settings[key], &personas)
		for _, name := range slices.Sorted(maps.Keys(personas)) {
			err = cmp.Or(err, o.addOpenCodeRules(name, personas[name]))
		}
	}
	return err
}

// readOpenCodePersona reads the front matter of an agent's Markdown file. OpenCode
// takes descriptions there that are not YAML, so only the keys that matter are parsed.
func readOpenCodePersona(o *OwnRules, content []byte) error {
	front, ok := strings.CutPrefix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)), "---")
	front, _, _ = strings.Cut(front, "\n---")
	if !ok || !strings.Contains(front, "permission") {
		return nil
	}
	if len(front) > maxTOMLBytes {
		return fmt.Errorf("its front matter is larger than %d KiB", maxTOMLBytes>>10)
	}
	wanted := regexp.MustCompile(`(?m)^["']?(?:name|permissions?)["']? *:.*(?:\n(?:[ \t#-].*|$))*`).FindAllString(front, -1)
	var parsed map[string]any
	if err := yaml.Unmarshal([]byte(strings.Join(wanted, "\n")), &parsed); err != nil {
		return err
	}
	encoded, err := json.Marshal(parsed)
	if err != nil {
		return err
	}
	var settings object
	_ = json.Unmarshal(encoded, &settings)
	name := regexp.MustCompile(`^(?s:.*)/(?:agent|mode)s?/|\.md$`).ReplaceAllString(o.file, "")
	return o.addOpenCodeRules(cmp.Or(settings.text("name"), name), settings)
}

func (o *OwnRules) addOpenCodeRules(persona string, settings object) error {
	o.persona = persona
	rules, err := openCodeRules(settings)
	for _, rule := range rules {
		switch {
		case rule.Action != "bash" && rule.Action != "shell":
		case rule.Effect == "allow" && persona != "" && len(o.lifts) < maxLifts:
			o.lifts = append(o.lifts, lift{o.file, persona, rule.Resource})
		default:
			o.addOpenCodeRule(rule.Resource, rule.Effect)
		}
	}
	return err
}

// lift is a persona's allow rule, which in OpenCode outranks the general rules.
type lift struct{ file, persona, glob string }

// maxLifts bounds the time that comparing them takes.
const maxLifts = 50

func (o *OwnRules) nameLifts() {
	general := profile.Commands{Default: profile.Allow, Rules: o.Rules}
	for _, l := range o.lifts {
		if example := strings.TrimSpace(strings.ReplaceAll(l.glob, "*", "")); example != "" && command.Decide(general, example).Action != profile.Allow {
			o.file = l.file
			o.skip(l.glob, "it lets the agent "+l.persona+" off a general rule, and in sbx the stricter rule wins; move the general rule to the agents that it is for")
		}
	}
}

// addOpenCodeRule leaves the catch-all to the agent, since it still matches a
// wrapped line. In OpenCode's globs ? is one character.
func (o *OwnRules) addOpenCodeRule(glob, effect string) {
	action, restricts := map[string]profile.Action{"ask": profile.Ask, "deny": profile.Block}[effect]
	switch {
	case !restricts || glob == "" || glob == "*":
	case strings.Contains(glob, "?"):
		wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
		head, end := glob, "$"
		if stem, ok := strings.CutSuffix(glob, " *"); ok {
			head, end = stem, "( |$)"
		}
		o.addExpression(action, "(?s)^"+wildcards.Replace(regexp.QuoteMeta(head))+end)
	default:
		o.addGlob(action, glob)
	}
}
