package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/calls"
	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/internal/base/text"
)

// hintedJob is a job that the sandbox stops, and a user who does what sbx says.
type hintedJob struct {
	*harness.World
	t *testing.T
	// flags are shell words after "sbx exec", or after "sbx step" if step is set.
	flags, line string
	step        bool
}

func newJob(t *testing.T, w *harness.World, flags, line string) *hintedJob {
	return &hintedJob{World: w, t: t, flags: flags, line: line}
}

// run goes through a shell, so that a hint is pasted as it was printed.
func (j *hintedJob) run() harness.Result {
	j.t.Helper()
	command := "sbx exec " + j.flags + " -c " + text.ShellQuote(j.line)
	if j.step {
		command = "sbx step " + j.flags + " " + j.Write("step.sh", j.line)
	}
	return j.Run(j.Command("sh", "-c", command))
}

// firstHint runs the job, which must fail, and returns sbx's first line, which must hold want.
func (j *hintedJob) firstHint(want string) string {
	j.t.Helper()
	result := j.run()
	lines := sbxLines(result)
	if result.Code == 0 || len(lines) == 0 || !strings.Contains(lines[0], want) {
		j.t.Fatalf("want a failure whose first hint has %q: %s", want, result)
	}
	return lines[0]
}

// follow does what the first hint says, once for each of wants, and then the job must succeed.
func (j *hintedJob) follow(wants ...string) harness.Result {
	j.t.Helper()
	for _, want := range wants {
		hint := j.firstHint(want)
		outside := regexp.MustCompile(`create it first \((.*)\), since|; run (mkdir .*) outside the sandbox`).FindStringSubmatch(hint)
		_, flags, found := strings.Cut(hint, "allow with ")
		if outside != nil {
			j.BareSh(outside[1] + outside[2]).OK()
		} else if !found {
			j.t.Fatalf("there is nothing to follow in %q", hint)
		}
		j.flags += " " + flags
	}
	return j.run().OK()
}

// hintCase is one way of being denied. covers names the kind of denial, and the
// flag that lifts it if there is one.
type hintCase struct {
	name, covers string
	// supervised cases need a host that sees the denial itself.
	supervised bool
	test       func(t *testing.T, w *harness.World)
}

// fileCase follows the hints for a line that uses files in home.
func fileCase(line, covers string, wants ...string) hintCase {
	return hintCase{name: line, covers: covers, test: func(t *testing.T, w *harness.World) {
		w.Write("~/data/old", "")
		w.Write("~/it's mine", "")
		w.WriteProgram("~/tools/tool", "#!/bin/sh\n")
		w.Write(".vscode/tasks.json", "{}")
		w.Write("~/.claude/settings.json", "{}")
		w.Mkdir("~/.codex")
		newJob(t, w, "", line).follow(wants...)
	}}
}

func supervised(c hintCase) hintCase {
	c.supervised = true
	return c
}

