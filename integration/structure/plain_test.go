package structure

import (
	"path"
	"slices"
	"strings"
	"testing"
)

// An auditor should need to know only Go, and not the insides of its runtime.
func TestNoAssemblyOrLinkname(t *testing.T) {
	for _, name := range sourceFiles(t) {
		if slices.Contains([]string{".s", ".S", ".sx", ".syso"}, path.Ext(name)) {
			t.Errorf("%s is assembly or machine code", name)
		}
		if path.Ext(name) != ".go" {
			continue
		}
		for _, group := range parseSource(t, name).Comments {
			for _, comment := range group.List {
				if strings.HasPrefix(comment.Text, "//go:linkname") {
					t.Errorf("%s has %s", name, comment.Text)
				}
			}
		}
	}
}
