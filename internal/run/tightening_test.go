package run

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sbx-run/sbx/profile"
)

func TestTightening(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	workspace, file := home+"/project", home+"/policy.yaml"
	if err != nil || os.Mkdir(workspace, 0o700) != nil {
		t.Fatal("cannot make a workspace")
	}
	load := func(policy string) *profile.Profile {
		t.Helper()
		if err := os.WriteFile(file, []byte(policy), 0o600); err != nil {
			t.Fatal(err)
		}
		p, err := profile.Load(profile.Options{Flags: profile.Flags{Workspace: workspace, Policies: []string{file}}, Dir: workspace, Environ: []string{"HOME=" + home}})
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	for _, c := range []struct {
		policy string
		// These say whether adding the policy, and taking it away, ends background processes.
		adding, removing bool
	}{
		{"filesystem: {allowRead: [/usr]}", false, true},
		{"filesystem: {denyRead: [a]}", true, false},
		{"filesystem: {denyWrite: [a]}", true, false},
		{"filesystem: {denyNames: ['*.key']}", true, true},
		{"filesystem: {protect: existing}", false, true},
		{"filesystem: {protect: all}", false, false},
		{"network: {allowedDomains: [example.com]}", false, true},
		{"network: {deniedDomains: [example.com]}", true, false},
		{"network: {allowPorts: [5432]}", false, true},
		{"network: {unrestricted: true}", true, true},
		{"network: {requests: {example.com: read-only}}", true, true},
		{"secrets: {TOKEN: {hosts: [example.com]}}", true, true},
		{"env: {inherit: minimal}", true, false},
		{"env: {set: {A: b}}", false, true},
		{"limits: {timeout: 1m}", true, false},
		{"limits: {memory: 1GiB}", true, false},
		{"use: [read-only]", true, true},
		{"commands: {block: [sudo]}\ncheckpoint: true", false, false},
	} {
		without, with := load("version: 1"), load(c.policy)
		if got := tightening(without, with); (got != "") != c.adding {
			t.Errorf("adding %s: %q", c.policy, got)
		}
		if got := tightening(with, without); (got != "") != c.removing {
			t.Errorf("removing %s: %q", c.policy, got)
		}
		if got := tightening(with, load("# moved\n"+c.policy)); got != "" {
			t.Errorf("moving %s: %q", c.policy, got)
		}
	}

	without := load("version: 1")
	withoutNamespaces := *without
	withoutNamespaces.NoNamespaces = true
	if tightening(without, &withoutNamespaces) == "" {
		t.Error("a run without namespaces may join runs that have them")
	}

	link := workspace + "/link"
	const policy = "filesystem: {denyRead: [link]}"
	before := load(policy)
	if err := os.Symlink("target", link); err != nil {
		t.Fatal(err)
	}
	if tightening(before, load(policy)) == "" {
		t.Error("a deny that now covers another file counts as no change")
	}
}
