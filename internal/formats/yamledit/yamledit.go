// Package yamledit adds entries to the lists of a YAML or JSON text, and removes
// them, and leaves every other byte as it is. A YAML library would write the whole
// text anew, without its blank lines, indentation and line ends.
//
// It knows the forms that people write, not all of YAML. The caller must parse the
// result and check that it means what it should.
package yamledit

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// ErrForm says that the place to change is written in a form that is not handled.
var ErrForm = errors.New("it is written in a form that sbx cannot edit, such as an alias")

// Entry is a value for the list that Path names.
type Entry struct {
	Path  []string
	Value string
}

// Append adds an entry to the end of its list, and makes the keys on the way.
func Append(text string, entry Entry) (string, error) {
	d, err := parse(text)
	if err != nil {
		return "", err
	}
	if d.root == nil {
		return d.insertLines(d.endOfDocument(), d.block(entry.Path, entry, "")), nil
	}
	parent, key, node, missing := d.descend(entry.Path)
	switch {
	case node.Kind == yaml.MappingNode && len(missing) > 0 && isFlow(node):
		return d.appendInFlow(node, flowPair(missing, entry.Value))
	case node.Kind == yaml.MappingNode && len(missing) > 0:
		last := node.Content[len(node.Content)-2]
		indent := d.indentOf(last.Line)
		return d.insertLines(d.endOfBlock(last.Line, len(indent), true), d.block(missing, entry, indent)), nil
	case node.Tag == "!!null" && node.Value == "" && !isFlow(parent):
		return d.insertLines(key.Line, d.block(missing, entry, d.indentOf(key.Line)+d.step())), nil
	case len(missing) > 0:
	case node.Kind == yaml.SequenceNode && isFlow(node):
		return d.appendInFlow(node, d.spellInFlow(entry.Value))
	case node.Kind == yaml.SequenceNode:
		last := node.Content[len(node.Content)-1]
		indent := d.indentOf(node.Content[0].Line)
		return d.insertLines(d.endOfBlock(last.Line, len(indent), false), d.block(nil, entry, indent)), nil
	case node.Kind == yaml.ScalarNode && node.Tag != "!!null": // one value in place of a list
		if from, to, ok := d.span(node); ok {
			first := d.text[from:to]
			if node.Style == 0 && !isFlow(parent) {
				first = d.spellInFlow(node.Value)
			}
			return d.text[:from] + "[" + first + ", " + d.spellInFlow(entry.Value) + "]" + d.text[to:], nil
		}
	}
	return "", ErrForm
}

// Remove takes the first matching value out of the list that path names.
func Remove(text string, path []string, matches func(value string) bool) (string, error) {
	d, err := parse(text)
	if err != nil || d.root == nil {
		return "", errors.Join(err, ErrForm)
	}
	_, _, list, missing := d.descend(path)
	items := list.Content
	if list.Kind == yaml.ScalarNode {
		items = []*yaml.Node{list}
	}
	i := slices.IndexFunc(items, func(item *yaml.Node) bool { return item.Kind == yaml.ScalarNode && matches(item.Value) })
	if len(missing) > 0 || i < 0 {
		return "", ErrForm
	}
	from, to, ok := d.span(items[i])
	switch line := items[i].Line; {
	case !ok:
		return "", ErrForm
	case list.Kind == yaml.ScalarNode:
		return d.text[:from] + "[]" + d.text[to:], nil
	case !isFlow(list):
		return d.text[:d.starts[line-1]] + d.text[d.starts[line]:], nil
	}
	return d.removeInFlow(items, i, from, to)
}

// descend follows path as far as it exists. It returns the last node, with its key
// and the mapping that holds those.
func (d *document) descend(path []string) (parent, key, node *yaml.Node, missing []string) {
	node = d.root
	for len(path) > 0 && node.Kind == yaml.MappingNode {
		at := 0
		for at < len(node.Content) && node.Content[at].Value != path[0] {
			at += 2
		}
		if at == len(node.Content) {
			break
		}
		parent, key, node, path = node, node.Content[at], node.Content[at+1], path[1:]
	}
	return parent, key, node, path
}

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

// block returns the lines that nest an entry under keys.
func (d *document) block(keys []string, entry Entry, indent string) (lines []string) {
	for _, key := range keys {
		lines, indent = append(lines, indent+key+":"), indent+d.step()
	}
	return append(lines, indent+"- "+spell(entry.Value))
}

// flowPair is valid in JSON too.
func flowPair(keys []string, value string) string {
	if len(keys) == 1 {
		return strconv.Quote(keys[0]) + ": [" + strconv.Quote(value) + "]"
	}
	return strconv.Quote(keys[0]) + ": {" + flowPair(keys[1:], value) + "}"
}

func (d *document) spellInFlow(value string) string {
	if isFlow(d.root) { // it may be JSON
		return strconv.Quote(value)
	}
	return spell(value)
}

// spell leaves a value bare only if it means the same in every place.
func spell(value string) string {
	const bare = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./~-"
	if strings.Trim(value, bare) != "" || slices.Contains([]string{"", "~", "null"}, strings.ToLower(value)) || value[0] == '-' {
		return strconv.Quote(value)
	}
	return value
}