func hintCases() []hintCase {
	const read, write = "read --allow-read", "write --allow-write"
	return []hintCase{
		fileCase(`cat ~/"it's mine"`, read, "denied read ~/it's mine"),
		fileCase(`ls ~/data`, read, "denied read ~/data"),
		fileCase(`~/tools/tool`, read, "denied read ~/tools/tool"),
		fileCase(`echo x >>~/data/old`, write, "denied write ~/data/old"),
		fileCase(`echo x >~/data/new`, write, "denied write ~/data/new"),
		fileCase(`echo x >~/new`, write, "create it first"),
		fileCase(`rm ~/data/old`, write, "denied write ~/data/old"),
		fileCase(`mkdir -p ~/.tool/a/b`, write, "denied write ~/.tool"),
		fileCase(`mkdir -p ~/data/a/b`, write, "denied write ~/data"),
		supervised(fileCase(`mkdir -p ~/.config/tool`, write, "run mkdir", "denied write ~/.config/tool")),
		fileCase(`echo x >.vscode/tasks.json`, write, "runs outside the sandbox"),
		fileCase(`echo x >>~/.claude/settings.json`, write, "runs outside the sandbox"),
		fileCase(`echo x >~/.codex/config.toml`, write, "runs outside the sandbox; create it first"),
		{name: "runner file", covers: "write --allow-runner", test: func(t *testing.T, w *harness.World) {
			job := newJob(t, newStepRunner(w, w.Home).World, "", `echo A=b >>"$GITHUB_ENV"`)
			job.step = true
			job.follow("denied write")
			job.WantFile(job.Getenv("GITHUB_ENV"), "A=b\n")
		}},
		{name: "socket", covers: "socket --allow-socket", test: func(t *testing.T, w *harness.World) {
			socket := w.Mkdir("~/run") + "/app.sock"
			netServer(t, "unix", socket)
			w.Own(socket)
			newJob(t, w, "", "testhelper net-ask unix "+socket+" hello").follow("denied socket ~/run/app.sock")
		}},
		{name: "loopback", covers: "connect --allow-port", test: func(t *testing.T, w *harness.World) {
			port := denialServer(t)
			newJob(t, w, "", "curl -fsS http://127.0.0.1:"+port).follow(port).StdoutIs("served")
		}},
		labCase("domain", "connect --allow-domain", "", "curl -fsS http://a.example.com", "denied connect a.example.com:80"),
		labCase("private address", "connect --allow-address", "--allow-domain '*.example.com'", "curl -fsS http://private.example.com", "denied connect private.example.com:80"),
		labCase("name around the proxy", "lookup --allow-domain", "--allow-domain b.example.com", directCurl+"http://a.example.com", "denied lookup a.example.com"),
		labCase("first name around the proxy", "lookup --allow-domain", "", directCurl+"http://a.example.com", "--allow-domain a.example.com"),
		{name: "port around the proxy", covers: "connect --allow-domain", test: func(t *testing.T, w *harness.World) {
			w, _ = enterNetLab(t, w)
			netWebServer(t, ":7000")
			newJob(t, w, "--allow-domain a.example.com", directCurl+"http://a.example.com:7000").follow("--allow-domain a.example.com:7000").StdoutHas("hello from")
		}},
		supervised(labCase("address around the proxy", "connect --allow-port", "", "curl -fsS --noproxy '*' http://"+labPublic, "went around the proxy")),
		{name: "request under a flag", covers: "request", test: func(t *testing.T, w *harness.World) {
			job := newJob(t, servePrivately(t, w, &privateServer{handler: welcome, open: true}), "--read-only-domain "+privateHost, "curl -fsS -X POST "+privateURL)
			job.firstHint("use --allow-domain in place of --read-only-domain")
			job.flags = "--allow-domain " + privateHost
			job.follow().StdoutIs("welcome")
		}},
		{name: "request under a file", covers: "request", test: func(t *testing.T, w *harness.World) {
			const rules = "network:\n  allowedDomains: [" + privateHost + "]\n  requests:\n    " + privateHost + ": "
			w.Write("rules.yaml", rules+"read-only")
			job := newJob(t, servePrivately(t, w, &privateServer{handler: welcome, open: true}), "--policy rules.yaml", "curl -fsS -X POST "+privateURL)
			_, rule, _ := strings.Cut(job.firstHint("denied request POST"), "make the rule at rules.yaml:4 ")
			w.Write("rules.yaml", rules+rule)
			job.follow().StdoutIs("welcome")
		}},
		{name: "certificate", covers: "certificate", test: func(t *testing.T, w *harness.World) {
			w = servePrivately(t, w, &privateServer{handler: welcome, open: true})
			job := newJob(t, w, "--read-only-domain "+privateHost, "curl -fsS "+privateURL+" --cacert ~/certs/ca.pem")
			job.line = "curl -fsS " + privateURL + " --cacert " + regexp.MustCompile(`\$\w+`).FindString(job.firstHint("must trust the bundle in $"))
			job.follow().StdoutIs("welcome")
		}},
		{name: "system call", covers: "call", test: func(t *testing.T, w *harness.World) {
			w.Need("unshare")
			job := newJob(t, w, "", "unshare --user true")
			job.firstHint("run this step outside the sandbox")
			w.BareSh(job.line).OK()
		}},
		{name: "32-bit program", covers: "call", test: func(t *testing.T, w *harness.World) {
			if w.Bare(harness.Helper, calls.ForeignGetpid, "i386").Code != 0 {
				t.Skip("this machine runs no 32-bit x86 programs")
			}
			newJob(t, w, "", "testhelper "+calls.ForeignGetpid+" i386").firstHint("run it outside the sandbox")
		}},
		{name: "token", covers: "--secret", test: func(t *testing.T, w *harness.World) {
			w = servePrivately(t, w, &privateServer{handler: welcome}).WithEnv("API_TOKEN=" + dummyToken)
			job := newJob(t, w, "--allow-domain "+privateHost, `echo "$API_TOKEN"; curl -fsS -H "Authorization: Bearer $API_TOKEN" `+privateURL)
			job.follow("allow with --secret API_TOKEN@" + privateHost).StdoutHas("welcome").Lacks(dummyToken)
		}},
		{name: "variable", covers: "--env", test: func(t *testing.T, w *harness.World) {
			w.WriteProgram("bin/inner", "#!/bin/sh\n: ${SIGNING_KEY:?}\n")
			newJob(t, w.WithEnv("SIGNING_KEY=dummy"), "", "PATH=bin inner").follow("SIGNING_KEY")
		}},
	}
}

// labCase follows the hint for a line that fetches a page in a network of the test's own.
func labCase(name, covers, flags, line, want string) hintCase {
	return hintCase{name: name, covers: covers, test: func(t *testing.T, w *harness.World) {
		w, _ = enterNetLab(t, w)
		netWebServer(t, ":80")
		newJob(t, w, flags, line).follow(want).StdoutHas("hello from")
	}}
}

func TestEveryHintLeadsToSuccess(t *testing.T) {
	for _, c := range hintCases() {
		t.Run(strings.ReplaceAll(c.name, "/", "|"), func(t *testing.T) {
			t.Parallel()
			hosts := harness.On(harness.Hosts()...)
			if c.supervised {
				hosts = observingHosts()
			}
			harness.EachHost(t, func(t *testing.T, w *harness.World) {
				w.Need("curl")
				c.test(t, w)
			}, hosts)
		})
	}
}

// A new kind of denial, or a new flag in a fix, needs a case in hintCases.
func TestEveryKindOfDenialHasAHintCase(t *testing.T) {
	var covered []string
	for _, c := range hintCases() {
		covered = append(covered, strings.Fields(c.covers)...)
	}
	constant := regexp.MustCompile(`(?m)^\s*(?:const )?(?:Kind\w+\s+(?:\w+\.)?(?:Kind\s*)?= (?:sandbox\.Kind\()?"([a-z][\w -]*)"|Allow\w+\s+= "(--[a-z-]+)")`)
	found := 0
	for _, dir := range []string{"sandbox", "netproxy", "internal/report/denial"} {
		files, _ := filepath.Glob("../" + dir + "/*.go")
		for _, file := range files {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range constant.FindAllStringSubmatch(string(source), -1) {
				if found++; !slices.Contains(covered, match[1]+match[2]) {
					t.Errorf("%s declares %q, and no case follows its hint", file, match[1]+match[2])
				}
			}
		}
	}
	if found < 14 {
		t.Errorf("found only %d kinds and flags; have they moved?", found)
	}
}
