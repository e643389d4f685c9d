package structure

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const (
	module     = "github.com/sbx-run/sbx"
	moduleRoot = "../.."
)

var systems = []string{"linux", "darwin"}

// goPackage is the part of the output of "go list" that these tests use.
type goPackage struct {
	ImportPath, Name, Dir string
	GoFiles, Imports      []string
	ImportMap             map[string]string
}

// listPackages returns the packages that match in the module at dir, and all
// that they import, each after its imports.
func listPackages(t *testing.T, dir, system string, patterns ...string) (packages []goPackage) {
	t.Helper()
	var complaint bytes.Buffer
	list := exec.Command("go", append([]string{"list", "-buildvcs=false", "-deps", "-json=ImportPath,Name,Dir,GoFiles,Imports,ImportMap"}, patterns...)...)
	list.Dir, list.Stderr = dir, &complaint
	list.Env = append(os.Environ(), "GOOS="+system, "GOARCH=arm64", "CGO_ENABLED=0")
	output, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &complaint)
	}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, p)
	}
	return packages
}

// shortName returns a package's path within the module, which for the root is ".".
func shortName(importPath string) (name string, ours bool) {
	if importPath == module {
		return ".", true
	}
	return strings.CutPrefix(importPath, module+"/")
}
