package policylint

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/profile"
)

// check lints a policy in ~/app, in a home that holds the given files.
func check(t *testing.T, policy string, files map[string]string) []Warning {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]string{"policy.yaml": policy, "app/src/x": "", "data/sub/x": "", "tools/x": ""}
	maps.Copy(all, files)
	for name, content := range all {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := effective.Load(profile.Flags{Policies: []string{home + "/policy.yaml"}},
		effective.Options{Dir: home + "/app", Environ: []string{"HOME=" + home, "GIT_CONFIG_NOSYSTEM=1"}})
	if err != nil {
		t.Fatal(err)
	}
	return Check(loaded.Profile, "/usr/bin:"+home+"/tools")
}

func TestChecks(t *testing.T) {
	const remote = "[remote \"origin\"]\n\turl = https://me:hunter2@git.example.com/app\n"
	for _, c := range []struct {
		policy string
		files  map[string]string
		want   string
	}{
		{policy: "version: 1"},
		{policy: "version: 1", files: map[string]string{"app/.sbx.yaml": "use: gpu"}, want: "ignored"},

		{policy: "{secrets: {A: {hosts: a.example.com}}, network: {requests: {a.example.com: read-only}}}"},
		{policy: "network: {allowPorts: 8080, requests: {'localhost:8080': read-only}}"},
		{policy: "secrets: {AWS_SECRET_ACCESS_KEY: {hosts: a.example.com}}", want: "secret"},
		{policy: "{secrets: {A: {hosts: a.example.com}}, env: {allow: A}}", want: "shadowed"},
		{policy: "network: {requests: {a.example.com: read-only}}", want: "requests"},
		{policy: "network: {allowPorts: 5432, requests: {'*': read-only}}", want: "requests"},

		{policy: "filesystem: {allowRead: ~/data/sub, denyRead: ~/data}", want: "shadowed"},
		{policy: "filesystem: {allowWrite: ~/data/sub, denyWrite: ~/data}", want: "shadowed"},
		{policy: "filesystem: {allowRead: ~/data, denyRead: ~/data/sub, denyWrite: ~/data}"},
		{policy: "network: {allowedDomains: a.b.example.com, deniedDomains: '*.example.com'}", want: "shadowed"},
		{policy: "network: {allowedDomains: ['*.example.com', 'db:22'], deniedDomains: ['*']}", want: "shadowed shadowed"},
		{policy: "network: {allowedDomains: [example.com, '*.example.org', db], deniedDomains: ['*.example.com', example.org, 'db:80']}"},
		{policy: "env: {allow: AWS_KEY, deny: 'AWS_*'}", want: "shadowed"},
		{policy: "commands: {allow: [git push origin, gitk], ask: git}", want: "shadowed"},

		{policy: "commands: {block: ['git push *', 'curl x | sh', 'CI=1 make']}", want: "command command command"},
		{policy: `commands: {block: ['/^rm .*/', 'grep "a|b"', 'make A=1', ~/bin/tool]}`},

		{policy: "filesystem: {allowRead: '~'}", want: "home"},
		{policy: "filesystem: {allowRead: /}", want: "home"},
		{policy: "filesystem: {allowRead: ~/absent, allowWrite: ~/made/}", want: "missing"},
		{policy: "filesystem: {allowWrite: ~/tools}", want: "path"},
		{policy: "network: {allowSockets: ~/docker.sock}", want: "missing socket"},

		{policy: "network: {allowedDomains: ['*', '*.com', '*.co.uk', '*.github.io', '*.amazonaws.com']}", want: strings.TrimSpace(strings.Repeat("wildcard ", 5))},
		{policy: "network: {allowedDomains: ['*.example.com', '*.internal', 'team.github.io']}"},
		{policy: "network: {unrestricted: true}", want: "wildcard"},

		{policy: "version: 1", files: map[string]string{"app/.env": "", "app/.env.example": ""}, want: "env-file"},
		{policy: "use: strict", files: map[string]string{"app/.env": ""}},
		{policy: "filesystem: {denyRead: .env}", files: map[string]string{"app/.env": ""}},

		{policy: "version: 1", files: map[string]string{"app/.git/config": remote}, want: "git-token"},
		{policy: "version: 1", files: map[string]string{".gitconfig": "[include]\npath = more\n", "more": "[github]\ntoken = hunter2\n"}, want: "git-token"},
		{policy: "filesystem: {denyRead: .git/config}", files: map[string]string{"app/.git/config": remote}},
		{policy: "version: 1", files: map[string]string{".gitconfig": "[credential]\nhelper = !echo password=$T\n[user]\nsigningkey = ABCD\n"}},
	} {
		warnings := check(t, c.policy, c.files)
		var got []string
		for _, w := range warnings {
			got = append(got, w.Check)
			if strings.Contains(w.Message, "hunter2") {
				t.Errorf("a warning repeats the secret: %s", w.Message)
			}
		}
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s with %q: got %v, want %q", c.policy, c.files, warnings, c.want)
		}
	}
}
