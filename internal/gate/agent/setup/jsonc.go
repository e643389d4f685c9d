package setup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/sbx-run/sbx/internal/formats/jsonc"
)

// document is a JSON file with comments. Edits leave every other byte alone.
type document struct {
	root hujson.Value
	// newline and indent are the file's own, for what is added to it.
	newline, indent string
	// padding was appended so that a final line comment parses.
	padding string
}

func parseDocument(content []byte) (*document, error) {
	d := &document{newline: "\n", indent: "  "}
	if bytes.Contains(content, []byte("\r\n")) {
		d.newline = "\r\n"
	}
	if len(content) > 0 && !bytes.HasSuffix(content, []byte("\n")) {
		d.padding = d.newline
	}
	source := string(content) + d.padding
	var err error
	// This parses only if the file holds no value yet.
	if d.root, err = jsonc.Parse([]byte(source + "{}" + d.newline + d.padding)); err != nil {
		if d.root, err = jsonc.Parse([]byte(source)); err != nil {
			return nil, err
		}
	}
	top, ok := d.root.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("it does not hold a JSON object")
	}
	if len(top.Members) > 0 {
		before := string(top.Members[0].Name.BeforeExtra)
		if last := strings.LastIndexByte(before, '\n'); last >= 0 && strings.TrimSpace(before[last:]) == "" {
			d.indent = before[last+1:]
		}
	}
	return d, nil
}

func (d *document) bytes() []byte { return bytes.TrimSuffix(d.root.Pack(), []byte(d.padding)) }

func (d *document) top() *hujson.Object { return d.root.Value.(*hujson.Object) }

// lookUp returns the value that counts for name, which is the last, or nil.
func lookUp(value hujson.ValueTrimmed, name string) *hujson.Value {
	if object, ok := value.(*hujson.Object); ok {
		if i := indexOf(object, name); i >= 0 {
			return &object.Members[i].Value
		}
	}
	return nil
}

func indexOf(object *hujson.Object, name string) int {
	for i, member := range slices.Backward(object.Members) {
		if member.Name.Value.(hujson.Literal).String() == name {
			return i
		}
	}
	return -1
}

func (d *document) lineStart(depth int) string { return d.newline + strings.Repeat(d.indent, depth) }

// render lays compact JSON out for a place at the given depth.
func (d *document) render(compact string, depth int) (hujson.Value, error) {
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(compact), strings.Repeat(d.indent, depth), d.indent); err != nil {
		return hujson.Value{}, err
	}
	return hujson.Parse(bytes.ReplaceAll(out.Bytes(), []byte("\n"), []byte(d.newline)))
}

// makeRoom returns what goes before a new last item at depth. Comments that
// ended the container stay with the item that they followed.
func (d *document) makeRoom(closing *hujson.Extra, items, depth int) hujson.Extra {
	comments := strings.TrimRight(string(*closing), " \t\r\n")
	if items == 0 || comments != "" {
		*closing = hujson.Extra(d.lineStart(depth - 1))
	}
	return hujson.Extra(comments + d.lineStart(depth))
}

// member returns the value of name, which it first sets to initial if it is
// absent or null. The object's members are at depth.
func member[T hujson.ValueTrimmed](d *document, object *hujson.Object, name, initial string, depth int) (T, error) {
	var none T
	value, err := d.render(initial, depth)
	if err != nil {
		return none, err
	}
	found := lookUp(object, name)
	switch {
	case found == nil:
		value.BeforeExtra = hujson.Extra(" ")
		if n := len(object.Members); n > 0 && object.Members[n-1].Value.AfterExtra != nil {
			value.AfterExtra = hujson.Extra{} // the file uses trailing commas
		}
		key := hujson.Value{BeforeExtra: d.makeRoom(&object.AfterExtra, len(object.Members), depth), Value: hujson.String(name)}
		object.Members = append(object.Members, hujson.ObjectMember{Name: key, Value: value})
		found = &value
	case found.Value.Kind() == 'n':
		found.Value = value.Value
	}
	typed, ok := found.Value.(T)
	if !ok {
		return none, fmt.Errorf("%q should look like %s", name, initial)
	}
	return typed, nil
}

func (d *document) appendElement(array *hujson.Array, compact string, depth int) error {
	value, err := d.render(compact, depth)
	if err != nil {
		return err
	}
	if n := len(array.Elements); n > 0 && array.Elements[n-1].AfterExtra != nil {
		value.AfterExtra = hujson.Extra{}
	}
	value.BeforeExtra = d.makeRoom(&array.AfterExtra, len(array.Elements), depth)
	array.Elements = append(array.Elements, value)
	return nil
}

// keepComments moves the comments before a removed item to what follows it.
func (d *document) keepComments(removed hujson.Extra, next *hujson.Extra) {
	comments := strings.TrimRight(string(removed), " \t\r\n")
	if comments != "" && !strings.HasPrefix(string(*next), d.newline) {
		comments += d.newline
	}
	*next = hujson.Extra(comments + string(*next))
}

// inheritComma gives the new last item a trailing comma only if the removed one
// had it. hujson writes that comma when AfterExtra is not nil.
func inheritComma(last *hujson.Value, removed hujson.Value) {
	if removed.AfterExtra == nil && len(bytes.TrimSpace(last.AfterExtra)) == 0 {
		last.AfterExtra = nil
	} else if last.AfterExtra == nil {
		last.AfterExtra = hujson.Extra{}
	}
}

func (d *document) removeElement(array *hujson.Array, i int) {
	removed := array.Elements[i]
	array.Elements = slices.Delete(array.Elements, i, i+1)
	next := &array.AfterExtra
	if i < len(array.Elements) {
		next = &array.Elements[i].BeforeExtra
	} else if i > 0 {
		inheritComma(&array.Elements[i-1], removed)
	}
	d.keepComments(removed.BeforeExtra, next)
}

// removeIfBare removes a member that holds neither an item nor a comment.
func (d *document) removeIfBare(object *hujson.Object, name string) {
	i := indexOf(object, name)
	if i < 0 {
		return
	}
	removed := object.Members[i]
	if len(bytes.Trim(removed.Value.Pack(), "[]{} \t\r\n")) > 0 {
		return
	}
	object.Members = slices.Delete(object.Members, i, i+1)
	next := &object.AfterExtra
	if i < len(object.Members) {
		next = &object.Members[i].Name.BeforeExtra
	} else if i > 0 {
		inheritComma(&object.Members[i-1].Value, removed.Value)
	}
	d.keepComments(removed.Name.BeforeExtra, next)
	if len(object.Members) == 0 && len(bytes.TrimSpace(object.AfterExtra)) == 0 {
		object.AfterExtra = nil
	}
}
