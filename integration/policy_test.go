package integration

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestPolicyThatIsDoubtfulRunsNothing(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	for content, want := range map[string]string{
		"network:\n  alowedDomains: [a]\n":                    `did you mean "allowedDomains"`,
		"use: strict\nuse: gpu\n":                             "repeated",
		"use: strict\n---\nuse: gpu\n":                        "second YAML document",
		"filesystem:\n  denyRead: [~]\n":                      "bare ~",
		"network:\n  deniedDomains: [*.example.com]\n":        "in quotes",
		"filesystem:\n  denyRead: ['*.pem']\n":                "glob",
		"network:\n  allowedDomains: https://example.com/x\n": "URL with a path",
		"env: {}\n\"\\e[2J\": 1\n":                            `\x1b[2J`,
	} {
		w.Write(".sbx.yaml", content)
		w.Exec("touch", "ran").Refused(".sbx.yaml:2", want).Lacks("\x1b")
		w.Sbx("policy", "check").Refused(".sbx.yaml:2", want)
	}
	w.Write(".sbx.yaml", "version: 1\n")
	w.With("--policy", "absent.yaml").Exec("touch", "ran").Refused("absent.yaml")
	w.With("--policy", "/dev/zero").Exec("touch", "ran").Refused("limit")
	w.In("~/").Exec("touch", w.Path("ran")).Refused("home", "--workspace")
	w.WantAbsent("ran")
	w.Exec("touch", "ran").OK().Quiet()
}

func TestPolicyWidensOnlyOnceTrusted(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		const policy = "\ufefffilesystem:\r\n  allowRead: ~/notes.txt\r\n  denyRead: .env\r\n"
		w.Write(".env", harness.Canary)
		w.Write(".sbx.yaml", policy)
		w.Bare("cat", w.Notes, ".env").OK()
		w.Exec("cat", w.Notes, ".env").Fails().Lacks(harness.Canary).StderrHas("not trusted", "~/notes.txt", "sbx trust")

		// A command cannot approve its own policy, by sbx or by hand.
		w.Exec(w.Binary, "trust", "--yes").Refused("inside a sandbox")
		w.Sh(`mkdir -p ~/.local/state/sbx/trust`).Fails()
		w.Sbx("trust").Refused("--yes")
		w.Sbx("policy", "why", "read", w.Notes).Exits(1)

		w.Sbx("trust", "--yes").OK().StdoutHas("filesystem.allowRead", "~/notes.txt")
		w.Exec("cat", w.Notes).OK().StdoutIs(harness.Canary).Quiet()
		w.Sh(`echo '# more' >> .sbx.yaml`).Fails()
		w.With("--allow-write", "~").Sh(`ls ~/.local/state/sbx/trust/*/*.json`).Fails()
		w.WantFile(".sbx.yaml", policy)

		w.Write(".sbx.yaml", policy+"# changed\n")
		w.Exec("cat", w.Notes).Fails()
	})
}

func TestTrustSpansWorktreesUntilRevoked(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write(".sbx.yaml", "network: {allowedDomains: example.com}\n")
	w.GitInit()
	w.BareSh(`git add -A && git commit -qm policy --allow-empty && git worktree add -q ../linked && git clone -q . ../clone`).OK()
	why := []string{"policy", "why", "connect", "example.com:443"}
	w.Sbx("trust", "--yes").OK()
	w.In("../linked").Sbx(why...).OK()
	w.In("../clone").Sbx(why...).Exits(1)
	w.In("../linked").Sbx("trust", "--revoke").OK()
	w.Sbx(why...).Exits(1)
}

func TestTrustAsksOnATerminal(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write(".sbx.yaml", "env: {set: {MY_TOKEN: \"shown\\e[2J\"}}\n")
	answer := func(text string) harness.Result {
		keyboard, terminal, err := pty.Open()
		if err != nil {
			t.Fatal(err)
		}
		defer keyboard.Close()
		defer terminal.Close()
		if _, err := keyboard.WriteString(text); err != nil {
			t.Fatal(err)
		}
		cmd := w.SbxCommand("trust")
		cmd.Stdin = terminal
		return w.Run(cmd).StdoutHas(`MY_TOKEN=shown\x1b[2J`)
	}
	answer("\n").Exits(1)
	w.Sbx("policy", "show").OK().StderrHas("not trusted").Lacks("shown")
	answer("y\n").OK()
	w.Sbx("policy", "show").OK().Quiet().StdoutHas("MY_TOKEN").Lacks("shown")
}

