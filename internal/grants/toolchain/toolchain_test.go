package toolchain

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// site is a scratch home with a workspace at ~/app.
type site struct {
	*testing.T
	home string
	env  map[string]string
}

// newSite runs a script in the home, where "file" and "program" make those.
func newSite(t *testing.T, script string, env ...string) site {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := site{t, root + "/home", map[string]string{}}
	if err := os.MkdirAll(s.home+"/app", 0o700); err != nil {
		t.Fatal(err)
	}
	s.sh(script)
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		s.env[name] = strings.ReplaceAll(value, "~", s.home)
	}
	return s
}

func (s site) sh(script string) string {
	s.Helper()
	cmd := exec.Command("sh", "-ec", `file() { for f; do mkdir -p "$(dirname "$f")"; touch "$f"; done; }
		program() { file "$@"; chmod +x "$@"; }; `+script)
	cmd.Dir, cmd.Env = s.home, []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (s site) tools() *Tools {
	workspace, cache := s.home+"/app", s.home+"/.cache/sbx"
	return New(Host{
		Workspace: workspace, Home: s.home, CacheRoot: cache, Getenv: func(name string) string { return s.env[name] },
		Paths: safefile.NewResolver(s.home+"/state", workspace, cache),
	})
}

func (s site) files(more ...access.Rule) *access.Rules {
	rules := append(more, access.Rule{Path: s.home + "/app", Effect: access.AllowWrite, Class: access.Named})
	for _, rule := range s.tools().Rules() {
		rule.Path, _ = filepath.EvalSymlinks(rule.Path)
		rules = append(rules, rule)
	}
	return access.NewRules(rules, false)
}

func (s site) cache() Cache {
	cache := CacheFor(s.home+"/.cache/sbx", s.home+"/app")
	if err := cache.Create(s.home + "/app"); err != nil {
		s.Fatal(err)
	}
	return cache
}

// configure returns the environment of a run with no network.
func (s site) configure(more ...access.Rule) map[string]string {
	env := maps.Clone(s.env)
	s.tools().Configure(env, Run{
		Files: s.files(more...), Cache: s.cache(), TempDir: "/tmp", Proxy: "127.0.0.1:3128",
		Reachable: func(string) bool { return false }, Offline: true,
	})
	return env
}

func TestGrants(t *testing.T) {
	for name, c := range map[string]struct{ script, env, open, closed string }{
		"nvm": {
			`program .nvm/versions/node/v20/bin/node .pyenv/shims/python; file .nvm/nvm.sh .nvm/versions/node/v20/etc/npmrc
			echo _authToken=x >.nvm/versions/node/v20/etc/npmrc`,
			"PATH=~/.nvm/versions/node/v20/bin", ".nvm/nvm.sh", ".pyenv .nvm/versions/node/v20/etc/npmrc",
		},
		"a moved version manager": {`program disk/nvm/v/bin/node; file disk/nvm/nvm.sh disk/notes; ln -s disk/nvm .nvm`, "PATH=~/.nvm/v/bin", "disk/nvm/nvm.sh", "disk/notes"},
		"rustup":                  {`program .cargo/bin/cargo .rustup/toolchains/x/bin/cargo; file .cargo/credentials.toml`, "PATH=~/.cargo/bin", ".rustup/toolchains", ".cargo/credentials.toml"},
		"links in ~/.local/bin": {
			`program .local/bin/x .nvm/v/bin/node opt/tool/bin/tool src/script; file .local/lib/x .local/share/app/db opt/tool/lib/x opt/tool/.env src/.env notes
			ln -s ~/.nvm/v/bin/node ../../opt/tool/bin/tool ~/src/script ~/notes ~/src .local/bin`,
			"PATH=~/.local/bin", ".local/bin .local/lib .nvm opt/tool/lib/x src/script", ".local/share/app/db opt/tool/.env src/.env notes",
		},
		"~/bin":             {`program bin/x; file lib/notes share/notes`, "PATH=~/bin", "bin/x", "lib share"},
		"home itself":       {`program x; file notes; ln -s . self`, "PATH=~:~/..:~/self:~/app/..", "", "notes x"},
		"shared":            {`program .config/x .local/x .cargo/x Documents/x; file papers/notes`, "PATH=~/.config:~/.local:~/.cargo:~/Documents:~/papers", "", ".config .local .cargo Documents papers"},
		"a planted link":    {`program private/bin/x; ln -s ~/private/bin app/bin; mkdir app/tools; ln -s ~/private/bin/x app/tools`, "PATH=~/app/bin:~/app/tools:bin", "", "private/bin/x"},
		"a link as a part":  {`program tool/bin/x; file private/x; ln -s ../private tool/lib`, "PATH=~/tool/bin", "tool/bin", "private"},
		"a variable":        {`program jdk/bin/java bin/x; file jdk/release jdk/lib/x jdk/legal/x jdk/conf/x ca.pem notes`, "JAVA_HOME=~/jdk SSL_CERT_FILE=~/ca.pem", "jdk/conf/x ca.pem", "notes"},
		"variables at home": {`program bin/x; file notes`, "PATH=~/bin PYENV_ROOT=~ GEM_HOME=~ SSL_CERT_FILE=~ JAVA_HOME=~", "bin/x", "notes"},
		"settings": {
			`file .cargo/config.toml .gemrc; echo '[build]' >.cargo/config.toml; echo ':sources: [https://me:pw@example.com]' >.gemrc; file ca.pem; echo cafile=~/ca.pem >.npmrc`,
			"", ".cargo/config.toml ca.pem", ".gemrc .npmrc",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.script, strings.Fields(c.env)...)
			files := s.files()
			for path := range strings.FieldsSeq(c.open + " " + c.closed) {
				want := slices.Contains(strings.Fields(c.open), path)
				if verdict := files.Decide(access.Read, s.home+"/"+path); verdict.Allowed != want {
					t.Errorf("read %s: allowed = %v, by %s", path, verdict.Allowed, verdict.Rule)
				}
				if files.Decide(access.Write, s.home+"/"+path).Allowed {
					t.Errorf("%s is writable", path)
				}
			}
		})
	}
}

