package profile

import (
	"net"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestLooksSecret(t *testing.T) {
	filler := strings.Repeat("A1", 18)
	for _, entry := range []string{
		"GITHUB_TOKEN=x", "AWS_SECRET_ACCESS_KEY=x", "AWS_ACCESS_KEY_ID=x", "PGPASSWORD=x", "MYSQL_PWD=x", "npm_config__authToken=x", "apiKey=x", "DB_PASS=x", "TOKEN2=x",
		"DATABASE_URL=postgres://app:x@db/app", "A=ghp_" + filler, "A=--flag sk-" + filler, "A=AKIA" + filler[:16], "A=Server=db;Password=x",
		"A=eyJ" + filler + ".e30.x", "A=-----BEGIN OPENSSH " + "PRIVATE KEY-----", "A=Authorization: Basic eA==",
	} {
		if name, value, _ := strings.Cut(entry, "="); !LooksSecret(name, value) {
			t.Errorf("%s does not look secret", entry)
		}
	}
	for _, entry := range []string{
		"PWD=/a", "OLDPWD=/a", "GIT_AUTHOR_NAME=x", "TOKENIZERS_PARALLELISM=false", "MAX_TOKENS=5", "KEYBOARD=us", "COMPASS=x", "GOPRIVATE=example.com",
		"GIT_CONFIG_KEY_0=user.name", "A=https://example.com:8443/a@b", "A=ssh://git@example.com/x", "A=/opt/task-runner-with-a-long-name", "A=npm_config_registry_and_more", "GITHUB_SHA=" + filler,
	} {
		if name, value, _ := strings.Cut(entry, "="); LooksSecret(name, value) {
			t.Errorf("%s looks secret", entry)
		}
	}
}

func TestFilterEnv(t *testing.T) {
	environ := strings.Fields("PATH=/bin EDITOR=vi NPM_TOKEN=1 AWS_REGION=x AWS_SECRET=2 SSH_AUTH_SOCK=/none")
	for policy, want := range map[string]string{
		"version: 1":                     "PATH=/bin EDITOR=vi AWS_REGION=x",
		"use: strict":                    "PATH=/bin",
		"env: {inherit: all}":            strings.Join(environ, " "),
		"env: {allow: [NPM_TOKEN]}":      "PATH=/bin EDITOR=vi NPM_TOKEN=1 AWS_REGION=x",
		"env: {set: {EDITOR: ed, N: 0}}": "PATH=/bin AWS_REGION=x EDITOR=ed N=0",

		"{use: strict, env: {inherit: filtered}}":                                     "PATH=/bin EDITOR=vi AWS_REGION=x",
		"env: {inherit: minimal, allow: ['*_*'], deny: ['AWS_*'], set: {AWS_KEY: 3}}": "PATH=/bin NPM_TOKEN=1 SSH_AUTH_SOCK=/none",
	} {
		f := newFixture(t)
		f.trusted(policy)
		kept, withheld := f.load().FilterEnv(environ)
		if got := strings.Join(kept, " "); got != want {
			t.Errorf("%s: kept %s, want %s", policy, got, want)
		}
		for _, entry := range environ {
			if name, _, _ := strings.Cut(entry, "="); slices.Contains(withheld, name) == strings.Contains(want, name+"=") {
				t.Errorf("%s: withheld is %v, which is wrong about %s", policy, withheld, name)
			}
		}
	}
}

func TestWithheldGitSettingDoesNotBreakGit(t *testing.T) {
	kept, _ := newFixture(t).load().FilterEnv([]string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.extraHeader", "GIT_CONFIG_VALUE_0=Authorization: x"})
	if !slices.Equal(kept, []string{"GIT_CONFIG_KEY_0=http.extraHeader"}) {
		t.Errorf("kept %q", kept)
	}
}

func TestAllowedSocketKeepsItsVariable(t *testing.T) {
	f := newFixture(t)
	t.Chdir(f.home) // a socket's path must be short
	listener, err := net.Listen("unix", "agent")
	f.must(err)
	defer listener.Close()
	variable := "SSH_AUTH_SOCK=" + f.path("~/agent")
	f.Environ = append(f.Environ, variable)
	f.Flags.AllowSockets = []string{"$SSH_AUTH_SOCK"}
	f.wantAccess("r", "~/agent")
	if kept, _ := f.load().FilterEnv([]string{variable, "DOCKER_HOST=unix://" + os.DevNull}); !slices.Equal(kept, []string{variable}) {
		t.Errorf("kept %q", kept)
	}

	f.Flags.DenyRead = []string{"~/agent"}
	if sockets := f.load().Network.AllowSockets; len(sockets) > 0 {
		t.Errorf("a denied socket is allowed: %q", sockets)
	}
	f.Flags.AllowSockets = []string{"~"}
	f.refused("not a Unix socket")
	f.Flags.AllowSockets = []string{"@abstract"}
	f.refused("abstract")
}

func TestSecretsUnderUnusualNamesAreWithheld(t *testing.T) {
	secrets := []string{"DBPASS", "LC_API_TOKEN", "RAILS_MASTERKEY", "TS_AUTHKEY"}
	environ := []string{"LC_ALL=C"}
	for _, name := range secrets {
		environ = append(environ, name+"=x")
	}
	for _, inherit := range []string{inheritFiltered, inheritMinimal} {
		kept, withheld := (&Profile{Env: Env{Inherit: inherit}}).FilterEnv(environ)
		if !slices.Equal(kept, environ[:1]) || !slices.Equal(withheld, secrets) {
			t.Errorf("%s: kept %q, withheld %q", inherit, kept, withheld)
		}
	}
}

func TestTokensAndSignaturesInURLsAreSecret(t *testing.T) {
	for url, want := range map[string]bool{
		"https://0123456789abcdef0123456789abcdef01234567@example.com/x.git": true,
		"https://qWxTzRkPbnVmLsYdHgJc@example.com/simple":                    true,
		"https://3f2a91c0-7b1e-4d5a-9c3b-0e8f6a2d4b17@example.com":           true,
		"https://example.com/f?X-Amz-Expires=60&X-Amz-Signature=abc":         true,
		"https://example.com/f?sv=2024&sig=abc":                              true,
		"https://example.com/f?Expires=1&Signature=abc":                      true,
		"https://example-organisation-2024@example.com/x":                    false,
		"https://first.last%40example.org@example.com/x":                     false,
		"https://example.com/f.sig?design=1":                                 false,
		"log.showSignature=true":                                             false,
	} {
		if kept, _ := new(Profile).FilterEnv([]string{"SOURCE=" + url}); (len(kept) == 0) != want {
			t.Errorf("%s: withheld should be %v", url, want)
		}
	}
}

func TestPreviousDirectoryIsDroppedOnlyWhenHidden(t *testing.T) {
	f := newFixture(t)
	p := f.load()
	for dir, want := range map[string]int{"~/other": 0, "src": 1} {
		if kept, withheld := p.FilterEnv([]string{"OLDPWD=" + f.path(dir)}); len(kept) != want || len(withheld) > 0 {
			t.Errorf("%s: kept %q, withheld %q", dir, kept, withheld)
		}
	}
}
