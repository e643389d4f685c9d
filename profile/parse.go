package profile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

const formatVersion = 1

// Parse reads a policy file, in YAML or JSON. Errors and origins call it name.
// Anything doubtful is an error that gives the line, the cause and a remedy.
func Parse(name string, data []byte) (*Document, error) { return parse(name, data, new(budget)) }

// parseLayer parses a file of the given layer. b is the workspace's budget, and a
// file from elsewhere has one of its own.
func (b *budget) parseLayer(layer Layer, name string, data []byte) (*Document, error) {
	if layer != LayerWorkspace && layer != LayerNested {
		return Parse(name, data)
	}
	return parse(name, data, b)
}

func parse(name string, data []byte, b *budget) (*Document, error) {
	text, err := DecodeText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p := &parser{name: name, budget: b}
	root, err := p.onlyDocument(text)
	if err != nil {
		return nil, err
	}
	if root != nil {
		if err := p.checkVersion(root); err != nil {
			return nil, err
		}
		if err := p.section("", root); err != nil {
			return nil, err
		}
	}
	return &Document{Settings: p.settings}, nil
}

// parser walks the YAML library's tree of nodes instead of decoding into structs,
// so that each setting and each error keeps its line.
type parser struct {
	name     string
	settings []Setting
	budget   *budget
}

func (p *parser) origin(line int) string { return p.name + ":" + strconv.Itoa(line) }

func (p *parser) errorf(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s: %s", p.origin(node.Line), abridge(fmt.Errorf(format, args...).Error()))
}

// abridge cuts the middle out of a message that quotes a very long value. The
// start says what is wrong, and the end gives the remedy.
func abridge(message string) string {
	const kept = 300
	if len(message) <= 3*kept {
		return message
	}
	return strings.ToValidUTF8(message[:kept]+" ... "+message[len(message)-kept:], "")
}

// onlyDocument returns the root of the file's one document, or nil if the file
// holds nothing but comments.
func (p *parser) onlyDocument(text []byte) (*yaml.Node, error) {
	if err := p.budget.spendText(text); err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(plainJSON(text)))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			line, cause := explainSyntax(text, err)
			return nil, fmt.Errorf("%s: %s", p.origin(line), abridge(cause))
		case len(document.Content) == 0 || isEmpty(document.Content[0]):
		case root != nil:
			return nil, p.errorf(&document, "a second YAML document starts here; remove the --- and merge the two")
		default:
			root = document.Content[0]
		}
	}
}

// checkVersion comes first, since a newer file's other keys would only be
// reported as unknown.
func (p *parser) checkVersion(root *yaml.Node) error {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if value := root.Content[i+1]; root.Content[i].Value == string(KeyVersion) && value.Kind == yaml.ScalarNode {
			if err := checkVersion(value.Value); err != nil {
				return p.errorf(value, "%w", err)
			}
		}
	}
	return nil
}

// isEmpty reports whether nothing, or the word null, was written. YAML also
// reads ~ as null, but its author meant the home directory.
func isEmpty(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null" && node.Value != "~"
}

// follow returns the node that an alias (*name) stands for, or else node itself.
// It refuses tags: an unquoted !x is one, and its author meant text.
func (p *parser) follow(node *yaml.Node) (*yaml.Node, error) {
	if node.Kind == yaml.AliasNode {
		if err := p.budget.spendAlias(node.Alias); err != nil {
			return nil, p.errorf(node, "%w", err)
		}
		node = node.Alias
	}
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" {
		return nil, p.errorf(node, "YAML reads %q as a tag; put the value in quotes", node.Tag)
	}
	return node, nil
}

// pairs visits the entries of a mapping, which errors call what. A repeated key is
// an error, since dropping either value could drop a deny.
func (p *parser) pairs(what string, node *yaml.Node, visit func(name, value *yaml.Node) error) error {
	if isEmpty(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return p.errorf(node, "%s must hold lines of the form \"key: value\", with a space after the colon", what)
	}
	seen := make(map[string]int)
	for pair := range slices.Chunk(node.Content, 2) {
		name := pair[0]
		if name.Kind != yaml.ScalarNode {
			return p.errorf(name, "a key of %s must be a plain name", what)
		}
		if first, ok := seen[name.Value]; ok {
			return p.errorf(name, "key %q is repeated; merge it with the one on line %d", name.Value, first)
		}
		seen[name.Value] = name.Line
		value, err := p.follow(pair[1])
		if err != nil {
			return err
		}
		if err := visit(name, value); err != nil {
			return err
		}
	}
	return nil
}

