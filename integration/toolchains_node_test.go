package integration

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// toolsDir is where mk/toolchains/install.sh has put its tools.
func toolsDir() string { return cmp.Or(os.Getenv("SBX_TEST_TOOLS"), "/opt/sbx-toolchains") }

// withTool puts one of those tools on PATH.
func withTool(t *testing.T, w *harness.World, tool string) *harness.World {
	t.Helper()
	dir := filepath.Join(toolsDir(), "path", tool)
	if _, err := os.Stat(dir); err != nil {
		harness.Skip(t, "%s is not installed; \"make test-toolchains\" installs it", tool)
	}
	return toolchainOnPath(w, dir)
}

// slowToolchain keeps a test for "make test-toolchains".
func slowToolchain(t *testing.T) {
	t.Helper()
	if os.Getenv("SBX_TEST_SLOW_TOOLS") == "" {
		t.Skip(`part of "make test-toolchains"`)
	}
}

// nodeManager is a package manager, set to ask the mock registry and nobody else.
type nodeManager struct {
	name, install, offline, node string
	env                          []string
}

func nodeManagers() []nodeManager {
	return []nodeManager{
		{name: "npm", install: "npm install", offline: "npm ci --offline", node: "node"},
		{name: "pnpm", install: "pnpm install", offline: "pnpm install --offline", node: "node"},
		{name: "yarn1", install: "yarn install", offline: "yarn install --offline", node: "node", env: []string{"YARN_DISABLE_SELF_UPDATE_CHECK=true"}},
		{name: "yarn4", install: "yarn install", offline: "YARN_ENABLE_NETWORK=0 yarn install", node: "yarn node", env: []string{"YARN_ENABLE_TELEMETRY=0", "YARN_ENABLE_SCRIPTS=1"}},
		{name: "bun", install: "bun install", offline: "bun install --frozen-lockfile", node: "bun", env: []string{"DO_NOT_TRACK=1"}},
	}
}

// prepare returns the world with the registry served, but not yet allowed.
func (m nodeManager) prepare(t *testing.T, w *harness.World, registry *mockRegistry) *harness.World {
	w.Need("npm")
	if m.name != "npm" {
		w = withTool(t, w, m.name)
	}
	w = registry.serve(t, w).WithEnv(m.env...)
	w.Write("~/.npmrc", "registry=https://"+registryHost+"/\naudit=false\nfund=false\nupdate-notifier=false\n")
	if m.name == "yarn4" {
		w.Write("~/.yarnrc.yml", fmt.Sprintf("npmRegistryServer: %q\nhttpsProxy: %q\n", "https://"+registryHost, w.Getenv("https_proxy")))
	}
	return w
}

func eachNodeManager(t *testing.T, test func(*testing.T, *harness.World, nodeManager)) {
	for _, manager := range nodeManagers() {
		t.Run(manager.name, func(t *testing.T) {
			toolchainHosts(t, func(t *testing.T, w *harness.World) {
				// CI has time for npm on both hosts, and for the others on the stricter one.
				if w.Host == harness.Full && manager.name != "npm" {
					slowToolchain(t)
				}
				test(t, w, manager)
			})
		})
	}
}

// npmPackages is the files of a registry.
type npmPackages struct {
	files    map[string]string
	versions map[string]map[string]json.RawMessage
}

// add publishes a package, given as its files.
func (p *npmPackages) add(files map[string]string) {
	if p.files == nil {
		p.files, p.versions = map[string]string{}, map[string]map[string]json.RawMessage{}
	}
	var id struct{ Name, Version string }
	var manifest map[string]json.RawMessage
	_ = json.Unmarshal([]byte(files["package/package.json"]), &id) // the managers check all of this
	_ = json.Unmarshal([]byte(files["package/package.json"]), &manifest)
	tarball, path := registryTarball(files), "/"+id.Name+"/-/"+filepath.Base(id.Name)+"-"+id.Version+".tgz"
	sum := sha512.Sum512([]byte(tarball))
	manifest["dist"] = fmt.Appendf(nil, `{"tarball": "https://%s%s", "integrity": "sha512-%s", "shasum": "%x"}`,
		registryHost, path, base64.StdEncoding.EncodeToString(sum[:]), sha1.Sum([]byte(tarball)))
	if p.versions[id.Name] == nil {
		p.versions[id.Name] = map[string]json.RawMessage{}
	}
	p.versions[id.Name][id.Version], _ = json.Marshal(manifest)
	times := map[string]string{}
	for version := range p.versions[id.Name] {
		times[version] = "2020-01-01T00:00:00.000Z"
	}
	versions, _ := json.Marshal(p.versions[id.Name])
	published, _ := json.Marshal(times)
	p.files[path] = tarball
	p.files["/"+id.Name] = fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": %q}, "versions": %s, "time": %s}`, id.Name, id.Version, versions, published)
}

