package effective

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

func scratch(t testing.TB, environ ...string) Options {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = os.MkdirAll(home+"/app/.git/hooks", 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	return Options{Dir: home + "/app", Environ: append(environ, "HOME="+home)}
}

func load(t testing.TB, flags profile.Flags, options Options) *Policy {
	t.Helper()
	policy, err := Load(flags, options)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestInspectingCreatesNothingAndAgreesWithARun(t *testing.T) {
	options := scratch(t)
	inspected := load(t, profile.Flags{}, options)
	if _, err := os.Lstat(filepath.Dir(inspected.Profile.Dirs.Cache)); err == nil {
		t.Error("inspecting made a cache directory")
	}
	options.Run = true
	for _, policy := range []*Policy{inspected, load(t, profile.Flags{}, options)} {
		for path, want := range map[string]bool{policy.cache.Data() + "/x": true, string(policy.cache) + "/support/x": false, ".git/config": false} {
			if verdict := policy.Profile.DecidePath(access.Write, path); verdict.Allowed != want {
				t.Errorf("write %s: allowed = %v, by %s", path, verdict.Allowed, verdict.Rule)
			}
		}
	}
}

func TestEnvironment(t *testing.T) {
	options := scratch(t, "HTTPS_PROXY=http://me:password@proxy.example.com", "NPM_TOKEN=x")
	options.Run = true
	flags := profile.Flags{AllowPorts: []string{"db:5432"}, Env: []string{"GOCACHE=/mine", "NODE_OPTIONS=", "JAVA_TOOL_OPTIONS=-Dmine"}}
	environ, withheld := load(t, flags, options).Environment("127.0.0.1:3128", "/tmp")
	for _, want := range []string{"HTTPS_PROXY=http://127.0.0.1:3128", "no_proxy=localhost,127.0.0.1,::1,0.0.0.0,db", "GOCACHE=/mine", "NODE_OPTIONS="} {
		if !slices.Contains(environ, want) {
			t.Errorf("no %s in %q", want, environ)
		}
	}
	if got := toMap(environ)["JAVA_TOOL_OPTIONS"]; !strings.HasPrefix(got, "-Dmine -Dhttp") {
		t.Errorf("JAVA_TOOL_OPTIONS = %q", got)
	}
	if !slices.Equal(withheld, []string{"NPM_TOKEN"}) {
		t.Errorf("withheld %q", withheld)
	}

	nested := load(t, profile.Flags{}, Options{Dir: options.Dir, Environ: environ, Nested: true})
	inner, _ := nested.Environment("127.0.0.1:4000", "/tmp")
	if joined := strings.Join(inner, "\n"); strings.Contains(joined, ":3128") || strings.Contains(joined, "=3128") {
		t.Errorf("the outer proxy is left in %s", joined)
	}
	if cache := toMap(inner)["npm_config_cache"]; !nested.Profile.DecidePath(access.Write, cache).Allowed {
		t.Errorf("the inner run cannot write to %s", cache)
	}
}

func TestDeniedCacheFallsBackToTemp(t *testing.T) {
	options := scratch(t)
	options.Run = true
	environ, _ := load(t, profile.Flags{DenyRead: []string{"~/.cache"}}, options).Environment("", "/tmp/run")
	if env := toMap(environ); env["GOCACHE"] != "/tmp/run/cache/go-build" || env["NODE_OPTIONS"] != "" || env["https_proxy"] != "" {
		t.Errorf("environment: %q", environ)
	}
}

// BenchmarkLoad shows what git and the toolchains add to loading a profile.
func BenchmarkLoad(b *testing.B) {
	options := scratch(b)
	options.Environ = append(os.Environ(), "XDG_CACHE_HOME="+b.TempDir())
	options.Run = true
	b.Run("profile", func(b *testing.B) {
		for b.Loop() {
			if _, err := profile.Load(profile.Options{Dir: options.Dir, Environ: options.Environ}); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("effective", func(b *testing.B) {
		for b.Loop() {
			load(b, profile.Flags{}, options).Environment("127.0.0.1:3128", "/tmp")
		}
	})
}
