package yamledit

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// document is a text, its tree, and the way from a node to its bytes.
type document struct {
	text string
	root *yaml.Node // nil if there are only comments
	// starts holds the offset of each line, and then the length of the text.
	starts []int
	// lineEnd is that of the first line.
	lineEnd string
}

func parse(text string) (*document, error) {
	d := &document{text: text, starts: []int{0}}
	for at := 0; at < len(text); {
		length := strings.IndexAny(text[at:], "\r\n")
		if length < 0 {
			d.starts = append(d.starts, len(text))
			break
		}
		end := text[at+length : at+length+1]
		if strings.HasPrefix(text[at+length:], "\r\n") {
			end = "\r\n"
		}
		at += length + len(end)
		d.starts, d.lineEnd = append(d.starts, at), cmp.Or(d.lineEnd, end)
	}
	d.lineEnd = cmp.Or(d.lineEnd, "\n")
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		// JSON has these and YAML does not. Each replacement keeps the columns.
		text = strings.NewReplacer(`\\`, `\\`, `\/`, `\\`, "\t", " ").Replace(text)
	}
	var file yaml.Node
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		return nil, ErrForm
	}
	if len(file.Content) > 0 && file.Content[0].Tag != "!!null" {
		d.root = file.Content[0]
	}
	return d, nil
}

// line returns a line, counted from 1, without its end.
func (d *document) line(number int) string {
	if number >= len(d.starts) {
		return ""
	}
	return strings.TrimRight(d.text[d.starts[number-1]:d.starts[number]], "\r\n")
}

func (d *document) indentOf(number int) string {
	line := d.line(number)
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// step is the document's unit of indentation.
func (d *document) step() string {
	for i := 0; d.root != nil && i+1 < len(d.root.Content); i += 2 {
		if key, value := d.root.Content[i], d.root.Content[i+1]; value.Kind == yaml.MappingNode && !isFlow(value) && value.Content[0].Column > key.Column {
			return strings.Repeat(" ", value.Content[0].Column-key.Column)
		}
	}
	return "  "
}

func (d *document) offset(node *yaml.Node) int {
	at := d.starts[min(node.Line, len(d.starts))-1]
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(d.text[at:])
		at += size
	}
	return at
}

// span finds a scalar that is quoted, or bare and on one line.
func (d *document) span(node *yaml.Node) (from, to int, ok bool) {
	from = d.offset(node)
	if rest := d.text[from:]; strings.HasPrefix(rest, `"`) || strings.HasPrefix(rest, "'") {
		return from, d.endOfQuoted(from), true
	}
	return from, from + len(node.Value), node.Style == 0 && strings.HasPrefix(d.text[from:], node.Value)
}

func (d *document) endOfQuoted(from int) int {
	quote := d.text[from]
	for at := from + 1; at < len(d.text); at++ {
		switch {
		case quote == '"' && d.text[at] == '\\', quote == '\'' && strings.HasPrefix(d.text[at:], "''"):
			at++
		case d.text[at] == quote:
			return at + 1
		}
	}
	return len(d.text)
}

// endOfBlock returns the last line of the key or item that starts on a line. Under
// a key, a list's dashes and closing brackets need no indentation.
func (d *document) endOfBlock(number, indent int, isKey bool) int {
	for next := number + 1; next < len(d.starts); next++ {
		content, depth := strings.TrimSpace(d.line(next)), len(d.indentOf(next))
		switch {
		case content == "" || content[0] == '#' && depth <= indent:
		case depth > indent, isKey && depth == indent && strings.ContainsRune("-]}", rune(content[0])) && !strings.HasPrefix(content, "---"):
			number = next
		default:
			return number
		}
	}
	return number
}

// endOfDocument returns the last line before any closing "...".
func (d *document) endOfDocument() int {
	for number := 1; number < len(d.starts); number++ {
		if strings.HasPrefix(d.line(number), "...") {
			return number - 1
		}
	}
	return len(d.starts) - 1
}

// insertLines adds lines after the one with that number, which may be 0.
func (d *document) insertLines(after int, lines []string) string {
	at := d.starts[min(after, len(d.starts)-1)]
	added := strings.Join(lines, d.lineEnd) + d.lineEnd
	if at > 0 && !strings.ContainsRune("\r\n", rune(d.text[at-1])) {
		added = d.lineEnd + added
	}
	return d.text[:at] + added + d.text[at:]
}
