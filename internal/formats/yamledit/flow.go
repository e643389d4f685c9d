package yamledit

import (
	"sort"
	"strings"

	"gopkg.in/yaml.v3"
)

// appendInFlow adds an item to a list or mapping in brackets: on a line of its own
// if the closing bracket has one.
func (d *document) appendInFlow(node *yaml.Node, item string) (string, error) {
	last, closing, ok := d.endOfFlow(node)
	if !ok {
		return "", ErrForm
	}
	comma, isEmpty := ",", len(node.Content) == 0
	if isEmpty || d.text[last-1] == ',' {
		comma = ""
	}
	switch {
	case isEmpty:
		return d.text[:last] + item + d.text[last:], nil
	case !strings.ContainsAny(d.text[last:closing], "\r\n"):
		return d.text[:last] + comma + " " + item + d.text[last:], nil
	case comma == "":
		item += ","
	}
	sibling := node.Content[len(node.Content)-1]
	if node.Kind == yaml.MappingNode {
		sibling = node.Content[len(node.Content)-2]
	}
	indent := d.indentOf(sibling.Line)
	if sibling.Line == node.Line {
		indent += d.step()
	}
	next := d.starts[sort.SearchInts(d.starts, last+1)]
	return d.text[:last] + comma + d.text[last:next] + indent + item + d.lineEnd + d.text[next:], nil
}

// endOfFlow finds a node's closing bracket, and the end of the last thing before
// that which is neither a blank nor a comment.
func (d *document) endOfFlow(node *yaml.Node) (last, closing int, ok bool) {
	depth, startsValue := 0, true
	for at := d.offset(node); at < len(d.text); at++ {
		switch c := d.text[at]; {
		case strings.ContainsRune(" \t\r\n", rune(c)):
			continue
		case c == '#' && strings.ContainsRune(" \t\r\n", rune(d.text[at-1])):
			at += strings.IndexAny(d.text[at:]+"\n", "\r\n")
			continue
		case startsValue && (c == '"' || c == '\''):
			at = d.endOfQuoted(at) - 1
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			if depth--; depth == 0 {
				return last, at, true
			}
		}
		last, startsValue = at+1, strings.ContainsRune("[{,:", rune(d.text[at]))
	}
	return 0, 0, false
}

// removeInFlow takes out the item between from and to, with one comma, and its line
// if nothing else is on that.
func (d *document) removeInFlow(items []*yaml.Node, i, from, to int) (string, error) {
	before, after := d.text[:from], d.text[to:]
	if rest, hasComma := strings.CutPrefix(strings.TrimLeft(after, " "), ","); hasComma {
		after = strings.TrimLeft(rest, " ")
	} else if i > 0 {
		_, end, ok := d.span(items[i-1])
		between, hasComma := strings.CutPrefix(strings.TrimLeft(d.text[min(end, from):from], " "), ",")
		if !ok || !hasComma {
			return "", ErrForm
		}
		if !strings.ContainsAny(between, "\r\n") {
			between = ""
		}
		before = d.text[:end] + between
	}
	line := sort.SearchInts(d.starts, to) // the next line's index
	indent := d.indentOf(items[i].Line)
	if from == d.starts[line-1]+len(indent) && strings.IndexAny(after, "\r\n") == 0 {
		return strings.TrimSuffix(before, indent) + d.text[d.starts[line]:], nil
	}
	return before + after, nil
}