func TestPolicyLockHoldsAgainstFlags(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("~/.config/sbx/policy.yaml", "limits: {timeout: 10m}\nlocked: [network.allowedDomains, limits]\n")
	w.With("--allow-domain", "example.com").Exec("touch", "ran").Refused("--allow-domain", "policy.yaml:2")
	w.With("--timeout", "1h").Exec("touch", "ran").Refused("--timeout", "locked")
	w.WantAbsent("ran")
	w.With("--timeout", "5m", "--deny-domain", "example.com").Exec("touch", "ran").OK()
}

func TestPolicyIsNotWidenedByWhatARunLeftBehind(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		w.Write(".env", harness.Canary)
		w.Write(".sbx.yaml", "filesystem: {denyRead: .env}\n")
		w.Sh(`ln -s "$1" out && ln -s .git/hooks build && mkdir -p sub/.git && echo 'filesystem: {allowRead: "~"}' > sub/.sbx.yaml`, w.Outside).OK()

		w.With("--allow-write", "out").Exec("touch", "out/new").Refused("planted")
		w.WantAbsent(w.Outside + "/new")
		w.With("--allow-write", "build").Exec("touch", "build/pre-commit").Fails()
		w.WantAbsent(".git/hooks/pre-commit")
		w.In("sub").Exec("cat", "../.env", w.Notes).Fails().Lacks(harness.Canary).StderrHas("below the workspace root")
		w.BareSh(`touch out/new build/pre-commit && cat .env`).OK()
	})
}

func TestPolicyPresets(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write(".env.local", harness.Canary)
		w = w.WithEnv("EDITOR=vi")
		const line = `echo "[$EDITOR]"; cat .env.local`
		w.Sh(line).OK().StdoutIs("[vi]\n" + harness.Canary)
		w.With("--use", "strict").Sh(line).Fails().StdoutIs("[]\n")

		readOnly := w.With("--use", "read-only", "--allow-write", "build/")
		readOnly.Sh(`cat .env.local && touch build/x "$TMPDIR/x"`).OK()
		readOnly.Sh(`touch new || rm .env.local || chmod 0 .env.local`).Fails()
		w.WantFile("build/x", "")
		w.WantAbsent("new")
		w.WantFile(".env.local", harness.Canary)
	})
}

// TestPolicyWhyAgreesWithExec asks first and then tries.
func TestPolicyWhyAgreesWithExec(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		paths := []string{"src", ".env", "infra/main.tf", ".vscode/tasks.json", ".vscode/extensions.json", "~/data/x", "~/notes.txt", "~/.ssh/id_ed25519"}
		for i, path := range paths {
			w.Write(path, "x")
			paths[i] = w.Path(path)
		}
		paths = append(paths, w.Symlink(".env", "alias"))
		flags := []string{"--deny-read", ".env", "--deny-write", "infra", "--allow-read", "~", "--allow-write", "~/data"}
		var want strings.Builder
		for _, path := range paths {
			for _, op := range []string{"read", "write"} {
				if w.Sbx(slices.Concat([]string{"policy", "why"}, flags, []string{op, path})...).Code == 0 {
					want.WriteString(op + " " + path + "\n")
				}
			}
		}
		const try = `for f; do cat "$f" >/dev/null && echo read "$f"; (echo >>"$f") && echo write "$f"; done; true`
		w.With(flags...).Sh(try, paths...).OK().StdoutIs(want.String())
		if all := w.BareSh(try, paths...).OK().Stdout; strings.Count(all, "\n") != 2*len(paths) || strings.Count(want.String(), "\n") != 9 {
			t.Errorf("allowed without a sandbox:\n%swith one:\n%s", all, &want)
		}
	})
}

func TestPolicyWhy(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("p.yaml", "network:\n  allowedDomains: ['*.example.invalid', localhost]\n  deniedDomains: bad.example.invalid\ncommands: {ask: git push, block: sudo}\n")
	why := func(args ...string) harness.Result {
		return w.Sbx(append([]string{"policy", "why", "--policy", "p.yaml"}, args...)...)
	}
	before := w.Snapshot(w.Home)
	why("read", w.Notes).Exits(1).StdoutHas("denied", "built-in: home", "--allow-read ~/notes.txt")
	why("read", "~/.ssh/id_ed25519").Exits(1).StdoutHas("credentials").Lacks("--allow-read")
	why("--allow-write", "~/new/", "write", "~/new/x").OK()
	why("write", "a\x1b[2Jb").OK().Lacks("\x1b")
	why("connect", "a.example.invalid:443").OK().StdoutHas("p.yaml:2") // a name that cannot resolve
	why("connect", "https://bad.example.invalid/x").Exits(1).StdoutHas("p.yaml:3")
	why("connect", "a.example.invalid:22").Exits(1).StdoutHas("--allow-domain a.example.invalid:22")
	why("connect", "localhost:80").Exits(1).StdoutHas("loopback")
	why("run", "make").OK()
	why("run", "make && git push").Exits(1).StdoutHas("ask", "p.yaml:4")
	why("--mode", "allow-all", "run", "git push").OK()
	why("--json", "run", "env sudo id").Exits(1).StdoutHas(`"verdict": "blocked"`)
	why("connect", "0x7f.1:80").Refused("not a host")
	why("delete", "x").Refused("read, write, connect, request or run")
	w.Sbx("policy", "wy").Refused("unknown command")
	before.WantUnchanged()
}

