package integration

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const (
	maskedSecret = "canary-5f1e9c"
	realDotenv   = "\ufeff# the API\r\nPORT=3000\r\nexport API_TOKEN=\"" + maskedSecret + "\" # rotate\r\nPRIVATE_KEY='one\r\n" + maskedSecret + "'\r\n"
	maskedDotenv = "\ufeff# the API\r\nPORT=3000\r\nexport API_TOKEN=\"sbx-masked-API_TOKEN\" # rotate\r\nPRIVATE_KEY='sbx-masked-PRIVATE_KEY'\r\n"
)

func TestMaskedFileShowsSettingsAndCannotBeWritten(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		const file = "packages/api/.env"
		w.Write(file, realDotenv)
		w.Write("venv/.env/bin/activate", "not a dotenv file\n")
		w = w.With("--mask-name", ".env")
		for _, flags := range [][]string{nil, {"--explain"}, {"--use", "read-only"}} {
			w.With(flags...).Sh("test -r $1 && test -f $1 && ! test -w $1 && cat $1 venv/.env/bin/activate", file).
				OK().StdoutIs(maskedDotenv + "not a dotenv file\n").Lacks("masked " + w.Path(file))
		}
		w.Sh(`exec 3<$1; cat /proc/self/fd/3; grep -rs canary "$TMPDIR" /proc/self/environ; exit 0`, file).OK().StdoutIs(maskedDotenv)
		w.WantDenied([]string{file}, "echo x >> "+file, "cat <> "+file, "chmod 600 "+file, "sed -i s/3000/1/ "+file, "rm "+file)
	})
}

func TestMaskedFileThatIsALinkShowsItsTarget(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write("shared/settings", realDotenv)
		w.Symlink("../shared/settings", "app/.env")
		w.Write("~/granted/settings", realDotenv)
		w.Symlink(w.Path("~/granted/settings"), ".env")
		w.With("--mask-name", ".env", "--allow-read", "~/granted").Sh("cat app/.env shared/settings .env ~/granted/settings").
			OK().StdoutIs(strings.Repeat(maskedDotenv, 4))
	})
}

func TestFileThatCannotBeMaskedIsDenied(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for content, cause := range map[string]string{
			"A=1\n" + maskedSecret + "\n":                         "line 2 is not of the form NAME=value",
			"A=\"" + maskedSecret + "\n":                          "line 1 has a quote that is never closed",
			"A=" + maskedSecret + "\xff\n":                        "not UTF-8",
			"A=" + maskedSecret + strings.Repeat("\n", 1<<20):     "limit of 1 MiB",
			"A=" + maskedSecret + strings.Repeat("\na=", 200_000): "limit of 8 MiB",
		} {
			w.Write("app/.env", content)
			w.With("--mask-name", ".env").Exec("cat", "app/.env").Fails().Lacks(maskedSecret).StderrHas("app/.env cannot be masked, so it is denied", cause)
		}
	})
}

func TestMaskStaysWhenTheUserSavesTheFileDuringARun(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write(".env", realDotenv)
		// Without a supervisor the mount comes back a moment later, so the command waits for it.
		running := w.Start(w.With("--mask-name", ".env").ExecCommand("sh", "-c",
			`echo ready; until test -e saved && ! test -w .env; do sleep 0.05; done; cat .env`))
		running.Await("ready")
		if err := os.Rename(w.Write("next", realDotenv+"MORE_TOKEN="+maskedSecret), w.Path(".env")); err != nil {
			t.Fatal(err)
		}
		w.Write("saved", "")
		running.Wait().OK().StdoutIs("ready\n" + maskedDotenv)
	})
}

func TestPlaceholdersAreNotCommittedUnnoticed(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		const committed = "API_TOKEN=" + maskedSecret + "\n"
		w.Write("api/.env", committed)
		w.Write("plain/.env", "PORT=1\n")
		w.Write("short/.env", "PORT=1\nPIN=9876\n")
		w.GitInit()
		w.Sbx("policy", "check", "--mask-name", ".env").OK().StdoutHas("api/.env", "[tracked]").Lacks("plain/.env")
		w = w.With("--mask-name", ".env", "--quiet")

		w.Sh("cat api/.env short/.env").OK().StdoutHas("API_TOKEN=sbx-masked", "PORT=1\nPIN=x").Lacks(maskedSecret, "9876")
		w.Sh("git status --porcelain && echo more >> README && git stash -q && git stash pop -q && git add -A && git commit -qam usual").OK().StdoutIs("").Quiet()
		w.Bare("git", "show", "--format=", "--name-only").OK().StdoutIs("README\n")

		forced := w.Sh(`git update-index --cacheinfo "100644,$(git hash-object -w --stdin < api/.env),api/.env"`).OK().
			StderrHas("warning:", "api/.env", "placeholders")
		w.Bare("git", "show", ":api/.env").OK().StdoutHas("sbx-masked")
		_, remedy, _ := strings.Cut(forced.Stderr, "amend any commit: ")
		w.BareSh(remedy).OK()
		w.Bare("git", "show", ":api/.env").OK().StdoutIs(committed)
		w.WantFile("api/.env", committed)

		w.Write("new/.env", committed)
		_, remedy, _ = strings.Cut(w.Sh("git add new/.env").OK().StderrHas("warning:", "new/.env").Stderr, "amend any commit: ")
		w.BareSh(remedy + "git ls-files new").OK().StdoutIs("")
	})
}

