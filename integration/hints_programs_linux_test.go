package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// withOwnTmp is enterNetLab with an empty /tmp, for a test that uses fixed paths there.
func withOwnTmp(t *testing.T, w *harness.World) *harness.World {
	w, _ = enterNetLab(t, w)
	if err := unix.Mount("tmpfs", "/tmp", "tmpfs", 0, "mode=1777"); err != nil {
		t.Fatal(err)
	}
	return w
}

func TestHintForFixedPathsInTmp(t *testing.T) {
	for name, line := range map[string]string{
		"bash":     `echo x >/tmp/build.log && mv /tmp/build.log /tmp/done.log`,
		"xvfb-run": `xvfb-run sh -c 'until test -S /tmp/.X11-unix/X99; do test -e /tmp/.X99-lock || exit; sleep 0.1; done'`,
		// jcmd waits for the whole of its timeout before it fails.
		"jcmd": `mkfifo ready; java -Xint Idle >ready & read -r <ready; rm ready; if test -w /tmp; then wait=60000; else wait=500; fi
			jcmd -J-Dsun.tools.attach.attachTimeout=$wait $! VM.version; status=$?; kill $!; wait; exit $status`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			toolchainHosts(t, func(t *testing.T, w *harness.World) {
				w = withOwnTmp(t, w)
				w.Need(name)
				if name == "jcmd" {
					w.Write("Idle.java", `class Idle { public static void main(String[] a) throws Exception { System.out.println(); Thread.sleep(600000); } }`)
					w.Bare("javac", "-J-XX:-UsePerfData", "Idle.java").OK()
				}
				job := newJob(t, w, "", line)
				if w.Host.HasNamespaces() {
					job.follow()
					return
				}
				job.follow("what your other programs keep there; allow with --allow-write /tmp")
				if job.flags != " --allow-write /tmp" {
					t.Errorf("the hint was %q", job.flags)
				}
			})
		})
	}
}

func TestHintForPsql(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w = withOwnTmp(t, w)
		programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
		w = toolchainOnPath(w, programs...)
		w.Need("initdb", "psql")
		// initdb wants an account, which the test's user does not have.
		accounts := w.Write(w.Root+"/passwd", "app:x:4242:4242::/:/bin/sh\n")
		if err := unix.Mount(accounts, "/etc/passwd", "", unix.MS_BIND, ""); err != nil {
			t.Fatal(err)
		}
		w.BareSh(`initdb --no-sync -A trust ~/db && echo 'host all all all trust' >>~/db/pg_hba.conf`).OK()
		server := w.Start(w.BareCommand("postgres", "-D", w.Path("~/db"), "-k", "/tmp", "-h", "*"))
		defer func() { _ = server.Signal(unix.SIGINT); server.Wait() }()
		harness.Eventually(t, "PostgreSQL to start", func() bool { return w.Bare("pg_isready", "-h", "/tmp").Code == 0 })

		for target, want := range map[string]string{
			"-h /tmp postgres":                "--allow-socket /tmp/.s.PGSQL.5432",
			"-h localhost postgres":           "--allow-port 5432",
			"-h private.example.com postgres": "--allow-port private.example.com:5432",
			"postgres://app@db:5432/postgres": "--allow-port db:5432",
		} {
			newJob(t, w, "", "psql -Atc 'select 6 * 7' "+target).follow("allow with " + want).StdoutIs("42\n")
		}
		w.With("--allow-domain", "db:5432").Exec("psql", "-Atc", "select 6 * 7", "-h", "db", "postgres").OK().StdoutIs("42\n").Quiet()
		if w.Host.HasListener() { // on a terminal there are only the arguments and the failed look-up
			s := startTTYShell(t, w, "")
			s.enter("sbx exec -- psql -h db postgres")
			s.expect("allow with --allow-port db:5432")
		}
	}, harness.As(harness.User), harness.On(harness.Full, harness.Docker, harness.WSL2))
}

// withLibraries gives a project the real libraries, and a network that leads nowhere else.
func withLibraries(t *testing.T, w *harness.World, manifest string) *harness.World {
	w, _ = enterNetLab(t, w)
	modules := toolsDir() + "/libraries/node_modules"
	if _, err := os.Stat(modules); err != nil {
		harness.Skip(t, "the libraries are not installed; \"make test-toolchains\" installs them")
	}
	w = toolchainOnPath(w, "/opt/sbx-ci/node22/bin")
	if w.BareSh(`node -e 'Promise.withResolvers()'`).Code != 0 {
		harness.Skip(t, "these libraries need Node 22")
	}
	w.Symlink(modules, "node_modules")
	w.Write("package.json", manifest)
	return w
}