func TestPolicyShow(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("~/.config/sbx/policy.yaml", "limits: {timeout: 10m}\n")
	w.Write(".sbx.yaml", "filesystem:\n  denyRead: .env\n  allowRead: ~/notes.txt\n")
	w.Sbx("policy", "show").OK().StdoutHas(w.Project, "policy.yaml:1", ".sbx.yaml:2", "built-in: credentials", "~/.ssh", "Ignored")

	type row struct{ Key, Value, Effect, Path, Origin string }
	var shown struct {
		Version                  int
		Digest                   string
		Settings, Files, Ignored []row
	}
	if err := json.Unmarshal([]byte(w.Sbx("policy", "show", "--json", "--allow-domain", "Example.com").OK().Stdout), &shown); err != nil {
		t.Fatal(err)
	}
	if shown.Version != 1 || shown.Digest == "" || len(shown.Ignored) != 1 ||
		!slices.Contains(shown.Settings, row{Key: "network.allowedDomains", Value: "example.com", Origin: "--allow-domain"}) ||
		!slices.Contains(shown.Files, row{Effect: "denyRead", Path: w.Path(".env"), Origin: ".sbx.yaml:2"}) {
		t.Errorf("%+v", shown)
	}
	if schema := w.In("/").Sbx("policy", "schema").OK().StdoutHas("allowedDomains"); !json.Valid([]byte(schema.Stdout)) {
		t.Error("the schema is not JSON")
	}
}

func TestPolicyCheck(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.GitInit()
	w.Sbx("policy", "check", "--strict").OK().StdoutHas("ok")
	w.Write(".env", "x")
	w.BareSh(`git remote add origin https://me:hunter2@git.example.com/app`).OK()
	w.Write("p.yaml", `
filesystem: {allowRead: ["~", ~/absent, ~/notes.txt], denyRead: ~/notes.txt}
network: {allowedDomains: "*.github.io", allowSockets: ~/docker.sock}
`)
	w = w.WithEnv("PATH=" + w.Getenv("PATH") + ":" + w.Mkdir("bin"))
	w.Sbx("policy", "check", "p.yaml").OK().Lacks("hunter2").
		StdoutHas("p.yaml:2", "[shadowed]", "[home]", "[wildcard]", "[socket]", "[path]", "[missing]", "[env-file]", "[git-token]")
	w.Sbx("policy", "check", "--strict", "--json").Exits(1).StdoutHas(`"check": "env-file"`)
}

func TestPolicyImportIsEnforced(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("infra/main.tf", "x")
	files := `{"allowWrite": ["."], "allowRead": ["~/notes.txt", "~/*.md"], "denyWrite": ["./infra/"],}`
	w.Write(".vscode/settings.json", "\ufeff// The team's settings.\r\n"+`{
		"chat.agent.deniedNetworkDomains": ["*.corp.example.com"],
		"chat.agent.allowedNetworkDomains": ["*.example.com"],
		"chat.agent.sandbox.fileSystem.linux": `+files+`,
		"chat.agent.sandbox.fileSystem.mac": `+files+`,
		"chat.tools.terminal.autoApprove": {"touch": true, "/^git (?!push)/": true, "rm": false},
	}`)
	imported := w.Sbx("policy", "import", ".vscode/settings.json").OK().StderrHas("~/*.md", "(?!push)")
	w.Write(".sbx.yaml", imported.Stdout)
	w.Sbx("trust", "--yes").OK()

	w.Exec("cat", w.Notes).OK().StdoutIs(harness.Canary)
	w.Exec("touch", "new").OK()
	w.Exec("touch", "infra/new").Fails()
	w.Exec("rm", "new").Refused("rm")
	w.WantFile("new", "")
	w.WantAbsent("infra/new")
	w.Sbx("policy", "why", "connect", "www.example.com:443").OK()
	w.Sbx("policy", "why", "connect", "corp.example.com:443").Exits(1)

	w.In("~/").WithStdin(`{"network": {"allowedDomains": ["example.com"]}}`).Sbx("policy", "import", "-").OK().StdoutHas("sandbox-runtime", "example.com")
	w.WithStdin("{").Sbx("policy", "import", "-").Refused("not valid JSON").StdoutIs("")
	w.Sbx("policy", "import", "absent.json").Refused("absent.json")
}
