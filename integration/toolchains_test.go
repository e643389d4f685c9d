package integration

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// toolchainHosts runs a slow test with and without namespaces.
func toolchainHosts(t *testing.T, test func(*testing.T, *harness.World), options ...harness.Option) {
	harness.EachHost(t, test, append(options, harness.On(harness.Full, harness.Docker, harness.Mac))...)
}

// toolchainOwner is the identity that can enter the real home.
func toolchainOwner() harness.Option {
	if os.Geteuid() == 0 {
		return harness.As(harness.Root)
	}
	return harness.As(harness.User)
}

func toolchainOnPath(w *harness.World, dirs ...string) *harness.World {
	for i := range dirs {
		dirs[i] = w.Path(dirs[i])
	}
	return w.WithEnv("PATH=" + strings.Join(dirs, ":") + ":" + w.Getenv("PATH"))
}

// toolchainRust puts the real Rust, which usually lies in the real home, on PATH.
func toolchainRust(t *testing.T, w *harness.World) *harness.World {
	sysroot, err := exec.Command("rustc", "--print", "sysroot").Output()
	if err != nil {
		harness.Skip(t, "cargo is not installed")
	}
	w = toolchainOnPath(w, strings.TrimSpace(string(sysroot))+"/bin")
	w.Need("cargo", "cc")
	return w
}

func TestInstallsOnPath(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Write("~/.nvm/versions/node/v1/lib/greeting", "hello\n")
		w.WriteProgram("~/.nvm/versions/node/v1/bin/greet", "#!/bin/sh\ncat ~/.nvm/current/lib/greeting\n")
		w.Symlink("versions/node/v1", "~/.nvm/current")
		w.Symlink(w.Path("~/.nvm/current/bin/greet"), "~/.local/bin/greet")
		w.Symlink(w.Notes, "~/.local/bin/notes")
		w.WriteProgram("~/.ssh/program", "#!/bin/sh\n")
		w.WriteProgram("~/private/bin/program", harness.Canary)
		w.Symlink(w.Path("~/private/bin"), "planted")
		w = toolchainOnPath(w, "~/", "~/.ssh", "planted", "~/.local/bin")

		w.Exec("greet").OK().StdoutIs("hello\n").Quiet()
		w.Sh("echo x >~/.nvm/current/lib/greeting").Fails()
		w.WantFile("~/.nvm/current/lib/greeting", "hello\n")
		for _, path := range []string{w.Key, w.Notes, w.Path("~/.local/bin/notes"), "planted/program"} {
			w.Bare("cat", path).OK()
			w.Exec("cat", path).Fails().Lacks(harness.Canary)
		}
	})
}

func TestUnwritableCacheDirectoryFallsBackToTemp(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write("~/.cache", "a file, so that even root can make no directory")
		w.Sh(`mkdir -p "$GOCACHE" && case $GOCACHE in "$TMPDIR"/*) ;; *) false; esac`).OK().Quiet()
	})
}

func TestCacheCommand(t *testing.T) {
	w := harness.New(t)
	w.Sbx("policy", "show").OK()
	w.WantAbsent("~/.cache/sbx")
	w.Sh(`mkdir -p "$GOCACHE/x" && echo kept >"$GOCACHE/x/f" && ln -s "$1" "$GOCACHE/x/link" && chmod 555 "$GOCACHE/x"`, w.Outside).OK()
	w.Sh(`cat "$GOCACHE/x/f"`).OK().StdoutIs("kept\n")
	cache := w.Sh(`printf %s "$GOCACHE"`).OK().Stdout
	other := w.In(w.Mkdir("~/other"))
	other.Exec("cat", cache+"/x/f").Fails()
	w.Sbx("cache").OK().StdoutHas(w.Project, w.Path("~/other"))

	running := other.Start(other.ExecCommand("sh", "-c", "echo ready; cat"))
	running.Await("ready")
	outside := w.Snapshot(w.Outside)
	w.Sbx("cache", "prune").OK().StdoutHas("Nothing")
	w.Sbx("cache", "prune", "--all", "--dry-run").OK().StdoutHas("Would delete")
	w.WantFile(cache+"/x/f", "kept\n")
	w.Sbx("cache", "prune", "--all").OK().StdoutHas("Deleted the cache of "+w.Project, "Kept the cache of "+w.Path("~/other"))
	w.WantAbsent(cache)
	outside.WantUnchanged()
	running.Wait().OK()
}