func TestHintForTurborepo(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w = withLibraries(t, w, `{"name": "app", "packageManager": "npm@10.0.0", "scripts": {"fetch": "curl -fsS http://a.example.com", "broken": "exit 3"}}`)
		w = w.WithEnv("TURBO_TELEMETRY_DISABLED=1", "TURBO_NO_UPDATE_NOTIFIER=1", "npm_config_update_notifier=false")
		w.Write("package-lock.json", `{"lockfileVersion": 3, "packages": {}}`)
		w.Write("turbo.json", `{"tasks": {"fetch": {"cache": false}, "broken": {"cache": false}}}`)
		w.Mkdir("~/.config")
		netWebServer(t, ":80")
		// Its strict mode keeps the proxy variables from the task, and npm's settings too.
		w.Write(".npmrc", "update-notifier=false\n")
		newJob(t, w, "", "node_modules/.bin/turbo run fetch").follow("denied lookup a.example.com").StdoutHas("hello from")
		runHooked(t, w, "node_modules/.bin/turbo run broken").Fails().Lacks("sbx:")
	})
}

func TestHintForNockWithAxios(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w = withLibraries(t, w, `{"devDependencies": {"nock": "15", "axios": "1"}}`)
		w.Write("test.mjs", `import nock from 'nock'; import axios from 'axios'
			if (process.argv[2]) nock.disableNetConnect()
			nock('https://api.example.com').get('/').reply(200, 'mocked')
			await axios.get('https://api.example.com/').then(r => console.log(r.data), e => { console.error(e.message); process.exit(1) })`)
		for _, line := range []string{"node test.mjs", "node test.mjs strict"} {
			newJob(t, w, "", line).follow("nock cannot mock").StdoutIs("mocked\n")
		}
		w.Exec("node", "-e", "throw new Error('a bug')").Fails().Lacks("sbx:")
	})
}

// Debian's Chromium stands in for the one that Playwright would have downloaded.
func TestHintForPlaywright(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w = withLibraries(t, w, `{}`)
		w.Need("chromium")
		w.Write("test.mjs", `import {chromium} from 'playwright-core'
			const browser = await chromium.launch({channel: 'chromium', chromiumSandbox: process.argv[2] != '--no-sandbox'})
			console.log(await (await browser.newPage()).evaluate('6 * 7'))
			await browser.close()`)
		path := w.Bare("node", "-p", "require('playwright-core').chromium.executablePath()").OK().Stdout
		w.WriteProgram(strings.TrimSpace(path), "#!/bin/sh\nexec /usr/lib/chromium/chromium \"$@\"\n")
		newJob(t, w, "", "node test.mjs --no-sandbox").follow("allow with --use browser").StdoutIs("42\n")
		newJob(t, w, "--use browser", "node test.mjs").firstHint("Chromium: --no-sandbox")
	}, harness.As(harness.User))
}

func TestHintForNpm(t *testing.T) {
	const settings, login = "registry=https://" + registryHost + "/\naudit=false\nupdate-notifier=false\n", "//" + registryHost + "/:_authToken="
	const viaSecret = "allow with --secret REGISTRY_TOKEN@" + registryHost
	for name, c := range map[string]struct {
		home, project string
		hints         []string
	}{
		"closed file":         {login + "sesame", "", []string{"~/.npmrc"}},
		"withheld token":      {"", login + "${REGISTRY_TOKEN}", []string{viaSecret}},
		"token named in home": {login + "${REGISTRY_TOKEN}", "", []string{viaSecret}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t)
			w.Need("npm")
			registry := toolchainNodeRegistry()
			registry.token = "sesame"
			w = registry.serve(t, w).WithEnv("REGISTRY_TOKEN=sesame")
			w.Write("~/.npmrc", settings+c.home)
			w.Write(".npmrc", c.project)
			w.Write("package.json", `{"dependencies": {"leaf": "1"}, "scripts": {"test": "echo 401 tests, line 403. >&2; exit 1"}}`)
			const online = "--allow-domain " + registryHost
			newJob(t, w, online, "npm test").run().Fails().Lacks("sbx:")
			newJob(t, w, online, "npm install ./absent.tgz").run().Fails().Lacks("sbx:")
			newJob(t, w, online, "npm install").follow(c.hints...)
			w.WantFile("node_modules/leaf/index.js", "module.exports = 'from leaf'")
		})
	}
}

func TestMaskedFileIsNoDenial(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write(".env", "API_TOKEN="+harness.Canary)
		runHooked(t, w, "cat .env", "--mask-name", ".env").OK().StdoutHas("API_TOKEN=").Lacks("denied")
	})
}