// addInstalled publishes the packages in a node_modules, but for the tools that
// are too large and the binaries of other platforms.
func (p *npmPackages) addInstalled(modules string) {
	plain, _ := filepath.Glob(modules + "/*/package.json")
	scoped, _ := filepath.Glob(modules + "/@*/*/package.json")
	for _, manifest := range append(plain, scoped...) {
		dir := filepath.Dir(manifest)
		if slices.ContainsFunc([]string{"/pnpm", "/yarn1", "/yarn4", "/bun", "/@oven", "/esbuild", "/@esbuild"}, func(name string) bool { return strings.HasPrefix(dir, modules+name) }) {
			continue
		}
		files := map[string]string{}
		_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(name, "node_modules/") {
				content, _ := os.ReadFile(dir + "/" + name)
				files["package/"+name] = string(content)
			}
			return err
		})
		var fields map[string]json.RawMessage
		var optional map[string]string
		_ = json.Unmarshal([]byte(files["package/package.json"]), &fields)
		if json.Unmarshal(fields["optionalDependencies"], &optional) == nil {
			maps.DeleteFunc(optional, func(name, _ string) bool { return !slices.Contains(plain, modules+"/"+name+"/package.json") })
			fields["optionalDependencies"], _ = json.Marshal(optional)
			content, _ := json.Marshal(fields)
			files["package/package.json"] = string(content)
		}
		p.add(files)
		p.addInstalled(dir + "/node_modules")
	}
}

func TestNodeManagersReuseTheHostsDownloads(t *testing.T) {
	var packages npmPackages
	packages.add(map[string]string{"package/package.json": `{"name": "leaf", "version": "1.0.0"}`, "package/index.js": "module.exports = 'from leaf'"})
	packages.add(map[string]string{
		"package/package.json": `{"name": "@tree/branch", "version": "2.0.0-rc.1", "dependencies": {"leaf": "1"}}`, "package/index.js": "module.exports = require('leaf')",
	})
	eachNodeManager(t, func(t *testing.T, w *harness.World, m nodeManager) {
		w = m.prepare(t, w, &mockRegistry{files: packages.files})
		w.Write("package.json", `{"name": "app", "dependencies": {"@tree/branch": "2.0.0-rc.1"}}`)
		w.Write("app.js", `console.log(require("@tree/branch"))`)
		w.BareSh(m.install).OK()
		w.Sh(m.node + " app.js").OK().StdoutIs("from leaf\n").Quiet()
		w.BareSh("rm -rf node_modules .pnp.cjs").OK()

		for _, clone := range []string{"~/.cache/yarn/v6/.tmp/a/.git", "~/.bun/install/cache/a.git", "~/.local/share/pnpm/store/v10/tmp/a/.git"} {
			w.Exec("cat", w.Write(clone+"/config", "url = https://me:hunter2@git.example.com/a\n")).Fails().Lacks("hunter2")
		}

		host := w.Snapshot("~/.npm", "~/.local/share/pnpm", "~/.cache/yarn", "~/.yarn", "~/.bun")
		w.Sh(m.offline + " >&2 && " + m.node + " app.js").OK().StdoutIs("from leaf\n").Lacks("sbx:")
		host.WantUnchanged()
	})
}

// hookScripts are install scripts, and whether the install should survive them.
func hookScripts(w *harness.World) (excused string, failing []string) {
	w.Write("write.js", `require("fs").writeFileSync(".git/hooks/pre-commit", "")`)
	w.Write("recover.js", `try { require("./write.js") } catch (error) { console.error(error) }; require("fs").readFileSync("absent")`)
	w.WriteProgram("tools/setup", "#!/bin/sh\necho x >.git/hooks/pre-push\n")
	return "node write.js && git config core.hooksPath .githooks && ./tools/setup && chmod +x .git/hooks/pre-push && npm run --silent nested",
		[]string{"node recover.js", "node write.js && exit 3", "git config user.name x", "touch ~/x"}
}

func TestInstallScriptsUnderEachManager(t *testing.T) {
	var packages npmPackages
	packages.add(map[string]string{"package/package.json": `{"name": "leaf", "version": "1.0.0"}`})
	eachNodeManager(t, func(t *testing.T, w *harness.World, m nodeManager) {
		w = m.prepare(t, w, &mockRegistry{files: packages.files}).With("--allow-domain", registryHost)
		w.GitInit()
		excused, failing := hookScripts(w)
		install := func(script string) harness.Result {
			w.Write("package.json", fmt.Sprintf(`{"name": "app", "dependencies": {"leaf": "1"}, "scripts": {"postinstall": %q, "nested": "node write.js"}}`, script))
			return w.Sh("rm -rf .yarn; " + m.install)
		}
		repository := w.Snapshot(".git/hooks", ".git/config")
		install(excused + " && touch built").OK()
		w.WantFile("built", "")
		if os.Getenv("SBX_TEST_SLOW_TOOLS") == "" {
			failing = failing[:1]
		}
		for _, script := range failing {
			install("touch ran && " + script).Fails()
			w.BareSh("rm ran").OK()
		}
		repository.WantUnchanged()
		w.Bare("node", "write.js").OK()
		repository.WantChanged()
	})
}

