package yamledit

import (
	"errors"
	"testing"
)

var list = []string{"net", "hosts"}

func TestAppendAddsOnlyTheEntry(t *testing.T) {
	for _, c := range [][2]string{
		{"", "net:\n  hosts:\n    - new\n"},
		{"# only this", "# only this\nnet:\n  hosts:\n    - new\n"},
		{"a: 1\n\n# end\n", "a: 1\nnet:\n  hosts:\n    - new\n\n# end\n"},
		{"a:\n    b: 1\nnet: # why\nz: 1\n", "a:\n    b: 1\nnet: # why\n    hosts:\n        - new\nz: 1\n"},
		{"net:\r\n  hosts:\r\n  - a # first\r\n\r\n  # ports\r\n  ports: 1\r\n", "net:\r\n  hosts:\r\n  - a # first\r\n  - new\r\n\r\n  # ports\r\n  ports: 1\r\n"},
		{"net:\n  ports:\n  - 1\nz: 1", "net:\n  ports:\n  - 1\n  hosts:\n    - new\nz: 1"},
		{"---\nnet:\n  ports: [\n    1\n  ]\n...\n", "---\nnet:\n  ports: [\n    1\n  ]\n  hosts:\n    - new\n...\n"},
		{"net: {hosts: [é, 'it''s ]', o'x]} # ]\n", "net: {hosts: [é, 'it''s ]', o'x, new]} # ]\n"},
		{"net: {hosts: []}\n", "net: {hosts: [new]}\n"},
		{"net: {}\n", "net: {\"hosts\": [\"new\"]}\n"},
		{"net:\n  hosts: a # one\n", "net:\n  hosts: [a, new] # one\n"},
		{"net:\n  hosts: [\n    a, # why\n  ]\n", "net:\n  hosts: [\n    a, # why\n    new,\n  ]\n"},
		{"{\n\t\"net\": {\n\t\t\"hosts\": [\n\t\t\t\"a\\/\"\n\t\t]\n\t}\n}", "{\n\t\"net\": {\n\t\t\"hosts\": [\n\t\t\t\"a\\/\",\n\t\t\t\"new\"\n\t\t]\n\t}\n}"},
		{`{"a":1}`, `{"a":1, "net": {"hosts": ["new"]}}`},
	} {
		if got, err := Append(c[0], Entry{list, "new"}); got != c[1] {
			t.Errorf("%q became %q, %v; want %q", c[0], got, err, c[1])
		}
	}
	for _, text := range []string{"a: &x [b]\nnet: {hosts: *x}\n", "net: null\n", "net: [\n"} {
		if got, err := Append(text, Entry{list, "new"}); !errors.Is(err, ErrForm) {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestRemoveTakesOnlyTheEntry(t *testing.T) {
	for _, c := range [][2]string{
		{"net:\r\n  hosts:\r\n    # keep\r\n    - old # goes\r\n    - b\r\n", "net:\r\n  hosts:\r\n    # keep\r\n    - b\r\n"},
		{"net:\n  hosts:\n    - old", "net:\n  hosts:\n"},
		{"net: {hosts: [old, b]}", "net: {hosts: [b]}"},
		{"net: {hosts: [a, 'old']}", "net: {hosts: [a]}"},
		{"net: {hosts: [old]}", "net: {hosts: []}"},
		{"net: {hosts: old}", "net: {hosts: []}"},
		{"{\"net\": {\"hosts\": [\n  \"a\",\n  \"old\"\n]}}", "{\"net\": {\"hosts\": [\n  \"a\"\n]}}"},
		{"net:\n  hosts: [\n    old,\n    b, # why\n  ]\n", "net:\n  hosts: [\n    b, # why\n  ]\n"},
	} {
		if got, err := Remove(c[0], list, func(value string) bool { return value == "old" }); got != c[1] {
			t.Errorf("%q became %q, %v; want %q", c[0], got, err, c[1])
		}
	}
}
