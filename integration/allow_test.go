package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestAllowGrantsEachKindForThisWorkspace(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w, _ = withCompanyProxy(t, w)
		w = w.WithEnv("MY_TOKEN=" + harness.Canary)
		service, _ := netWebServer(t, "127.0.0.1:0")
		socket := netWebServerAt(t, w, w.Outside+"/s.sock")
		before := w.Snapshot(".")
		cases := [][3]string{
			{"domain", "a.example.com", fetchEach("a")},
			{"read", "../notes.txt", "cat ~/notes.txt"},
			{"write", w.Mkdir("~/out"), "echo >~/out/file"},
			{"port", netPort(service), "curl -fsS --noproxy '*' http://" + service},
			{"socket", socket, "curl -fsS --noproxy '*' --unix-socket " + socket + " http://x/"},
			{"env", "MY_TOKEN", "printenv MY_TOKEN"},
		}
		for _, c := range cases {
			w.Sbx("allow", c[0], c[1]).OK().StdoutHas("Allowed " + c[0]).Quiet()
			w.Sh(c[2]).OK()
		}
		before.WantUnchanged()
		w.Sbx("allow", "--list").OK().StdoutHas("read ~/notes.txt\n", "domain a.example.com\n", "env MY_TOKEN\n")
		w.Sbx("policy", "why", "read", w.Notes).OK().StdoutHas("sbx allow")
		w.In(w.Mkdir("~/other")).Sh(cases[1][2]).Fails()
		for _, c := range cases {
			w.Sbx("allow", "--remove", c[0], c[1]).OK()
			w.Sh(c[2]).Fails()
		}
		w.Sbx("allow", "--list").OK().StdoutIs("")
		w.Sbx("log", "--event", "grant").OK().StdoutHas("approved: domain a.example.com", "revoked: env MY_TOKEN")
	}, harness.On(harness.Full, harness.Docker, harness.Mac))
}

func TestAllowRefusesAndWarns(t *testing.T) {
	w := harness.New(t)
	w.Write("~/.config/sbx/policy.yaml", "locked: [filesystem.allowWrite]\nfilesystem: {denyRead: [~/notes.txt]}\n"+
		"network: {deniedDomains: ['*.bad.example.com', 'localhost:99']}\nenv: {deny: [MY_*]}\n")
	for line, want := range map[string]string{
		"write ~/out/": "locked", "read ~/notes.txt": "a deny always wins", "domain x.bad.example.com": "a deny always wins",
		"port 99": "a deny always wins", "env MY_TOKEN": "env.deny", "env A=hunter2": "stores no value", "host x": "choose one of",
		"domain": "a kind and a value", "domain a.example.com a..b": "not a host", "--remove domain a.example.com": "is not granted",
	} {
		w.Sbx(append([]string{"allow"}, strings.Fields(line)...)...).Refused(want).Lacks("hunter2")
		w.Sbx(append([]string{"allow", "--project"}, strings.Fields(line)...)...).Refused(want)
	}
	w.Sbx("allow", "--list").OK().StdoutIs("")
	w.WantAbsent(".sbx.yaml")
	for line, want := range map[string]string{
		"domain *.amazonaws.com": "anyone can get a host", "read ~": "all of your home", "read ~/.ssh": "credentials",
		"socket /var/run/docker.sock": "full host access", "read ~/missing": "does not exist",
	} {
		w.Sbx(append([]string{"allow"}, strings.Fields(line)...)...).OK().StderrHas("warning: ", want)
	}

	// A lock that comes later stops every run, and the grant can still be taken back.
	w.Write("~/.config/sbx/policy.yaml", "locked: [network.allowedDomains]\n")
	w.Exec("true").Refused("sbx allow: ", "locked")
	w.Sbx("allow", "--remove", "domain", "*.amazonaws.com").OK()
	w.Sbx("policy", "check").OK()
}