func TestRealHookInstallers(t *testing.T) {
	slowToolchain(t)
	published := sync.OnceValue(func() map[string]string {
		var packages npmPackages
		packages.addInstalled(toolsDir() + "/npm/node_modules")
		return packages.files
	})
	for _, c := range []struct{ name, version, script string }{
		{"husky", "4", "true"},
		{"husky", "8", "husky install"},
		{"husky", "9", "husky"},
		{"lefthook", "2", "lefthook install && npx --no lefthook install"},
		{"simple-git-hooks", "2", "simple-git-hooks"},
		{"pre-commit", "2", "true"},
		{"yorkie", "2", "true"},
		{"ghooks", "2", "true"},
	} {
		t.Run(c.name+c.version, func(t *testing.T) {
			eachNodeManager(t, func(t *testing.T, w *harness.World, m nodeManager) {
				w = m.prepare(t, w, &mockRegistry{files: published()}).With("--allow-domain", registryHost)
				w.GitInit()
				w.WriteProgram(".git/hooks/pre-commit", "#!/bin/sh\n") // some installers first move this aside
				w.Write("lefthook.yml", "pre-push:\n  jobs:\n    - run: 'true'\n")
				w.Write(".yarnrc.yml", "nodeLinker: node-modules\n")
				w.Write("package.json", fmt.Sprintf(`{"name": "app", "devDependencies": {%[1]q: %[2]q}, "scripts": {"postinstall": %[3]q},
					"trustedDependencies": [%[1]q], "pnpm": {"onlyBuiltDependencies": [%[1]q]}, "simple-git-hooks": {"pre-push": "true"}}`,
					c.name, c.version, c.script+" && touch built"))
				repository := w.Snapshot(".git/hooks", ".git/config")
				w.Sh(m.install).OK()
				w.WantFile("built", "")
				repository.WantUnchanged()
				if m.name == "npm" {
					w.BareSh("rm -r node_modules && npm install").OK()
					repository.WantChanged()
				}
			})
		})
	}
}

func TestCorepack(t *testing.T) {
	var packages npmPackages
	packages.add(map[string]string{
		"package/package.json": `{"name": "pnpm", "version": "10.0.0", "bin": {"pnpm": "bin/pnpm.cjs"}}`, "package/bin/pnpm.cjs": "console.log('from the registry')",
	})
	packages.files["/pnpm/10.0.0"] = string(packages.versions["pnpm"]["10.0.0"])
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		if w.Which("corepack") == "" {
			slowToolchain(t) // Debian's Node has none
		}
		w.Need("corepack")
		w = (&mockRegistry{files: packages.files}).serve(t, w).
			WithEnv("COREPACK_NPM_REGISTRY=https://"+registryHost, "COREPACK_INTEGRITY_KEYS=0", "COREPACK_DEFAULT_TO_LATEST=0").With("--env", "COREPACK_INTEGRITY_KEYS")
		w.Write("package.json", `{"packageManager": "pnpm@10.0.0"}`)
		w.With("--allow-domain", registryHost).Exec("corepack", "pnpm").OK().StdoutIs("from the registry\n").Lacks("sbx:")
		w.WantAbsent("~/.cache/node")

		w.BareSh(`mkdir -p ~/.cache/node && mv ~/.cache/sbx/*/*/data/corepack ~/.cache/node`).OK()
		host := w.Snapshot("~/.cache/node")
		w.Exec("corepack", "pnpm").OK().StdoutIs("from the registry\n").Quiet()
		host.WantUnchanged()
	})
}

// These tools open or list every directory above the project.
func TestBundlersInAWorkspaceBelowHome(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w = withTool(t, withTool(t, w, "esbuild"), "bun").WithEnv("DO_NOT_TRACK=1")
		w.Need("node")
		w.Write("~/a/sibling.js", harness.Canary)
		w.Write("main.js", `console.log(require("./part.js"), require("fs").realpathSync(".") == process.cwd())`)
		w.Write("part.js", `module.exports = "part"`)
		w.Sh("esbuild --bundle --platform=node --log-level=warning main.js | node - && bun main.js").OK().StdoutIs("part true\npart true\n").Quiet()
		toolchainOnPath(w, "~/.ssh").Exec("node", "-p", `require("child_process").spawnSync("true").status`).OK().StdoutIs("0\n")
		w.Exec("esbuild", "../sibling.js").Fails().Lacks(harness.Canary)
	}, harness.ProjectAt("a/b"))
}
