package integration

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// Each client here reaches a server that wants the token, with no setting of its
// own for the proxy or its certificate. How they find those is the same on every host.

const keychainOnly = "programs built before Go 1.27 trust only the keychain"

// privateFiles serves what a mockRegistry would, under privateHost.
func privateFiles(files map[string]string) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		content, found := files[r.URL.Path]
		if !found {
			http.NotFound(rw, r)
			return
		}
		fmt.Fprint(rw, strings.ReplaceAll(content, registryHost, privateHost))
	})
}

func TestPlainClientsWithASecret(t *testing.T) {
	const java = `import java.net.URI; import java.net.http.*;
		class Get { public static void main(String[] args) throws Exception {
			var request = HttpRequest.newBuilder(URI.create(args[0])).header("Authorization", "Bearer " + System.getenv("TOKEN")).build();
			System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
		}}`
	// Python 3.13 checks as strictly by default.
	const python = `import os, ssl, sys, urllib.request as u
context = ssl.create_default_context(); context.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["TOKEN"]}), context=context).read().decode(), end="")`
	const headers = `{headers: {authorization: "Bearer " + process.env.TOKEN}}`
	for name, args := range map[string][]string{
		"curl HTTP/2":   {"curl", "--http2"},
		"curl HTTP/1.1": {"curl", "--http1.1"},
		"curl SOCKS5":   {"curl", `-x "socks5h://${https_proxy#http://}"`},
		"urllib":        {"python3", "-c", python, privateURL},
		"node fetch":    {"node", "-e", `fetch("` + privateURL + `", ` + headers + `).then(r => r.text()).then(s => process.stdout.write(s))`},
		"java":          {"java", "Get.java", privateURL},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := withSecret(t, harness.New(t, harness.ProjectAt("my project")), "TOKEN", welcome)
			w = w.WithEnv("XDG_CACHE_HOME=" + w.Mkdir("~/my cache"))
			w.Need(args[0])
			w.Write("Get.java", java)
			if args[0] == "curl" {
				args = []string{"sh", "-c", curlWithToken + " " + args[1]}
			}
			w.Exec(args...).OK().StdoutIs("welcome").Lacks("sbx:")
		})
	}
}

func TestNpmWithASecret(t *testing.T) {
	t.Parallel()
	w := withSecret(t, harness.New(t), "NPM_TOKEN", privateFiles(toolchainNodeRegistry().files))
	w.Need("npm")
	w.Write("package.json", `{"dependencies": {"leaf": "1"}}`)
	w.Write("~/.npmrc", "registry=https://"+privateHost+"/\n//"+privateHost+"/:_authToken="+dummyToken+"\ncafile="+w.Path("~/certs/ca.pem")+"\n")
	w.Sh(`npm install --no-audit && cat "$npm_config_userconfig"`).OK().StdoutHas("added 1 package").Lacks(dummyToken)
}

func TestPipWithASecret(t *testing.T) {
	t.Parallel()
	w := withSecret(t, harness.New(t), "PYPI_TOKEN", privateFiles(pythonIndex()))
	w.Need("python3")
	if w.Bare("python3", "-c", "import ensurepip").Code != 0 {
		harness.Skip(t, "python3-venv is not installed")
	}
	w.Exec("python3", "-m", "venv", ".venv").OK().Quiet() // first, since on macOS sbx looks at its pip
	w.Sh(`.venv/bin/pip install -q -i "https://__token__:$PYPI_TOKEN@` + privateHost + `/simple" leaf && .venv/bin/python -c 'import leaf'`).
		OK().StdoutIs("from leaf\n").Quiet()
}

func TestGoWithASecret(t *testing.T) {
	t.Parallel()
	const module = "module example.com/leaf\n"
	w := withSecret(t, harness.New(t, toolchainOwner()), "TOKEN", privateFiles(map[string]string{
		"/example.com/leaf/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/example.com/leaf/@v/v1.0.0.mod":  module,
		"/example.com/leaf/@v/v1.0.0.zip":  registryZip(map[string]string{"example.com/leaf@v1.0.0/go.mod": module}),
	}))
	w.NotOnMac(keychainOnly)
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	toolchainOnPath(w, strings.TrimSpace(string(root))+"/bin").
		Sh(`GOFLAGS=-modcacherw GONOSUMDB=example.com GOPROXY="https://me:$TOKEN@` + privateHost + `" go mod download -json example.com/leaf@v1.0.0`).OK().StdoutHas(`"Sum": "h1:`)
}

func TestCargoWithASecret(t *testing.T) {
	t.Parallel()
	crate := registryTarball(map[string]string{"leaf-1.0.0/Cargo.toml": "[package]\nname = \"leaf\"\nversion = \"1.0.0\"\n", "leaf-1.0.0/src/lib.rs": ""})
	w := withSecret(t, toolchainRust(t, harness.New(t, toolchainOwner())), "CARGO_REGISTRIES_OWN_TOKEN", privateFiles(map[string]string{
		"/config.json":            `{"dl": "` + privateURL + `/dl", "auth-required": true}`,
		"/le/af/leaf":             fmt.Sprintf(`{"name": "leaf", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))),
		"/dl/leaf/1.0.0/download": crate,
	}))
	w.Write(".cargo/config.toml", "[registries.own]\nindex = \"sparse+"+privateURL+"/\"\ncredential-provider = \"cargo:token\"\n")
	w.Write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\nleaf = {version = \"1\", registry = \"own\"}\n")
	w.Write("src/main.rs", "fn main() {}\n")
	w.Exec("cargo", "fetch").OK().StderrHas("Downloaded leaf").Lacks("sbx:")
}

func TestGitHubCLIWithASecret(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w.NotOnMac(keychainOnly)
		w.Need("gh")
		w = withSecret(t, w, "GH_ENTERPRISE_TOKEN", privateFiles(map[string]string{
			"/api/graphql": `{"data": {"repository": {"pullRequests": {"totalCount": 1, "nodes": [{"number": 7, "title": "A change", "state": "OPEN"}]}}}}`,
		}))
		w.Write("~/.config/gh/hosts.yml", "github.com: {oauth_token: "+harness.Canary+"}")
		w.Write("~/.config/gh/config.yml", "git_protocol: https\n")
		w.WithEnv("GH_HOST="+privateHost).Exec("gh", "pr", "list", "--repo", privateHost+"/owner/name").OK().StdoutHas("A change").Quiet()
	})
}