func TestPathStaysUnwritableUnderAWiderGrant(t *testing.T) {
	s := newSite(t, `program tools/bin/x`, "PATH=~/tools/bin")
	files := s.files(access.Rule{Path: s.home + "/tools", Effect: access.AllowWrite, Class: access.Named})
	if files.Decide(access.Write, s.home+"/tools/bin/git").Allowed || !files.Decide(access.Write, s.home+"/tools/x").Allowed {
		t.Error("only the directory on PATH should be guarded")
	}
}

func TestEnvironment(t *testing.T) {
	s := newSite(t, `file go/pkg/mod/cache/download/x`, "JAVA_TOOL_OPTIONS=-Xmx1g", "NO_PROXY=example.com", "npm_config_proxy=http://proxy.example.com",
		"NPM_CONFIG_CACHE=~/.npm", "PIP_CACHE_DIR=~/app/.pip", "GOPROXY=https://go.example.com,direct", "ALL_PROXY=socks5h://proxy.example.com")
	env := s.configure()
	for name, want := range map[string]string{
		"https_proxy": "http://127.0.0.1:3128", "ALL_PROXY": "http://127.0.0.1:3128", "NO_PROXY": "localhost,127.0.0.1,::1,0.0.0.0",
		"npm_config_proxy": "", "NPM_CONFIG_CACHE": "", "npm_config_cache": s.cache().Data() + "/npm", "PIP_CACHE_DIR": s.home + "/app/.pip",
		"GOPROXY": "file://" + s.home + "/go/pkg/mod/cache/download,https://go.example.com,direct", "GOBIN": "", "HUSKY": "", "TMPPREFIX": "/tmp/zsh",
	} {
		if env[name] != want {
			t.Errorf("%s = %q, want %q", name, env[name], want)
		}
	}
	if options := env["JAVA_TOOL_OPTIONS"]; !strings.HasPrefix(options, "-Xmx1g ") || !strings.Contains(options, " -Dhttps.proxyPort=3128") {
		t.Errorf("JAVA_TOOL_OPTIONS = %q", options)
	}
}