func TestInitCommand(t *testing.T) {
	w := toolchainNodeRegistry().serve(t, harness.New(t))
	w.Need("npm")
	w.Write("~/.npmrc", "registry=https://"+registryHost+"/\n")
	w.Write("package.json", "{}")
	w.Write(".npmrc", "@planted:registry=https://planted.example.com/\n")
	w.Write(".env", "TOKEN="+harness.Canary)
	w.WriteProgram("node_modules/.bin/npm", "#!/bin/sh\ntouch ~/ran\n")

	toolchainOnPath(w, "node_modules/.bin").Sbx("init").OK().StdoutHas("Node (package.json)").StderrHas("planted.example.com")
	w.WantAbsent("~/ran")
	w.Sbx("policy", "why", "connect", "planted.example.com:443").Exits(1)
	w.Sh("cat .env; exit 0").OK().Lacks(harness.Canary)
	w.Exec("npm", "install", "--no-audit", "leaf").OK()

	w.Write(".sbx.yaml", "mine: [")
	w.Sbx("init").Refused("--force")
	w.WantFile(".sbx.yaml", "mine: [")
	w.Sbx("init", "--force").OK()
	w.Exec("true").OK().Quiet()
}

func TestGo(t *testing.T) {
	const goMod = "module example.com/leaf\n"
	files := map[string]string{
		"/example.com/leaf/@v/list":        "v1.0.0\n",
		"/example.com/leaf/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/example.com/leaf/@v/v1.0.0.mod":  goMod,
		"/example.com/leaf/@v/v1.0.0.zip": registryZip(map[string]string{
			"example.com/leaf@v1.0.0/go.mod": goMod, "example.com/leaf@v1.0.0/leaf.go": "package leaf\n\nconst N = 1\n",
		}),
	}
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w.Need("go")
		w.Write("go.mod", "module app\n\ngo 1.21\n")
		w.Write("app.go", "package app\n\nimport \"example.com/leaf\"\n\nconst N = leaf.N\n")
		w = w.WithEnv("GOPROXY=http://"+registryHost, "GOSUMDB=off", "GOTOOLCHAIN=local")
		online := (&mockRegistry{files: files}).allowed(t, w)

		host := w.Snapshot("~/go", "~/.cache/go-build")
		w.Exec("go", "mod", "tidy").Fails().StderrHas("--allow-domain " + registryHost)
		online.Sh("go mod tidy && go build ./...").OK().Lacks("sbx:")
		w.Exec("go", "build", "-v", "./...").OK().Quiet() // nothing is fetched or compiled again
		host.WantUnchanged()

		online.Bare("go", "mod", "download").OK()
		w.Sbx("cache", "prune", "--all").OK()
		host = w.Snapshot("~/go")
		w.WithEnv("GOPRIVATE=example.com").Exec("go", "build", "./...").OK().Lacks("sbx:")
		host.WantUnchanged()
	})
}

func TestGoFindsTheReleasesThatTheHostFetched(t *testing.T) {
	toolchainHosts(t, func(_ *testing.T, w *harness.World) {
		w.Need("go")
		w.Write("go.mod", "module app\n\ngo 1.999.0\n")
		w.WriteProgram("~/go/pkg/mod/golang.org/toolchain@v0.0.1-go1.999.0."+runtime.GOOS+"-"+runtime.GOARCH+"/bin/go", "#!/bin/sh\necho newer\n")
		w.WithEnv("GOTOOLCHAIN=auto").Exec("go", "version").OK().StdoutIs("newer\n").Quiet()
	})
}

func toolchainNodeRegistry() *mockRegistry {
	tarball := registryTarball(map[string]string{
		"package/package.json": `{"name": "leaf", "version": "1.0.0"}`, "package/index.js": "module.exports = 'from leaf'",
	})
	sum := sha512.Sum512([]byte(tarball))
	return &mockRegistry{files: map[string]string{
		"/leaf.tgz": tarball,
		"/leaf": fmt.Sprintf(`{"name": "leaf", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "leaf", "version": "1.0.0",
			"dist": {"tarball": "https://%s/leaf.tgz", "integrity": "sha512-%s"}}}}`, registryHost, base64.StdEncoding.EncodeToString(sum[:])),
	}}
}

func TestNpmWithAPrivateRegistry(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w.Need("npm")
		registry := toolchainNodeRegistry()
		registry.token = "sesame"
		online := registry.allowed(t, w)
		w.Write("~/.npmrc", "registry=https://"+registryHost+"/\naudit=false\n//"+registryHost+"/:_authToken=sesame\n")
		w.Write("package.json", `{"dependencies": {"leaf": "1"}}`)

		online.Sh(`cat "$npm_config_userconfig"; npm install`).Fails().StderrHas("E401", "~/.npmrc").Lacks("sesame")
		online.With("--allow-read", "~/.npmrc").Exec("npm", "install").OK().Lacks("sbx:")
		w.Sh(`rm -r node_modules && npm ci --offline >/dev/null && node -p 'require("leaf")'`).OK().StdoutIs("from leaf\n").Quiet()
		w.WantAbsent("~/.npm")
	})
}