func TestAllowWidensNothingFromASandbox(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Sbx("allow", "domain", "a.example.com").OK()
		w.Sbx("allow", "--project", "domain", "b.example.com").OK()
		before := w.Snapshot("~/.local/state/sbx/allowed", "~/.local/state/sbx/trust", ".sbx.yaml")
		wide := w.With("--allow-write", w.Home)
		if w.Host == harness.WSL2 {
			wide = w
		}
		wide.Exec("sbx", "allow", "read", w.Key).Refused("inside a sandbox")
		wide.Exec("sbx", "allow", "--project", "read", w.Key).Refused("inside a sandbox")
		wide.Sh(`echo 'env: {inherit: all}' | tee -a ~/.local/state/sbx/allowed/*.yaml`).Fails()
		if w.Host.HasListener() {
			w.Sh("echo >.sbx.yaml.new").Fails()
		}
		before.WantUnchanged()
	})
}

func TestAllowWidensNothingFromAToolCall(t *testing.T) {
	w := harness.New(t)
	for _, variable := range []string{"CLAUDECODE", "GEMINI_CLI", "CODEX_THREAD_ID", "OPENCODE"} {
		agent := w.WithEnv(variable + "=1")
		agent.Sbx("allow", "domain", "a.example.com").Refused("only a person", variable)
		agent.Sbx("allow", "--project", "domain", "a.example.com").Refused("only a person")
		agent.Sbx("learn", "--save", "cat", w.Notes).Refused("only a person")
	}

	w.Write("~/.config/sbx/policy.yaml", "elevation: {unsandboxed: true}\n")
	elevated := func(line string) harness.Result {
		call := fmt.Sprintf(`{"hook_event_name": "PreToolUse", "session_id": "s", "cwd": %q, "tool_name": "Bash", "tool_input": {"command": %q}}`,
			w.Project, "sbx elevate --reason needed -- "+line)
		return w.Run(w.Command("sh", "-c", rewrittenLine(t, w.WithStdin(call).Sbx("hook", "claude").OK().Stdout)))
	}
	elevated("cat " + w.Notes).OK().StdoutIs(harness.Canary)
	elevated("sh -c 'sbx allow domain a.example.com'").Refused("only a person")
	w.Sbx("allow", "--list").OK().StdoutIs("")
	w.WantAbsent(".sbx.yaml")
}

func TestAllowProjectKeepsTheFileAndItsTrust(t *testing.T) {
	const before = "# Ours\nnetwork:\n    allowedDomains:\n        - a.example.com   # the registry\n\n# Files\nfilesystem:\n    denyRead: [./é]\n"
	after := strings.Replace(before, "registry\n", "registry\n        - \"*.b.example.com\"\n", 1)
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"plain": func(s string) string { return s },
		"BOM":   func(s string) string { return "\ufeff" + crlf(s) },
		"UTF-16": func(s string) (saved string) {
			for _, unit := range utf16.Encode([]rune("\ufeff" + crlf(s))) {
				saved += string([]byte{byte(unit), byte(unit >> 8)})
			}
			return saved
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := harness.New(t)
			path := w.Write(".sbx.yaml", save(before))
			w.Sbx("allow", "--project", "domain", "*.b.example.com").OK().StderrHas("still is not")
			w.WantFile(path, save(after))
			w.Sbx("policy", "why", "connect", "a.example.com").Exits(1)

			w.Sbx("allow", "--project", "--remove", "domain", "*.b.example.com").OK()
			w.WantFile(path, save(before))
			w.Sbx("trust", "--yes").OK()
			w.Write(".sbx.yaml.new", "left by an edit that was killed")
			if err := os.Chmod(path, 0o640); err != nil {
				t.Fatal(err)
			}
			w.Sbx("allow", "--project", "domain", "*.b.example.com").OK().Quiet()
			w.Sbx("policy", "why", "connect", "x.b.example.com").OK()
			if info, err := os.Stat(path); err != nil || info.Mode() != 0o640 {
				t.Errorf("the file is now %v, %v", info, err)
			}
		})
	}
}

