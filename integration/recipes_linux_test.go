package integration

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// recipe returns a file of examples/ci with some text replaced.
func recipe(t *testing.T, name string, oldNew ...string) string {
	content, err := os.ReadFile("../examples/ci/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(oldNew...).Replace(string(content))
}

// recipeRunner is a hosted runner, which has no namespaces.
func recipeRunner(t *testing.T, test func(t *testing.T, r stepRunner)) {
	harness.Each(t, func(t *testing.T, w *harness.World) { test(t, newStepRunner(w, w.Home)) }, harness.On(harness.Ubuntu), harness.As(harness.User))
}

// runJob runs a workflow's steps until one fails, and returns the last one's result.
// It stands in for the two actions that a sandboxed step can notice.
func (r stepRunner) runJob(t *testing.T, workflow string) (last harness.Result) {
	type step struct {
		Uses, Run, Shell string
		With, Env        map[string]string
	}
	var parsed struct {
		Jobs map[string]struct {
			Defaults struct{ Run step }
			Steps    []step
		}
	}
	if err := yaml.Unmarshal([]byte(workflow), &parsed); err != nil {
		t.Fatal(err)
	}
	job := parsed.Jobs["test"]
	for _, s := range job.Steps {
		switch action, _, _ := strings.Cut(s.Uses, "@"); action {
		case "actions/setup-node":
			address := s.With["registry-url"]
			npmrc := r.Write(r.temp+"/.npmrc", strings.TrimPrefix(address, "https:")+":_authToken=${NODE_AUTH_TOKEN}\nregistry="+address+"\n")
			r.World = r.WithEnv("NPM_CONFIG_USERCONFIG="+npmrc, "NODE_AUTH_TOKEN=XXXXX-XXXXX-XXXXX-XXXXX")
		case "actions/cache":
			r.BareSh(`[ ! -e "$1" ] || tar -xPf "$1"`, r.Outside+"/cache.tar").OK()
			defer func() { r.BareSh(`tar -cPf "$1" `+s.With["path"], r.Outside+"/cache.tar").OK() }()
		case "":
			inStep := r
			for name, value := range s.Env {
				inStep.World = inStep.WithEnv(name + "=" + value)
			}
			if last = inStep.shell(cmp.Or(s.Shell, job.Defaults.Run.Shell), s.Run); last.Code != 0 {
				return last
			}
		}
	}
	return last
}

func TestRecipeNodeMonorepo(t *testing.T) {
	recipeRunner(t, func(t *testing.T, r stepRunner) {
		r.Need("npm")
		var packages npmPackages
		packages.add(map[string]string{
			"package/package.json": `{"name": "leaf", "version": "1.0.0", "scripts": {"install": "env >seen; cat $npm_config_userconfig >>seen"}}`,
			"package/index.js":     "module.exports = 'from leaf'",
		})
		registry := &privateServer{handler: privateFiles(packages.files)}
		r.World = servePrivately(t, r.World, registry).WithEnv("npm_config_update_notifier=false")
		r.Write(".gitignore", "node_modules\n")
		r.Write(".sbx.yaml", recipe(t, "node-monorepo/.sbx.yaml"))
		r.Write("package.json", `{"workspaces": ["packages/*"]}`)
		r.Write("packages/lib/package.json", `{"name": "lib", "version": "1.0.0", "dependencies": {"leaf": "1"}, "scripts": {"test": "node ."}}`)
		r.Write("packages/lib/index.js", `module.exports = require("leaf")`)
		r.Write("packages/app/package.json", `{"name": "app", "dependencies": {"lib": "1"}, "scripts": {"test": "node -p 'require(\"lib\")'"}}`)
		r.Bare("npm", "install", "--package-lock-only", "--no-audit", "--registry", privateURL, "--cafile", r.Path("~/certs/ca.pem"),
			"--//"+privateHost+"/:_authToken="+dummyToken).OK()
		r.onPullRequest(r.commit())
		workflow := recipe(t, "node-monorepo/workflow.yml", "${{ secrets.NPM_TOKEN }}", dummyToken)

		r.runJob(t, workflow).OK().StdoutHas("from leaf").Quiet()
		r.Bare("cat", "node_modules/leaf/seen").OK().StdoutHas("NODE_AUTH_TOKEN=", "_authToken=").Lacks(dummyToken)
		heard := registry.allHeard()
		if !strings.Contains(heard, "leaf-1.0.0.tgz") {
			t.Errorf("the registry heard %q", heard)
		}

		// The next job has a fresh home and checkout.
		r.BareSh("rm -rf ~/.cache ~/.local ~/.npm && git clean -qfdx").OK()
		r.runJob(t, workflow).OK().StdoutHas("from leaf")
		if now := registry.allHeard(); now != heard {
			t.Errorf("despite the cache the registry heard %q", now)
		}
	})
}

// startPostgreSQL plays the service container, and returns its port.
func startPostgreSQL(t *testing.T, w *harness.World) string {
	bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	shims, _ := filepath.Glob("/usr/lib/*/libnss_wrapper.so")
	if len(bins) == 0 || len(shims) == 0 {
		harness.Skip(t, "PostgreSQL or nss_wrapper is not installed")
	}
	free := netListen(t, "tcp", "127.0.0.1:0")
	port, id := netPort(free.Addr().String()), w.Identity.UID()
	w = w.WithEnv("PATH="+bins[0]+":"+w.Getenv("PATH"), "PGDATA="+w.Outside+"/db", "LD_PRELOAD="+shims[0],
		"NSS_WRAPPER_PASSWD="+w.Write(w.Outside+"/users", fmt.Sprintf("dev:x:%d:%[1]d::%s:/bin/sh\n", id, w.Home)),
		"NSS_WRAPPER_GROUP="+w.Write(w.Outside+"/groups", fmt.Sprintf("dev:x:%d:\n", id)))
	w.Bare("initdb", "--no-sync", "--auth=scram-sha-256", "-U", "postgres", "--pwfile", w.Write(w.Outside+"/password", "for-tests-only")).OK()
	_ = free.Close()
	t.Cleanup(func() { w.Bare("pg_ctl", "stop", "-m", "immediate") })
	w.Bare("pg_ctl", "start", "-l", w.Outside+"/log", "-o", "-p "+port+" -k '' -c listen_addresses=127.0.0.1 -c fsync=off").OK()
	return port
}

func TestRecipePythonWithPostgreSQL(t *testing.T) {
	recipeRunner(t, func(t *testing.T, r stepRunner) {
		// The driver is Debian's, since the mock index has no compiled wheel.
		const debian = "/usr/lib/python3/dist-packages"
		if r.Need("python3"); !r.Exists(debian+"/psycopg2") || r.Bare("python3", "-c", "import ensurepip").Code != 0 {
			harness.Skip(t, "python3-psycopg2 or python3-venv is not installed")
		}
		port := startPostgreSQL(t, r.World)
		r.World = (&mockRegistry{files: pythonIndex()}).serve(t, r.World)
		r.Write("requirements.txt", "leaf\n")
		r.Write("test_db.py", `import os, sys, unittest, leaf
sys.path.append("`+debian+`")
import psycopg2
class Database(unittest.TestCase):
    def test_answers(self):
        cursor = psycopg2.connect(os.environ["DATABASE_URL"]).cursor()
        cursor.execute("select 6 * 7")
        print(cursor.fetchone()[0])
`)
		r.Write(".sbx.yaml", recipe(t, "python-postgres/.sbx.yaml", "5432", port))
		r.onPullRequest(r.commit())
		r.runJob(t, recipe(t, "python-postgres/workflow.yml", "5432", port)).OK().StdoutIs("from leaf\n42\n").Lacks("sbx:")
	})
}

func TestRecipeObserveThenEnforce(t *testing.T) {
	recipeRunner(t, func(t *testing.T, r stepRunner) {
		r.Need("make")
		var log *netLog
		r.World, log = withCompanyProxy(t, r.World)
		r.Write("Makefile", "test:\n\tsh build.sh\n")
		r.Write("build.sh", fetchEach("a b"))
		r.onPullRequest(r.commit())
		observing := recipe(t, "observe/workflow.yml")
		r.runJob(t, observing).OK().StderrHas("::notice title=sbx::only observed")
		r.Bare("cat", r.Getenv("GITHUB_STEP_SUMMARY")).StdoutHas("Only observed", "| `b.example.com:80` | 1 |", "    - a.example.com\n")

		r.Sbx("learn", "--save", "--from", "sbx-report.json").OK()
		r.Sbx("trust", "--revoke").OK() // that was on a developer's machine
		r.onPullRequest(r.commit())
		r.runJob(t, observing).OK().StderrHas("reached no host that the policy does not name")

		r.Write("build.sh", fetchEach("a b c"))
		r.runJob(t, strings.ReplaceAll(observing, " --observe ", " ")).Fails().StdoutHas("hello from b").StderrHas("::error title=sbx::denied connect c.example.com")
		if heard := strings.Join(log.all(), " "); strings.Contains(heard, "c.example.com") {
			t.Errorf("the hosts heard %s", heard)
		}
	})
}
