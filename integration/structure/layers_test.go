package structure

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layer is where layers.txt puts a package.
type layer struct {
	entry string
	line  int
	core  bool
}

type layers map[string]layer

func readLayers(t *testing.T) layers {
	content, err := os.ReadFile("layers.txt")
	if err != nil {
		t.Fatal(err)
	}
	all := layers{}
	for number, line := range strings.Split(string(content), "\n") {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			for _, entry := range words[1:] {
				all[entry] = layer{entry, number, words[0] == "core"}
			}
		}
	}
	return all
}

// of finds a package's layer. The entry "." stands for the root package alone.
func (l layers) of(name string) (found layer, ok bool) {
	for found, ok = l[name]; !ok && strings.Contains(name, "/"); found, ok = l[name] {
		name = path.Dir(name)
	}
	return found, ok
}

// objection says why one of our packages may not import another, or is "".
func (l layers) objection(importer, imported string) string {
	from, _ := l.of(importer)
	to, known := l.of(imported)
	switch {
	case !known:
		return "that package is not in layers.txt"
	case from.core && !to.core:
		return "the trusted core imports nothing from outside it"
	case from.entry != to.entry && to.line >= from.line:
		return fmt.Sprintf("layers.txt does not put %s before %s", to.entry, from.entry)
	}
	return ""
}

// sourceFiles returns the module's files by their paths from its root. It pays no
// heed to build constraints, so it sees what any system or tag would build.
func sourceFiles(t *testing.T) (files []string) {
	err := fs.WalkDir(os.DirFS(moduleRoot), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case !entry.IsDir():
			files = append(files, name)
		case strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata" || name == "examples":
			return fs.SkipDir
		}
		return err
	})
	if err != nil || !slices.Contains(files, "cmd/sbx/main.go") {
		t.Fatalf("cannot list the module: %v", err)
	}
	return files
}

func parseSource(t *testing.T, name string) *ast.File {
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(moduleRoot, name), nil, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestImportsFollowTheLayers(t *testing.T) {
	all := readLayers(t)
	used := map[string]bool{}
	for _, name := range sourceFiles(t) {
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			continue
		}
		own, classified := all.of(path.Dir(name))
		if used[own.entry] = true; !classified {
			t.Errorf("%s: its package is not in layers.txt", name)
			continue
		}
		for _, spec := range parseSource(t, name).Imports {
			importPath, _ := strconv.Unquote(spec.Path.Value)
			if imported, ours := shortName(importPath); ours {
				if objection := all.objection(path.Dir(name), imported); objection != "" {
					t.Errorf("%s imports %s, but %s", name, imported, objection)
				}
			}
		}
	}
	for entry := range all {
		if !used[entry] {
			t.Errorf("layers.txt lists %s, which has no package", entry)
		}
	}
}

// These hold whatever else is changed in layers.txt.
func TestTheLayersKeepTheCoreApart(t *testing.T) {
	all := readLayers(t)
	core := []string{"profile", "sandbox", "landlock", "seatbelt", "netproxy", "internal/grants", "internal/run"}
	for _, importer := range append(core, "internal/base") {
		if found, _ := all.of(importer); !found.core {
			t.Errorf("%s is not in the core", importer)
		}
		for _, feature := range []string{"internal/gate", "internal/report", "internal/tools", "internal/formats", "internal/execute", ".", "internal/new"} {
			if all.objection(importer+"/x", feature) == "" {
				t.Errorf("%s may import %s", importer, feature)
			}
		}
	}
	for entry := range all {
		if entry != "internal/base" && all.objection("internal/base/x", entry) == "" {
			t.Errorf("internal/base may import %s", entry)
		}
	}
	if all.objection("landlock", "seatbelt") == "" || all.objection("profile", "landlock") == "" || all.objection("landlock", "profile") != "" {
		t.Error("the direction within the core is not enforced")
	}
}
