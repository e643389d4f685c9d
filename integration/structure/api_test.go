package structure

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var release = flag.String("release", "", "record the API of the checkout in this directory, under the directory's name")

// TestReleasedAPIIsKept compares the exported API with the listing of each
// release. Every line of a listing is a fact that some program may rely on, so
// a compatible change only adds lines.
func TestReleasedAPIIsKept(t *testing.T) {
	for _, system := range systems {
		t.Run(system, func(t *testing.T) {
			if *release != "" {
				name := filepath.Join("testdata", fmt.Sprintf("api-%s-%s.txt", filepath.Base(*release), system))
				if err := os.WriteFile(name, []byte(strings.Join(moduleAPI(t, *release, system), "\n")+"\n"), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			listings, _ := filepath.Glob("testdata/api-*-" + system + ".txt")
			if len(listings) == 0 {
				t.Fatal("there is no listing of a release")
			}
			current := moduleAPI(t, moduleRoot, system)
			for _, listing := range listings {
				content, err := os.ReadFile(listing)
				if err != nil {
					t.Fatal(err)
				}
				for _, fact := range lost(strings.Split(strings.TrimSpace(string(content)), "\n"), current) {
					t.Errorf("%s no longer holds: %s", listing, fact)
				}
			}
		})
	}
}

func TestAPICheckTellsBreaksFromAdditions(t *testing.T) {
	for _, c := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F()", "func G()", true},
		{"func F(int)", "func F(int, ...int)", true},
		{"func F() int", "func F() int64", true},
		{"const C = 1", "const C = 2", true},
		{"const C = 1", "var C = 1", true},
		{"var V int", "var V string", true},
		{"type T int", "type T string", true},
		{"type T struct{ A int }", "type T struct{ a int }", true},
		{"type T struct{ A int }", "type T struct{ A int; b []int }", true},
		{"type T struct{ U }; type U struct{ A int }", "type T struct{ U U }; type U struct{ A int }", true},
		{"type T int; func (T) M()", "type T int; func (*T) M()", true},
		{"type T interface{ M() }", "type T interface{ M(); N() }", true},
		{"func F()", "func F(); func G()", false},
		{"func F(a func(b int))", "func F(c func(d int))", false},
		{"type T struct{ A int }", "type T struct{ B, A int }", false},
		{"type T int; func (*T) M()", "type T int; func (T) M(); func (T) N()", false},
	} {
		if facts := lost(sourceAPI(t, c.before), sourceAPI(t, c.after)); (len(facts) > 0) != c.breaks {
			t.Errorf("from %q to %q: lost %q, want a break: %v", c.before, c.after, facts, c.breaks)
		}
	}
}

func lost(released, current []string) []string {
	return slices.DeleteFunc(released, func(fact string) bool { return slices.Contains(current, fact) })
}

type importer func(path string) *types.Package

func (find importer) Import(path string) (*types.Package, error) { return find(path), nil }

// moduleAPI lists the packages that another module can import.
func moduleAPI(t *testing.T, dir, system string) (facts []string) {
	positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	for _, p := range listPackages(t, dir, system, "./...") {
		if p.ImportPath == "unsafe" {
			continue
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
		config := types.Config{IgnoreFuncBodies: true, Importer: importer(func(path string) *types.Package {
			if vendored, ok := p.ImportMap[path]; ok {
				path = vendored
			}
			return checked[path]
		})}
		pkg, err := config.Check(p.ImportPath, positions, files, nil)
		if err != nil {
			t.Fatal(err)
		}
		checked[p.ImportPath] = pkg

		name, ours := shortName(p.ImportPath)
		if name == "internal/sandbox" { // the first release's signatures took their types from here
			name = "sandbox"
		}
		if ours && p.Name != "main" && !slices.Contains(strings.Split(name, "/"), "internal") {
			for _, fact := range packageAPI(pkg) {
				facts = append(facts, name+": "+fact)
			}
		}
	}
	slices.Sort(facts)
	return facts
}

func sourceAPI(t *testing.T, source string) []string {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "p.go", "package p; "+source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := (&types.Config{IgnoreFuncBodies: true}).Check("p", positions, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return packageAPI(pkg)
}

func packageAPI(pkg *types.Package) (facts []string) {
	for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			facts = append(facts, fmt.Sprintf("const %s %s = %s", name, spell(object.Type()), object.Val().ExactString()))
		case *types.Var:
			facts = append(facts, fmt.Sprintf("var %s %s", name, spell(object.Type())))
		case *types.Func:
			facts = append(facts, fmt.Sprintf("func %s %s", name, spell(object.Type())))
		case *types.TypeName:
			for _, fact := range typeAPI(object.Type()) {
				facts = append(facts, "type "+name+" "+fact)
			}
		}
	}
	return facts
}

func typeAPI(named types.Type) (facts []string) {
	if structure, ok := named.Underlying().(*types.Struct); ok {
		facts = append(facts, "is a struct")
		for field := range structure.Fields() {
			if field.Exported() {
				facts = append(facts, "has field "+field.Name()+" "+spell(field.Type()))
			}
			if field.Exported() && field.Embedded() {
				facts = append(facts, "embeds "+field.Name())
			}
		}
	} else {
		// An interface is spelled whole, since a new method breaks its implementations.
		facts = append(facts, "is "+spell(named.Underlying()))
	}
	if types.Comparable(named) {
		facts = append(facts, "is comparable")
	}
	for kind, receiver := range map[string]types.Type{"method": named, "pointer method": types.NewPointer(named)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				facts = append(facts, "has "+kind+" "+method.Obj().Name()+" "+spell(method.Type()))
			}
		}
	}
	return facts
}

// spell leaves out the names of parameters and results, on which no caller depends.
func spell(t types.Type) string {
	written := types.TypeString(t, (*types.Package).Name)
	expression, err := parser.ParseExpr(written)
	if err != nil {
		return written // such as "untyped int"
	}
	for node := range ast.Preorder(expression) {
		if signature, ok := node.(*ast.FuncType); ok {
			for _, list := range []*ast.FieldList{signature.Params, signature.Results} {
				for i := range list.NumFields() {
					list.List[i].Names = nil
				}
			}
		}
	}
	return types.ExprString(expression)
}