// section reads the keys under one name, such as "network", or the top level for "".
func (p *parser) section(section string, node *yaml.Node) error {
	what, prefix := "a policy", ""
	if section != "" {
		what, prefix = section, section+"."
	}
	return p.pairs(what, node, func(name, value *yaml.Node) error {
		info := Key(prefix + name.Value).info()
		switch {
		case section == "" && name.Value == "$schema":
			return nil // how a JSON file names its schema to an editor
		case section == "" && isSection(name.Value):
			return p.section(name.Value, value)
		case info == nil || strings.Contains(name.Value, "."):
			return p.errorf(name, "unknown key %q; %s", prefix+name.Value, suggestKey(section, name.Value))
		case info.Shape == Scalar:
			return p.add(Setting{Key: info.Key}, value)
		case info.Shape == Table:
			return p.table(info.Key, value)
		case info.Shape == Mapping:
			return p.pairs(string(info.Key), value, func(name, value *yaml.Node) error {
				return p.add(Setting{Key: info.Key, Name: name.Value}, value)
			})
		case isEmpty(value):
			return nil
		default:
			return p.list(info, value)
		}
	})
}

// list reads a list, or one value in place of it. An alias of a list adds that
// list's entries.
func (p *parser) list(info *KeyInfo, node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode {
		return p.entry(info, node)
	}
	p.settings = slices.Grow(p.settings, len(node.Content))
	for _, item := range node.Content {
		read := p.entry
		if item.Kind == yaml.AliasNode {
			read = p.list
		}
		value, err := p.follow(item)
		if err != nil {
			return err
		}
		if err := read(info, value); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) entry(info *KeyInfo, node *yaml.Node) error {
	if info.Shape == Records {
		return p.probe(node)
	}
	return p.add(Setting{Key: info.Key}, node)
}

// probe reads an entry such as {read: ./.env, expect: deny}.
func (p *parser) probe(node *yaml.Node) error {
	probe := Setting{Key: KeyProbes}
	var target *yaml.Node
	err := p.pairs("a probe", node, func(name, value *yaml.Node) error {
		switch {
		case name.Value == "expect" && value.Kind != yaml.ScalarNode:
			return p.errorf(value, "expect takes one word, allow or deny; remove the brackets")
		case name.Value == "expect":
			probe.Expect = value.Value
		case !isProbeKind(name.Value):
			return p.errorf(name, "unknown key %q in a probe; use expect and one of read, write, connect and run", name.Value)
		case target != nil:
			return p.errorf(name, "a probe has both %s and %s; make it two probes", probe.Name, name.Value)
		default:
			probe.Name, target = name.Value, value
		}
		return nil
	})
	if err != nil {
		return err
	}
	if target == nil {
		return p.errorf(node, "a probe needs one of read, write, connect and run, as in {read: ./.env, expect: deny}")
	}
	return p.add(probe, target)
}

// add completes a setting with the value that node holds.
func (p *parser) add(s Setting, node *yaml.Node) error {
	switch {
	case node.Kind == yaml.MappingNode:
		return p.errorf(node, "%s: YAML reads this as a mapping; put a value that holds \": \" or braces in quotes", s.Key)
	case node.Kind != yaml.ScalarNode:
		return p.errorf(node, "%s: expected one value, not a list; remove the brackets or put the value in quotes", s.Key)
	case node.Tag == "!!null" && node.Value == "~":
		return p.errorf(node, "%s: YAML reads a bare ~ as null; write \"~\" in quotes for the home directory", s.Key)
	case node.Tag == "!!null":
		return p.errorf(node, "%s: the value is missing; give one or remove the line", s.Key)
	}
	s.Value, s.Origin = node.Value, p.origin(node.Line)
	if err := s.normalize(p.budget); err != nil {
		return p.errorf(node, "%w", err)
	}
	p.settings = append(p.settings, s)
	return nil
}
