package starter

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
)

// site is a scratch home, with a workspace at ~/app.
type site struct {
	*testing.T
	home string
}

// newSite makes the files with a shell script, and then sets the variables.
func newSite(t *testing.T, script string, variables ...string) site {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := site{t, home}
	s.sh(`file() { for f; do mkdir -p "$(dirname "$f")"; : >"$f"; done; }; program() { file "$@"; chmod +x "$@"; }; ` + script)
	for _, name := range []string{"CARGO_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "BUNDLE_USER_CONFIG"} {
		t.Setenv(name, "")
	}
	for _, variable := range append(variables, "HOME=~") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, strings.ReplaceAll(value, "~", home))
	}
	return s
}

func (s site) sh(script string) string {
	s.Helper()
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = s.home, []string{"HOME=" + s.home, "PATH=/usr/bin:/bin"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (s site) propose() (*profile.Document, []string) {
	s.Helper()
	starter, err := New(s.Context(), s.home+"/app")
	if err != nil {
		s.Fatal(err)
	}
	document, err := profile.Parse(profile.FileName, starter.Content)
	if err != nil {
		s.Fatal(err)
	}
	return document, starter.Notices
}

func TestStarterRunsNothingFromTheWorkspace(t *testing.T) {
	s := newSite(t, `program app/bin/npm bin/npm; file app/package.json app/api/Cargo.toml app/.env app/.env.example .cargo/config.toml
		mkdir linked; ln -s ~/app/bin/npm linked; echo registry=https://planted.example.com >app/.npmrc
		printf '#!/bin/sh\n: >"$0.ran"' >app/bin/npm
		printf '[source.m]\nregistry = "sparse+http://127.0.0.1:8000/"\n' >.cargo/config.toml
		cat >bin/npm <<-'END'
		#!/bin/sh
		[ "$PWD$NODE_OPTIONS" = / ] && case $PATH in */app/*) false; esac &&
		echo '{"registry": "https://me:pw@npm.example.com/", "@a:registry": "https://a.example.com:8443/"}'
		END`, "PATH=~/app/bin:~/linked:~/bin", "NODE_OPTIONS=--require=~/app/x.js")
	document, notices := s.propose()
	for key, want := range map[profile.Key]string{
		profile.KeyAllowedDomains: "npm.example.com a.example.com:8443", profile.KeyAllowPorts: "8000", profile.KeyDenyRead: "",
		profile.KeyMaskNames: strings.Join(profile.EnvPatterns(), " "),
	} {
		if got := strings.Join(document.Values(key), " "); got != want {
			t.Errorf("%s = %q, want %q", key, got, want)
		}
	}
	if len(notices) != 1 || !strings.Contains(notices[0], "planted.example.com") {
		t.Errorf("notices = %q", notices)
	}
	if ran := s.sh("find . -name '*.ran'"); ran != "" {
		t.Errorf("ran %s", ran)
	}
}

func TestRegistriesOfToolsThatPrintNone(t *testing.T) {
	s := newSite(t, `file app/package.json app/yarn.lock app/bun.lock app/pyproject.toml app/Gemfile .config/uv/uv.toml .bundle/config; program bin/yarn
		printf '#!/bin/sh\n[ $3 = npmRegistryServer ] && echo https://berry.example.com' >bin/yarn
		echo 'npmRegistryServer: https://yarn.example.com' >.yarnrc.yml
		printf '[install]\nregistry = { url = "https://bun.example.com", token = "x" }' >.bunfig.toml
		printf '[[index]]\nurl = "https://me:pw@uv.example.com/simple"\n# url = "https://old.example.com"' >.config/uv/uv.toml
		echo 'BUNDLE_MIRROR__ALL: "https://gems.example.com"' >.bundle/config`, "PATH=~/bin")
	document, _ := s.propose()
	if got := strings.Join(document.Values(profile.KeyAllowedDomains), " "); got != "berry.example.com yarn.example.com bun.example.com uv.example.com gems.example.com" {
		t.Errorf("allowed %q", got)
	}
}