func TestAllowProjectRefusesWhatItCannotEdit(t *testing.T) {
	w := harness.New(t)
	const shared = "filesystem:\n  allowRead: &both [./a]\n  allowWrite: *both\n"
	w.Write(".sbx.yaml", shared)
	w.Sbx("allow", "--project", "read", w.Notes).Refused("is unchanged", "by hand")
	w.Sbx("allow", "--project", "write", w.Notes).Refused("is unchanged", "by hand")
	w.WantFile(".sbx.yaml", shared)

	w.BareSh("mkdir config && echo 'version: 1' >config/sbx.yaml && ln -sf config/sbx.yaml .sbx.yaml").OK()
	w.Sbx("allow", "--project", "env", "A").OK()
	w.WantFile("config/sbx.yaml", "version: 1\nenv:\n  allow:\n    - A\n")
}

func TestAllowLosesNoConcurrentOrInterruptedEdit(t *testing.T) {
	for _, where := range []string{"", "--project"} {
		w := harness.New(t)
		w.BareSh(`for i in 1 2 3 4 5 6; do
			sbx allow $1 domain kept$i.example.com &
			sbx allow $1 domain killed$i.example.com & sleep 0.0$i; kill -9 $! 2>/dev/null
		done; wait`, where).OK()
		for i := 1; i <= 6; i++ {
			w.Sbx("policy", "why", "connect", fmt.Sprintf("kept%d.example.com", i)).OK().Quiet()
		}
	}
}

func TestAllowOffersRecentDenials(t *testing.T) {
	w, _ := withCompanyProxy(t, harness.New(t))
	w.Sh("cat ~/.ssh/id_ed25519; mkdir ~/.tool").Fails()
	w.WithStdin(fetchCall(w, "https://docs.example.com/x")).Sbx("hook", "claude").OK().StdoutHas("not granted")
	w.Sbx("exec", "--agent", "claude", "-c", fetchEach("a")).Fails().StderrHas(`"sbx allow"`)
	w.WithStdin("1\n").Sbx("allow").OK().StdoutHas("sbx allow domain a.example.com", "claude: ", "domain docs.example.com", "write ~/.tool/").Lacks("allow read")
	w.Sbx("allow", "--list").OK().StdoutIs("")
	w.In(w.Mkdir("~/other")).Sbx("allow").OK().StdoutIs("")

	s := startTTYShell(t, w, "")
	s.enter("sbx allow")
	s.expect(" 1  sbx allow domain a.example.com", "Allow which?")
	s.enter("1, 3")
	s.expectStatus("0")
	w.Sh("touch ~/.tool/x && " + fetchEach("a")).OK()
	w.Sbx("allow").OK().StdoutHas("docs.example.com").Lacks("a.example.com", ".tool")
}

// netWebServerAt serves on a Unix socket that the world's identity can use.
func netWebServerAt(t *testing.T, w *harness.World, path string) string {
	listener := netListen(t, "unix", path)
	w.Own(path)
	go func() { _ = http.Serve(listener, welcome) }()
	return path
}

func rewrittenLine(t *testing.T, answer string) string {
	var reply struct {
		HookSpecificOutput struct{ UpdatedInput struct{ Command string } }
	}
	if err := json.Unmarshal([]byte(answer), &reply); err != nil || reply.HookSpecificOutput.UpdatedInput.Command == "" {
		t.Fatalf("the hook answered %s", answer)
	}
	return reply.HookSpecificOutput.UpdatedInput.Command
}

func fetchCall(w *harness.World, url string) string {
	return fmt.Sprintf(`{"hook_event_name": "PreToolUse", "session_id": "s", "cwd": %q, "tool_name": "WebFetch", "tool_input": {"url": %q}}`, w.Project, url)
}

func TestAllowWarnsOfAFileInHomeThatRunsOutside(t *testing.T) {
	w := harness.New(t)
	w.Symlink(w.Write("~/dotfiles/bashrc", ""), "~/.bashrc")
	w.Write("~/.claude/settings.json", "{}")
	for _, path := range []string{"~/.claude/settings.json", "~/dotfiles/bashrc"} {
		w.Sbx("allow", "write", path).OK().StderrHas("warning: ", "later acts outside the sandbox")
	}
	w.Sbx("allow", "write", w.Notes).OK().Lacks("warning")
}