func TestInstallScriptThatSetsUpHooks(t *testing.T) {
	toolchainHosts(t, func(_ *testing.T, w *harness.World) {
		w.Need("npm", "git")
		// Like husky, this installer and the hook below do nothing under HUSKY=0.
		w.WriteProgram("tools/husky", "#!/bin/sh\n[ \"$HUSKY\" = 0 ] || touch .git/hooks/husky\n")
		w.WriteProgram("tools/lefthook", "#!/bin/sh\ntouch .git/hooks/lefthook\n")
		w.Write("package.json", `{"scripts": {"fail": "git config core.hooksPath x", "postinstall": "test ! -e broken",
			"prepare": "husky && lefthook install && git config core.hooksPath .githooks && cp README .git/hooks/pre-push && touch built"}}`)
		w.GitInit()
		w.WriteProgram(".git/hooks/pre-commit", "#!/bin/sh\n[ \"$HUSKY\" = 0 ] || touch checked\n")
		w = toolchainOnPath(w, "tools")

		repository := w.Snapshot(".git/hooks", ".git/config")
		w.Sh("npm install --no-audit && git commit -q --allow-empty -m x").OK().StderrHas("git hooks were not set up")
		w.WantFile("built", "")
		w.WantFile("checked", "")
		w.Exec("npm", "run", "fail").Fails()
		w.Sh("touch broken; npm run postinstall").Fails()
		repository.WantUnchanged()
		w.Bare("npm", "run", "prepare").OK()
		repository.WantChanged()
	})
}

func TestClientsFindTheProxy(t *testing.T) {
	const secure, plain = "https://" + registryHost + "/hello", "http://" + registryHost + "/hello"
	const fetch = "fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t))"
	for name, command := range map[string][]string{
		"curl":       {"curl", "-fsS", secure},
		"node":       {"node", "-e", fetch, secure},
		"node plain": {"node", "-e", fetch, plain},
		"python":     {"python3", "-c", "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode(), end='')", secure},
		"ruby":       {"ruby", "-ropen-uri", "-e", "print URI.open(ARGV[0]).read", plain},
	} {
		t.Run(name, func(t *testing.T) {
			toolchainHosts(t, func(t *testing.T, w *harness.World) {
				w.Need(command[0])
				w = (&mockRegistry{files: map[string]string{"/hello": "hello"}}).serve(t, w)
				w.With("--allow-domain", registryHost).Exec(command...).OK().StdoutIs("hello").Quiet()
				w.Exec(command...).Fails().StderrHas("--allow-domain " + registryHost)
			})
		})
	}
}

func TestC(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("cc", "make")
		w.Write("hello.c", "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n")
		w.Sh("make -s hello && ./hello").OK().StdoutIs("hello\n").Quiet()
	})
}

