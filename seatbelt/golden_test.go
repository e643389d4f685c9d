package seatbelt_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/seatbelt"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpltest"
)

var update = flag.Bool("update", false, "rewrite the golden profiles")

// The golden profiles hold each example's policy and macOS's built-in rules. The
// rules for the workspace's cache depend on the machine, and are left out.
func TestGoldenProfiles(t *testing.T) {
	examples, _ := filepath.Glob("../examples/*/" + profile.FileName)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range append(examples, "") {
		name := "default"
		if example != "" {
			name = filepath.Base(filepath.Dir(example))
		}
		t.Run(name, func(t *testing.T) {
			got, err := seatbelt.Compile(loadOnAMac(t, example))
			must(t, err)
			_, err = sbpltest.Parse(got, nil)
			must(t, err)
			golden := filepath.Join("testdata", name+".sb")
			if *update {
				must(t, os.WriteFile(golden, []byte(got), 0o644))
			}
			if want, _ := os.ReadFile(golden); got != string(want) {
				t.Errorf("%s\nIf that is meant, run: go test ./seatbelt -update", diff.Diff(golden, want, "compiled", []byte(got)))
			}
		})
	}
}

// loadOnAMac loads a policy in a scratch home, then gives every path that
// depends on this machine the name that it would have on a Mac.
func loadOnAMac(t *testing.T, policy string) *profile.Profile {
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	options := profile.Options{
		GOOS: "darwin", Dir: filepath.Join(home, "src", "app"), Environ: []string{"HOME=" + home},
		SystemPolicy: filepath.Join(home, "absent.yaml"),
	}
	must(t, os.MkdirAll(options.Dir, 0o755))
	if policy != "" {
		content, err := os.ReadFile(policy)
		must(t, err)
		options.Flags.Policies = []string{filepath.Join(options.Dir, profile.FileName)}
		must(t, os.WriteFile(options.Flags.Policies[0], content, 0o644))
	}
	p, err := profile.Load(options)
	must(t, err)

	var rules []access.Rule
	for _, rule := range p.Files.All() {
		if access.Within(access.Parent(rule.Path), p.Dirs.Cache) {
			continue // named after the scratch directory
		}
		if rest, inHome := strings.CutPrefix(rule.Path, home); inHome {
			rule.Path = "/Users/dev" + rest
		} else if rule.Origin == "built-in: sbx itself" {
			rule.Path = "/usr/local/bin/sbx"
		}
		rules = append(rules, rule)
	}
	p.Files, p.Links = access.NewRules(rules, true), nil
	p.Dir, p.Workspace = "/Users/dev/src/app", "/Users/dev/src/app"
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