func TestHelpersDigestIsCurrent(t *testing.T) {
	if want := digest(fmt.Sprintf("%q", helpers())); helpersDigest != want {
		t.Errorf("the helpers have changed: set helpersDigest to %q", want)
	}
}

func TestHostModulesNeverHideAReachableProxy(t *testing.T) {
	const proxies = "https://go.example.com|direct"
	if got := withLocalProxy(proxies, "file:///m", func(url string) bool { return url == "https://go.example.com" }); got != proxies {
		t.Errorf("got %q", got)
	}
}

func TestSettingsAreCopiedWithoutCredentials(t *testing.T) {
	s := newSite(t, `printf '\357\273\277registry=https://me:SECRET@npm.example.com/\r\n//npm.example.com/:_authToken=SECRET\r\n# SECRET\r\nkey=SECRET\r\nSECRET\r\n@a:registry=https://a.example.com\r\nignore-scripts=true' >.npmrc
		file .config/pip/pip.conf; printf '[global]\nextra-index-url =\n  https://SECRET@a.example.com\nproxy =\n  SECRET\n' >.config/pip/pip.conf`)
	env := s.configure()
	for name, want := range map[string]string{
		"npm_config_userconfig": "registry=https://npm.example.com/\n@a:registry=https://a.example.com\nignore-scripts=true\n",
		"PIP_CONFIG_FILE":       "[global]\nextra-index-url =\n  https://a.example.com\n",
	} {
		if got, err := os.ReadFile(env[name]); err != nil || string(got) != want {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
	if closed := s.tools().Credentials(s.files(), []string{"cd", "x", "/usr/bin/npm", "ci"}); len(closed) != 1 || closed[0].Path != s.home+"/.npmrc" || !closed[0].Closed {
		t.Errorf("closed = %+v", closed)
	}
	for _, effect := range []access.Effect{access.DenyRead, access.AllowRead} {
		if copied := s.configure(access.Rule{Path: s.home + "/.npmrc", Effect: effect, Class: access.Named})["npm_config_userconfig"]; copied != "" {
			t.Errorf("under %s, npm is sent to %s", effect, copied)
		}
	}
}

func TestSettingsAsPeopleWriteThem(t *testing.T) {
	s := newSite(t, `file ca.pem .pip/pip.conf; printf 'registry = "https://npm.example.com/" ; SECRET\rcafile="~/ca.pem"\r' >.npmrc
		printf '[global]\nindex_url: https://py.example.com/?a=b\n' >.pip/pip.conf`)
	env := s.configure()
	if got := s.sh("cat '" + env["npm_config_userconfig"] + "' '" + env["PIP_CONFIG_FILE"] + "'"); got != `registry = "https://npm.example.com/"
cafile="~/ca.pem"
[global]
index_url: https://py.example.com/?a=b
` {
		t.Errorf("copied %q", got)
	}
	if !s.files().Decide(access.Read, s.home+"/ca.pem").Allowed {
		t.Error("the certificate is closed")
	}
	if got := env["BUN_CONFIG_REGISTRY"]; got != "https://npm.example.com/" {
		t.Errorf("bun is sent to %q", got)
	}
	s.sh("echo registry=https://own.example.com >app/.npmrc")
	if got := s.configure()["BUN_CONFIG_REGISTRY"]; got != "" {
		t.Errorf("the project's registry is outranked by %q", got)
	}
}

func TestLockedCachesAreOpenOnlyToTheirProjects(t *testing.T) {
	s := newSite(t, `file .npm/_cacache/content-v2/x .npm/_logs/x .yarn/berry/cache/x app/package-lock.json`)
	for path, want := range map[string]bool{".npm/_cacache/content-v2/x": true, ".npm/_logs/x": false, ".yarn/berry/cache/x": false} {
		if got := s.files().Decide(access.Read, s.home+"/"+path).Allowed; got != want {
			t.Errorf("read %s: allowed = %v", path, got)
		}
	}
}

func TestMSBuildHintOnlyWithoutTmp(t *testing.T) {
	s := newSite(t, "")
	for _, c := range []struct {
		temp, line string
		want       int
	}{{"/tmp/sbx-1", "dotnet build", 1}, {"/tmp/sbx-1", "dotnet build -m:1", 0}, {"/tmp/sbx-1", "make", 0}, {"/tmp", "dotnet build", 0}} {
		tools := s.tools()
		tools.Configure(map[string]string{}, Run{Files: s.files(), TempDir: c.temp})
		if hints := tools.msbuildHint("darwin", strings.Fields(c.line)); len(hints) != c.want {
			t.Errorf("%s in %s: %q", c.line, c.temp, hints)
		}
	}
}

func TestCopyingCratesFollowsNoPlantedLink(t *testing.T) {
	s := newSite(t, `file .cargo/registry/cache/r/leaf-1.0.0.crate .cargo/registry/cache/r/other-1.0.0.crate .cargo/registry/x-1.crate; mkdir victim
		printf '[[package]]\nname = "leaf"\nversion = "1.0.0"\n[[package]]\nname = "../../x"\nversion = "1"\n' >app/Cargo.lock`)
	data := s.cache().Data()
	s.sh("ln -s ~/victim '" + data + "/cargo'")
	s.configure()
	if got := s.sh("ls -A victim; rm '" + data + "/cargo'"); got != "" {
		t.Errorf("wrote through the link: %s", got)
	}
	s.configure()
	if got := s.sh("cd '" + data + "'; find . -name '*.crate'"); got != "./cargo/registry/cache/r/leaf-1.0.0.crate\n" {
		t.Errorf("copied %q", got)
	}
}

func TestPrune(t *testing.T) {
	s := newSite(t, `file victim/file; chmod 500 victim`)
	t.Cleanup(func() { s.sh("chmod 700 victim") })
	root := s.home + "/.cache/sbx"
	busy, orphan := s.cache(), CacheFor(root, s.home+"/gone")
	release, err := busy.Use(s.home + "/app")
	if err := errors.Join(err, orphan.Create(s.home+"/gone")); err != nil {
		t.Fatal(err)
	}
	defer release()
	s.sh("cd '" + orphan.Data() + "'; mkdir -p mod/x; echo 123 >mod/x/f; ln -s ~/victim mod/x/link; chmod 555 mod/x; chmod 0 mod")
	caches, err := Caches(root)
	if err != nil || len(caches) != 2 {
		t.Fatal(caches, err)
	}
	if picked := (Selection{UnusedSince: time.Now().Add(time.Hour)}).Pick(caches); len(picked) != 2 {
		t.Errorf("stale: %v", picked)
	}
	if picked := (Selection{}).Pick(caches); len(picked) != 1 || picked[0].Cache != orphan {
		t.Errorf("orphaned: %v", picked)
	}
	if err := busy.Remove(); !errors.Is(err, ErrInUse) {
		t.Errorf("removing a cache in use: %v", err)
	}
	if err := orphan.Remove(); err != nil {
		t.Error(err)
	}
	if got := s.sh("ls victim; find victim -type d -perm 500; ls .cache/sbx/*"); got != "file\nvictim\n"+filepath.Base(string(busy))+"\n" {
		t.Errorf("left %q", got)
	}
}