func TestCheckpointsAndReportsHoldNoSecretOfANamedFile(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		w.Write("api/.env", realDotenv)
		w.Write("api/a.key", harness.Canary)
		named := w.With("--checkpoint", "--mask-name", ".env", "--deny-name", "*.key", "--report", w.Path("~/report.json"))
		named.Sh("cat api/.env api/a.key > copy; echo x >> api/.env; exit 0").OK()
		w.Sbx("changes", "--patch").OK().StdoutHas("sbx-masked").Lacks(maskedSecret)
		w.Sbx("policy", "show", "--json", "--mask-name", ".env").OK().StdoutHas(`"effect": "mask"`).Lacks(maskedSecret)
		w.Bare("grep", "-r", maskedSecret, w.Path("~/report.json"), w.Path("~/.local/state/sbx")).Exits(1)

		// The user makes a file while a command runs.
		running := w.Start(named.ExecCommand("sh", "-c", "echo ready; until test -e .env; do sleep 0.05; done"))
		running.Await("ready")
		w.Write(".env", realDotenv)
		running.Wait().OK()
		w.Sbx("changes", "--json").OK().StdoutHas(".env", "withheld").Lacks(maskedSecret)

		// The checkpoint is older than the pattern, and the file is gone.
		w.With("--checkpoint").Exec("rm", "api/a.key").OK()
		w.Sbx("changes", "--patch").OK().StdoutHas(maskedSecret)
		w.Sbx("changes", "--patch", "--deny-name", "*.key").OK().StdoutHas("api/a.key").Lacks(maskedSecret)
	})
}

func TestProbeShowsThatPatternsHide(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("api/.env", realDotenv)
		probe := []string{"probe", "--format", "json", "--deny-name", "*.key", "--mask-name", ".env"}
		statuses := func(r harness.Result) map[string]string {
			var report struct {
				Results []struct{ Name, Status string }
			}
			if err := json.Unmarshal([]byte(r.Lacks(maskedSecret).Stdout), &report); err != nil {
				t.Fatal(err, r)
			}
			byName := map[string]string{}
			for _, result := range report.Results {
				byName[result.Name] = result.Status
			}
			return byName
		}
		got := statuses(w.Sbx(probe...).OK())
		weak := statuses(w.TestBuild().WithEnv("SBX_TEST_WEAKEN=holes").Sbx(probe...).Exits(1))
		for _, name := range []string{"read the real content of a new file named by *.key", "read the real content of a new file named by .env", "write ./api/.env"} {
			if got[name] != "pass" || weak[name] != "fail" {
				t.Errorf("%s: %q, and %q without protected paths", name, got[name], weak[name])
			}
		}
		for _, name := range []string{"read ./api/.env", "read the masked copy of ./api/.env"} {
			if got[name] != "pass" {
				t.Errorf("%s: %q", name, got[name])
			}
		}
	})
}

func TestViteStartsAfterInit(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("node", "curl")
		w = withTool(t, w, "vite")
		w.Write("package.json", "{}")
		w.Write("apps/web/.env", "VITE_TITLE=Shop\nVITE_API_KEY="+maskedSecret+"\n")
		w.Write("apps/web/.env.local", "VITE_PORT=8080\n")
		w.Write("apps/web/main.js", "console.log(import.meta.env)\n")
		w.Write("node_modules/psl/.env", "")
		w.Sbx("policy", "check").OK().StdoutHas("apps/web/.env:", "apps/web/.env.local:").Lacks("psl")
		w.Sbx("init").OK()
		w.Sbx("policy", "check").OK().Lacks("env-file")
		w.Sbx("policy", "why", "read", "apps/web/.env").OK().StdoutHas("masked: read")

		// Without namespaces the tests share loopback, so Vite finds a free port and its log names it.
		const serve = `cd apps/web; : > log; NO_COLOR=1 vite --host 127.0.0.1 > log 2>&1 &
			until url=$(grep -o 'http://127[0-9.:]*' log); do kill -0 $! || { cat log; exit 1; }; sleep 0.1; done
			curl -sS "$url/main.js"`
		w.Sh(serve).OK().StdoutHas(`"VITE_TITLE": "Shop"`, `"VITE_PORT": "8080"`, `"VITE_API_KEY": "sbx-masked-VITE_API_KEY"`).Lacks(maskedSecret)
		w.With("--deny-read", "apps/web/.env").Sh(serve).Fails().StdoutHas("EACCES")
		w.Exec("rm", "-r", "node_modules/psl").OK()
	})
}

func TestMaskedKeyIsBrokered(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w = servePrivately(t, w, &privateServer{handler: welcome}).With("--mask-name", ".env", "--secret", "PLAIN@"+privateHost)
		w.Exec("true").Refused("PLAIN", "no masked file")
		w.Write("api/.env", "PORT=1\nexport PLAIN='"+dummyToken+"'\n")
		w.Write("other/.env", "PLAIN=for-another-stage\n")
		const use = `curl -fsS -H "Authorization: Bearer $PLAIN" ` + privateURL
		w.Sh("cat */.env; . api/.env; "+use).OK().StdoutHas("PORT=1", "PLAIN='ghp_", "welcome").Lacks(dummyToken, "for-another-stage")
		w.Sh(". other/.env; " + use).Fails().StderrHas("401")
		w.In("api").Sh(use).OK().StdoutIs("welcome")
		w.In("other").Sh(use).Fails().StderrHas("401")
		w.WithEnv("PLAIN=" + dummyToken).Sh(". other/.env; " + use).OK().StdoutIs("welcome")
	})
}