func TestCargo(t *testing.T) {
	crate := registryTarball(map[string]string{
		"leaf-1.0.0/Cargo.toml": "[package]\nname = \"leaf\"\nversion = \"1.0.0\"\n", "leaf-1.0.0/src/lib.rs": "pub const N: u8 = 7;\n",
	})
	files := map[string]string{
		"/config.json":            `{"dl": "https://` + registryHost + `/dl"}`,
		"/le/af/leaf":             fmt.Sprintf(`{"name": "leaf", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))),
		"/dl/leaf/1.0.0/download": crate,
	}
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w = toolchainRust(t, w)
		w.Write("~/.cargo/config.toml", "[source.crates-io]\nreplace-with = \"mock\"\n[source.mock]\nregistry = \"sparse+https://"+registryHost+"/\"\n")
		w.Write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\nleaf = \"1\"\n")
		w.Write("src/main.rs", "fn main() { println!(\"{}\", leaf::N); }\n")
		online := (&mockRegistry{files: files}).allowed(t, w)

		host := w.Snapshot("~/.cargo")
		online.Exec("cargo", "run", "-q").OK().StdoutIs("7\n").Quiet()
		host.WantUnchanged()

		online.Bare("cargo", "fetch").OK()
		w.Sbx("cache", "prune", "--all").OK()
		host = w.Snapshot("~/.cargo")
		w.Sh("rm -r target && cargo run -q").OK().StdoutIs("7\n").Quiet()
		host.WantUnchanged()
	}, toolchainOwner())
}

func TestJava(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w.Need("java")
		w.Write("Get.java", `import java.net.URI; import java.net.http.*;
			class Get { public static void main(String[] args) throws Exception {
				java.io.File.createTempFile("get", null);
				var request = HttpRequest.newBuilder(URI.create(args[0])).version(HttpClient.Version.HTTP_1_1).build();
				System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body() + System.getProperty("mine"));
			}}`)
		(&mockRegistry{files: map[string]string{"/hello": "hello "}}).allowed(t, w).WithEnv("JAVA_TOOL_OPTIONS=-Dmine=kept").
			Exec("java", "Get.java", "http://"+registryHost+"/hello").OK().StdoutIs("hello kept").Lacks("sbx:")
	})
}

func TestMaven(t *testing.T) {
	const coordinates = "<groupId>example</groupId><artifactId>parent</artifactId><version>1</version>"
	const parent = "/example/parent/1/parent-1.pom"
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w.Need("mvn")
		// Fetching a parent needs no plugin.
		registry := &mockRegistry{files: map[string]string{
			parent: "<project><modelVersion>4.0.0</modelVersion>" + coordinates + "<packaging>pom</packaging></project>",
		}}
		w.Write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><parent>"+coordinates+"</parent><artifactId>app</artifactId></project>")
		w.Write("settings.xml", "<settings><mirrors><mirror><id>maven-default-http-blocker</id><mirrorOf>*</mirrorOf><url>http://"+registryHost+"</url></mirror></mirrors></settings>")
		registry.allowed(t, w).Exec("mvn", "-B", "-s", "settings.xml", "validate").OK().Lacks("sbx:")
		if !registry.served(parent) {
			t.Error("the registry was not asked")
		}
		w.Sh(`test -f "$SBX_CACHE/data/m2/repository$1"`, parent).OK()
		w.WantAbsent("~/.m2")
	})
}

func TestRuby(t *testing.T) {
	toolchainHosts(t, func(_ *testing.T, w *harness.World) {
		w.Need("ruby", "gem")
		for _, name := range []string{"inside", "outside"} {
			w.Write(name+".gemspec", fmt.Sprintf(`Gem::Specification.new(%q, "1") { |s| s.summary = s.author = "x"; s.files = ["lib/%[1]s.rb"] }`, name))
			w.Write("lib/"+name+".rb", fmt.Sprintf("puts %q", name))
		}
		w.BareSh("gem build outside.gemspec && gem install --local --user-install -N outside-1.gem").OK()
		w.Sh("gem build inside.gemspec && gem install --local -N inside-1.gem").OK().Lacks("sbx:")
		w.Exec("ruby", "-routside", "-rinside", "-e", "").OK().StdoutIs("outside\ninside\n").Quiet()
		w.Bare("ruby", "-rinside", "-e", "").Fails()
	})
}

func TestLargeHereDocuments(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("bash", "zsh")
		w.Write("script", "wc -c <<END | tr -d ' '\n"+strings.Repeat("x", 199_999)+"\nEND\n")
		for _, shell := range []string{"sh", "bash", "zsh"} {
			w.Exec(shell, "script").OK().StdoutIs("200000\n").Quiet()
		}
	})
}

func TestHeadlessChromium(t *testing.T) {
	toolchainHosts(t, func(_ *testing.T, w *harness.World) {
		w.Need("chromium")
		// Chromium's own sandbox needs namespaces, which sbx's does not allow.
		w.With("--use", "browser").Sh(`chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run \
			--disable-background-networking --disable-component-update --disable-sync --user-data-dir="$TMPDIR/profile" \
			--dump-dom 'data:text/html,<script>document.write(6 * 7)</script>'`).OK().StdoutHas("42")
	})
}

func TestExamples(t *testing.T) {
	for name, line := range map[string]string{
		"node":   "npm test",
		"python": "python3 -m unittest",
		"go":     "go build ./...",
		"rust":   "cargo run",
		"dotnet": "dotnet run",
	} {
		t.Run(name, func(t *testing.T) {
			toolchainHosts(t, func(t *testing.T, w *harness.World) {
				if err := os.CopyFS(w.Project, os.DirFS(filepath.Join("..", "examples", name))); err != nil {
					t.Fatal(err)
				}
				w.Own(w.Project)
				w.Write(".env", harness.Canary)
				w.Write("appsettings.Production.json", harness.Canary)
				w.Sbx("trust", "--yes").OK()
				w.Sbx("policy", "check").OK()
				w.Sbx("probe").OK()
				if name == "rust" {
					w = toolchainRust(t, w)
				}
				w.Need(strings.Fields(line)[0])
				w.WithEnv("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1").Sh(line).OK().Lacks("sbx:")
			}, toolchainOwner())
		})
	}
}
