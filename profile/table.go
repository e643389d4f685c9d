package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// A table, such as "secrets", gives each of its names a few fields. Every value
// of a field is one Setting, so that trust and locks judge each by itself:
//
//	TOKEN: {hosts: [a, b], file: f}
//
// is three settings with the Name TOKEN and the Values "hosts a", "hosts b" and "file f".

// The fields of the tables.
const (
	fieldHosts     = "hosts"
	fieldFile      = "file"
	fieldCommand   = "command"
	fieldHeaders   = "headers"
	fieldQuery     = "query"
	fieldExclusive = "exclusive"
	fieldAllow     = "allow"
	fieldDeny      = "deny"
)

var tableFields = map[Key][]string{
	KeySecrets:  {fieldHosts, fieldFile, fieldCommand, fieldHeaders, fieldQuery, fieldExclusive},
	KeyAgents:   {fieldCommand, fieldHosts, fieldKeys, fieldEnv, fieldState, fieldRead},
	KeyRequests: {fieldAllow, fieldDeny},
}

func takesOneValue(field string) bool {
	return field == fieldFile || field == fieldCommand || field == fieldExclusive
}

// field splits the Value of a table's setting.
func (s Setting) field() (field, value string) {
	field, value, _ = strings.Cut(s.Value, " ")
	return field, value
}

// tableText is the setting on one line, as [cutTableText] reads it.
func (s Setting) tableText() string {
	switch field, value := s.field(); {
	case field == fieldHosts && s.Key == KeySecrets:
		return s.Name + "@" + value
	case field == fieldAllow && value == ReadOnly:
		return s.Name + " " + ReadOnly
	default:
		return s.Name + " " + s.Value
	}
}

// cutTableText reads "NAME field value", or the short forms NAME@HOST and "HOST read-only".
func cutTableText(key Key, text string) (name, value string) {
	name, value, _ = strings.Cut(text, " ")
	if variable, host, found := strings.Cut(name, "@"); found && key == KeySecrets && value == "" {
		return variable, fieldHosts + " " + host
	}
	if value == ReadOnly {
		value = fieldAllow + " " + ReadOnly
	}
	return name, value
}

func (s *Setting) normalizeTableEntry() (err error) {
	field, value := s.field()
	switch {
	case !slices.Contains(tableFields[s.Key], field):
		return fmt.Errorf("an entry needs one of %s", strings.Join(tableFields[s.Key], ", "))
	case s.Key == KeySecrets:
		value, err = normalizeSecret(s.Name, field, value)
	case s.Key == KeyAgents:
		value, err = normalizeAgent(s.Name, field, value)
	default:
		s.Name, value, err = normalizeRequestRule(s.Name, field, value)
	}
	s.Value = field + " " + value
	return err
}

// table reads the names of a table.
func (p *parser) table(key Key, node *yaml.Node) error {
	return p.pairs(string(key), node, func(name, row *yaml.Node) error {
		switch {
		case key == KeyRequests && row.Kind == yaml.ScalarNode && strings.EqualFold(row.Value, ReadOnly):
			return p.addField(key, name.Value, fieldAllow, row)
		case key == KeyRequests && (row.Kind != yaml.MappingNode || len(row.Content) == 0):
			return p.errorf(name, "%s: %s needs the word read-only, or rules as in {allow: [\"GET /v1/**\"]}", key, name.Value)
		case key == KeyAgents && (row.Kind != yaml.MappingNode || len(row.Content) == 0):
			return p.errorf(name, "%s: %w", key, errAgentNeedsFields)
		case row.Kind != yaml.MappingNode:
			// What was written may be the secret itself, so it is not quoted.
			return p.errorf(name, "%s: %w", key, errSecretNeedsHosts)
		}
		before := len(p.settings)
		err := p.pairs(name.Value, row, func(field, values *yaml.Node) error {
			if !slices.Contains(tableFields[key], field.Value) {
				return p.errorf(field, "unknown key %q in %s; use %s", field.Value, key, strings.Join(tableFields[key], ", "))
			}
			return p.tableField(key, name.Value, field.Value, values)
		})
		if err == nil && key == KeySecrets {
			if err := checkSecretFields(p.settings[before:]); err != nil {
				return p.errorf(name, "%s: %w", key, err)
			}
		}
		return err
	})
}

func (p *parser) tableField(key Key, name, field string, node *yaml.Node) error {
	switch {
	case field == fieldCommand:
		return p.addCommand(key, name, node)
	case node.Kind != yaml.SequenceNode || takesOneValue(field):
		return p.addField(key, name, field, node)
	case len(node.Content) == 0 && field == fieldAllow:
		return p.errorf(node, "%s: allow is empty; list what is allowed, or deny the host under deniedDomains", key)
	}
	for _, item := range node.Content {
		item, err := p.follow(item)
		if err == nil {
			err = p.tableField(key, name, field, item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) addField(key Key, name, field string, node *yaml.Node) error {
	prefixed := *node
	if node.Kind == yaml.ScalarNode && node.Tag != "!!null" {
		prefixed.Value = field + " " + node.Value
	}
	return p.add(Setting{Key: key, Name: name}, &prefixed)
}

var errCommandIsAList = errors.New("command takes a program and its arguments, as in [pass, show, api]; no shell reads it")

// addCommand keeps a command's words in one setting, as JSON.
func (p *parser) addCommand(key Key, name string, node *yaml.Node) error {
	var words []string
	for _, word := range node.Content {
		if word.Kind == yaml.ScalarNode {
			words = append(words, word.Value)
		}
	}
	if node.Kind != yaml.SequenceNode || len(words) != len(node.Content) {
		return p.errorf(node, "%s: %w", key, errCommandIsAList)
	}
	encoded, _ := json.Marshal(words)
	return p.addField(key, name, fieldCommand, &yaml.Node{Kind: yaml.ScalarNode, Value: string(encoded), Line: node.Line})
}

// placeInTable adds a setting to a table's tree of YAML nodes.
func placeInTable(table *yaml.Node, s Setting) {
	field, text := s.field()
	row, value := child(table, s.Name, yaml.MappingNode), textNode(text)
	switch field {
	case fieldExclusive:
		value.Tag = ""
	case fieldCommand:
		value = &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		words, _ := parseCommandWords(text)
		for _, word := range words {
			value.Content = append(value.Content, textNode(word))
		}
	}
	value.LineComment = comment(s.Comment)
	if takesOneValue(field) {
		*child(row, field, yaml.ScalarNode) = *value
		return
	}
	list := child(row, field, yaml.SequenceNode)
	list.Content = append(list.Content, value)
}
