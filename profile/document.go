package profile

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/sbx-run/sbx/internal/base/text"
)

// Document is one policy file: what [Parse] reads and [Document.YAML] writes.
type Document struct {
	// Comment heads the file when it is written. It may have several lines.
	Comment  string
	Settings []Setting
}

// Setting is one scalar, or one entry of a list or mapping.
type Setting struct {
	Key Key
	// Name is the variable of an env.set entry, the kind of a probe, or a name in a table.
	Name  string
	Value string
	// Expect is a probe's "allow" or "deny".
	Expect string
	// Origin says where the setting came from, such as ".sbx.yaml:4".
	Origin string
	// Comment is written beside the setting.
	Comment string
}

// String shows the setting in a message. It leaves out the value of a variable
// that looks like a secret.
func (s Setting) String() string { return string(s.Key) + ": " + s.Text() }

// Text is String without the key.
func (s Setting) Text() string {
	switch {
	case s.Key == KeyEnvSet && LooksSecret(s.Name, s.Value):
		return s.Name + "=(hidden)"
	case s.Key == KeyEnvSet:
		return s.Name + "=" + s.Value
	case tableFields[s.Key] != nil:
		return s.tableText()
	case s.Key == KeyProbes:
		return s.Name + " " + s.Value + ", expect " + s.Expect
	default:
		return s.Value
	}
}

// Add adds an entry to a list, unless it is there already, or sets a scalar.
// The value of KeyEnvSet is NAME=VALUE, that of KeySecrets NAME@HOST or "NAME file
// PATH", and that of KeyRequests "HOST read-only" or "HOST allow GET /**". A value that [Parse] would refuse is an
// error, and is left out. Each call searches the whole document; for many
// entries, use a [Builder].
func (d *Document) Add(key Key, value, comment string) error {
	setting, err := newSetting(key, value, comment, new(budget))
	if err != nil {
		return err
	}
	id := setting.identity()
	d.put(setting, slices.IndexFunc(d.Settings, func(s Setting) bool { return s.Key == key && s.identity() == id }))
	return nil
}

// put appends a setting, unless it has a twin at index at. There a scalar is
// replaced, and a list's entry keeps its first comment.
func (d *Document) put(s Setting, at int) {
	if at < 0 {
		d.Settings = append(d.Settings, s)
	} else if s.Key.info().Shape != List {
		d.Settings[at] = s
	}
}

func newSetting(key Key, value, comment string, b *budget) (Setting, error) {
	setting := Setting{Key: key, Value: value, Comment: comment}
	if key == KeyEnvSet {
		setting.Name, setting.Value, _ = strings.Cut(value, "=")
	}
	if tableFields[key] != nil {
		setting.Name, setting.Value = cutTableText(key, value)
	}
	// A flag may name any bytes, but a file holds text.
	if !utf8.ValidString(value) {
		return Setting{}, fmt.Errorf("%s: %w", key, errNotText)
	}
	err := setting.normalize(b)
	return setting, err
}

// identity is the same for two settings if a document holds only one of them.
type identity struct {
	key         Key
	name, entry string
}

func (s Setting) identity() identity {
	if shape := s.Key.info().Shape; shape == List || shape == Table {
		return identity{s.Key, s.Name, s.Value}
	}
	return identity{key: s.Key, name: s.Name}
}

// Builder makes a document of many entries in linear time, and holds them together
// to the limits of one policy file. Its zero value is empty and ready to use.
type Builder struct {
	document Document
	index    map[identity]int
	budget   budget
}

// Add is like [Document.Add].
func (b *Builder) Add(key Key, value, comment string) error {
	setting, err := newSetting(key, value, comment, &b.budget)
	if err != nil {
		return err
	}
	at, isRepeated := b.index[setting.identity()]
	if isRepeated {
		b.document.put(setting, at)
		return nil
	}
	if b.index == nil {
		b.index = make(map[identity]int)
	}
	b.index[setting.identity()] = len(b.document.Settings)
	b.document.put(setting, -1)
	return nil
}

// Document returns what has been added, under a heading comment.
func (b *Builder) Document(comment string) Document {
	return Document{Comment: comment, Settings: slices.Clone(b.document.Settings)}
}

// Values returns the values of one key.
func (d *Document) Values(key Key) []string {
	var values []string
	for _, s := range d.Settings {
		if s.Key == key {
			values = append(values, s.Value)
		}
	}
	return values
}

// YAML writes the document as a policy file. It always states the version, so
// that it is never empty.
func (d *Document) YAML() ([]byte, error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	*child(root, string(KeyVersion), yaml.ScalarNode) = yaml.Node{Kind: yaml.ScalarNode, Value: strconv.Itoa(formatVersion)}
	for _, info := range keys {
		for _, s := range d.Settings {
			if s.Key == info.Key && s.Key != KeyVersion {
				place(root, info, s)
			}
		}
	}
	var out bytes.Buffer
	for line := range strings.Lines(d.Comment) {
		out.WriteString(strings.TrimSpace("# "+oneLine(strings.TrimSuffix(line, "\n"))) + "\n")
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return nil, fmt.Errorf("writing the policy: %w", err)
	}
	if err := encoder.Close(); err != nil {
		return nil, fmt.Errorf("writing the policy: %w", err)
	}
	// The encoder leaves invisible characters raw. They occur only between double
	// quotes (see textNode), where YAML reads Go's escapes.
	lines := strings.Split(out.String(), "\n")
	for i, line := range lines {
		lines[i] = text.Escape(line)
	}
	return []byte(strings.Join(lines, "\n")), nil
}

// place adds a setting to the tree of YAML nodes, and makes its section if needed.
func place(root *yaml.Node, info KeyInfo, s Setting) {
	section, name := s.Key.Split()
	parent := root
	if section != "" {
		parent = child(root, section, yaml.MappingNode)
	}
	value := textNode(s.Value)
	if _, err := strconv.Atoi(s.Value); info.Type == TypeBool || err == nil && info.Type.isNumeric() {
		value.Tag = ""
	}
	switch info.Shape {
	case Scalar:
		value.LineComment = comment(s.Comment)
		*child(parent, name, yaml.ScalarNode) = *value
	case Mapping:
		value.LineComment = comment(s.Comment)
		*child(child(parent, name, yaml.MappingNode), s.Name, yaml.ScalarNode) = *value
	case Table:
		placeInTable(child(parent, name, yaml.MappingNode), s)
	case Records:
		value = &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: []*yaml.Node{
			textNode(s.Name), value, textNode("expect"), textNode(s.Expect),
		}}
		fallthrough
	case List:
		value.LineComment = comment(s.Comment)
		list := child(parent, name, yaml.SequenceNode)
		list.Content = append(list.Content, value)
	}
}

func (t Type) isNumeric() bool {
	return t == TypePort || t == TypeService || t == TypeCount || t == TypeDuration || t == TypeSize
}

// child returns the value of name in a mapping, and adds it if it is missing.
func child(mapping *yaml.Node, name string, kind yaml.Kind) *yaml.Node {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	value := &yaml.Node{Kind: kind}
	mapping.Content = append(mapping.Content, textNode(name), value)
	return value
}

// textNode returns a node that reads back as exactly value. Unquoted, << would be
// YAML's merge key.
func textNode(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if value != oneLine(value) || value == "<<" {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func comment(text string) string {
	if text == "" {
		return ""
	}
	return "# " + oneLine(text)
}

// oneLine keeps text from ending the comment that holds it.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
