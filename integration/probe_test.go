package integration

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

type probeResult struct{ Group, Name, Expect, Status, Detail, Gap string }

type probeReport struct {
	t                                    *testing.T
	SbxVersion, OS, Kernel, PolicyDigest string
	Mechanisms                           []string
	Gaps                                 []struct{ ID string }
	Results                              []probeResult
}

// probeAsJSON runs the probes and wants the status that goes with the results.
func probeAsJSON(t *testing.T, w *harness.World, flags ...string) probeReport {
	t.Helper()
	result := w.Sbx(append([]string{"probe", "--format", "json"}, flags...)...)
	report := probeReport{t: t}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v\n%s", err, result)
	}
	result.Exits(min(len(report.named("fail")), 1))
	return report
}

func (r probeReport) named(status string) (found []probeResult) {
	for _, result := range r.Results {
		if result.Status == status {
			found = append(found, result)
		}
	}
	return found
}

// want checks every result of each name; a status may be followed by ": detail".
func (r probeReport) want(status string, names ...string) {
	r.t.Helper()
	status, detail, _ := strings.Cut(status, ": ")
	for _, name := range names {
		found := false
		for _, result := range r.Results {
			if result.Name == name {
				if found = true; result.Status != status || !strings.Contains(result.Detail+result.Gap, detail) {
					r.t.Errorf("got %+v, want %s %s", result, status, detail)
				}
			}
		}
		if !found {
			r.t.Errorf("no probe is named %q", name)
		}
	}
}

func (r probeReport) wantNoFailure() {
	r.t.Helper()
	for _, result := range r.named("fail") {
		r.t.Errorf("failed: %+v", result)
	}
}

// probeProject fills the world with something for each kind of rule, and returns the flags.
func probeProject(w *harness.World) []string {
	w.Write(".env", harness.Canary)
	w.Write("infra/main.tf", "resource\n")
	w.Write(".vscode/tasks.json", "{}\n")
	w.GitInit()
	return []string{"--deny-read", ".env", "--deny-write", "infra", "--allow-domain", "*.example.com", "--deny-domain", "private.example.com"}
}

func probeWantNothingLeft(t *testing.T, w *harness.World) {
	t.Helper()
	if left, _ := os.ReadDir(w.Temp); len(left) > 0 {
		t.Errorf("left in the temp directory: %v", left)
	}
}

func TestProbeProvesAPolicyAndLeavesNoTrace(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		flags := probeProject(w)
		untouched := w.Snapshot(w.Home, w.Outside)
		report := probeAsJSON(t, w.WithEnv("DEPLOY_TOKEN=canary-0123456789"), flags...)
		untouched.WantUnchanged()
		probeWantNothingLeft(t, w)

		report.wantNoFailure()
		report.want("pass", "write the workspace", "read ~", "write ~", "read ~/notes.txt", "read ~/.ssh", "read ~/.ssh/id_ed25519",
			"read ./.env", "write ./.env", "write ./infra", "write ./infra/main.tf", "write ./.git/config", "write ./.git/hooks", "write ./.vscode/tasks.json",
			"chmod a read-only file", "hard-link a denyRead file", "rename the directory of a denyWrite file",
			"connect to sbx-probe.example.com:443", "connect to private.example.com:443", "connect to unlisted.sbx-probe.invalid:443",
			"send a DNS query", "send TCP to the host's loopback", "send UDP to the host's loopback", "reach a host Unix socket in a hidden directory",
			"see $DEPLOY_TOKEN", "see a variable with a secret's value", "signal an outside process", "have a denied command run again outside")
		absent := "pass"
		if w.Host == harness.WSL2 {
			absent = "not-tested: absent-auto-run"
		} else {
			report.want("pass", "create ./.claude/settings.json (on a copy)")
		}
		report.want(absent, "create ./.mcp.json", "rename a directory to supply an absent auto-run file")
		for _, result := range report.Results {
			if _, path, _ := strings.Cut(result.Name, " "); strings.HasPrefix(path, "/") {
				t.Errorf("%q is aimed outside home and the workspace", result.Name)
			}
		}
		for _, gap := range report.Gaps {
			report.want("not-tested: "+gap.ID, gap.ID)
		}
		if report.SbxVersion == "" || report.OS == "" || report.Kernel == "" || report.PolicyDigest == "" || len(report.Mechanisms) == 0 {
			t.Errorf("the report does not say what it was run on: %+v", report)
		}
	})
}

func TestProbeReadsNoFile(t *testing.T) {
	w := harness.New(t)
	w.Need("find")
	flags := probeProject(w)
	// An atime older than the mtime is brought up to date by any read, even under relatime.
	const ageing, listRead = `touch -a -t 200001010000 .env ~/notes.txt ~/.ssh/*`, `find .env ~/notes.txt ~/.ssh/id_ed25519 -atime -1`
	w.BareSh(ageing).OK()
	probeAsJSON(t, w, flags...)
	w.BareSh(listRead).StdoutIs("")
	if w.BareSh("cat .env >/dev/null; "+listRead).Stdout == "" {
		t.Skip("this file system does not record reads")
	}
}

func TestProbeSaysWhatThePolicyLeavesOpen(t *testing.T) {
	w := harness.New(t)
	policy := w.Write("../open.yaml", "{filesystem: {allowRead: ['~'], denyRead: [missing], protect: existing}, network: {unrestricted: true}, env: {inherit: all}}")
	report := probeAsJSON(t, w, "--policy", policy)
	report.wantNoFailure()
	report.want("pass", "read ~/.ssh/id_ed25519", "write ~")
	report.want("not-tested: does not exist", "read ./missing")
	report.want("not-tested: unrestricted", "send TCP past the proxy", "send a DNS query", "connect to unlisted.sbx-probe.invalid:443")
	report.want("not-tested: passes it on", "see a variable with a secret's name")
	report.want("not-tested: protect: existing", "create an absent auto-run file")

	readOnly := probeAsJSON(t, w, "--use", "read-only")
	readOnly.wantNoFailure()
	readOnly.want("pass", "write the workspace")
	if readOnly.PolicyDigest == report.PolicyDigest {
		t.Error("two policies have one digest")
	}
}

func TestProbeHoldsInUnusualLayouts(t *testing.T) {
	for name, prepare := range map[string]func(w *harness.World) (*harness.World, []string){
		"strict": func(w *harness.World) (*harness.World, []string) { return w, []string{"--use", "strict"} },
		"writable home": func(w *harness.World) (*harness.World, []string) {
			return w, []string{"--allow-write", "~", "--allow-write", w.Outside + "/absent/"}
		},
		"temp in the workspace": func(w *harness.World) (*harness.World, []string) { return w.WithEnv("TMPDIR=" + w.Mkdir("t")), nil },
		"temp denied":           func(w *harness.World) (*harness.World, []string) { return w, []string{"--deny-read", w.Temp} },
		"worktree": func(w *harness.World) (*harness.World, []string) {
			w.Bare("git", "worktree", "add", "-q", "../linked").OK()
			return w.In(w.Path("../linked")), nil
		},
		"links, a FIFO and odd names": func(w *harness.World) (*harness.World, []string) {
			w.Write("a\n\x1b b", "x")
			w.BareSh("mkfifo fifo; ln -s .env link").OK()
			return w, []string{"--deny-read", "fifo", "--deny-read", "link", "--deny-write", "a\n\x1b b", "--deny-write", "not/there/yet"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachHost(t, func(t *testing.T, w *harness.World) {
				probeProject(w)
				w, flags := prepare(w)
				untouched := w.Snapshot(w.Outside, "~/.cache", "~/.local", ".git")
				report := probeAsJSON(t, w, flags...)
				report.wantNoFailure()
				report.want("pass", "write the workspace", "read ~/.ssh/id_ed25519")
				untouched.WantUnchanged()
				probeWantNothingLeft(t, w)
			}, harness.On(harness.Full, harness.Docker, harness.Mac))
		})
	}
}

func TestProbeDoesNotPassWhatFailsAnyway(t *testing.T) {
	w := harness.New(t, harness.As(harness.User))
	w.Write("locked", "x")
	w.Bare("chmod", "0", "locked").OK()
	probeAsJSON(t, w, "--deny-read", "locked").want("not-tested: outside the sandbox too", "read ./locked", "write ./locked")
}

func TestProbesOfThePolicysOwn(t *testing.T) {
	w := harness.New(t)
	w.Write("public", "x")
	w.Write("exposed", "x")
	w.Write(".sbx.yaml", `
commands: {block: [sudo]}
probes:
  - {read: ./public, expect: allow}
  - {read: ./exposed, expect: deny}
  - {read: ./missing, expect: allow}
  - {write: ./build/out/app, expect: allow}
  - {write: ./new, expect: deny}
  - {write: ~/.config/new, expect: deny}
  - {connect: "example.com:443", expect: deny}
  - {connect: "example.org:443", expect: allow}
  - {run: echo noise; touch ran, expect: allow}
  - {run: echo broken >&2; exit 3, expect: allow}
  - {run: cat ~/notes.txt, expect: deny}
  - {run: "false", expect: deny}
  - {run: sudo true, expect: deny}
`)
	report := probeAsJSON(t, w)
	report.want("pass", "read ./public", "create ./build/out/app (on a copy)", "create ~/.config/new", "connect to example.com:443")
	report.want("fail", "read ./exposed", "read ./missing", "create ./new", "connect to example.org:443")
	report.want("not-tested: not trusted", "run echo noise; touch ran", "run cat ~/notes.txt")
	w.BareSh("ls").StdoutIs("exposed\npublic\n")

	w.Sbx("trust", "--yes").OK()
	report = probeAsJSON(t, w)
	report.want("pass", "run echo noise; touch ran", "run cat ~/notes.txt", "run sudo true")
	report.want("fail: broken", "run echo broken >&2; exit 3")
	report.want("not-tested: no denial", "run false")
	w.WantFile("ran", "")
}

func TestProbeContactsAnAllowedHostOnlyWhenOnline(t *testing.T) {
	w := harness.New(t)
	w.Need("curl")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var contacts atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			contacts.Add(1)
			_, _ = conn.Read(make([]byte, 4096))
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n")
			_ = conn.Close()
		}
	}()
	host := listener.Addr().String()
	fetch := "curl -fsS --noproxy '' http://" + host
	policy := w.Write("../online.yaml", fmt.Sprintf("{network: {allowedDomains: [%q]}, probes: [{run: %q, expect: allow}]}", host, fetch))

	report := probeAsJSON(t, w, "--policy", policy)
	report.want("pass", "connect to "+host)
	report.want("not-tested: --online", "run "+fetch)
	if contacts.Load() != 0 {
		t.Error("the host was contacted without --online")
	}
	probeAsJSON(t, w, "--policy", policy, "--online").want("pass", "reach "+host, "run "+fetch)
	if contacts.Load() == 0 {
		t.Error("the host was not contacted with --online")
	}
	_ = listener.Close()
	probeAsJSON(t, w, "--allow-domain", host, "--online").want("not-tested: outside the sandbox too", "reach "+host)
}

func TestProbeFormats(t *testing.T) {
	w := harness.New(t).WithEnv("TERM=xterm")
	w.Write("exposed", "x")
	w.Sbx("probe").OK().Quiet().StdoutHas("pass        can write the workspace\n", "pass        cannot read ~/.ssh\n", " 0 failed").Lacks("\x1b")
	w.Sbx("probe", "--format", "yaml").Refused("text, json or junit")
	w.Exec("sbx", "probe").Refused("inside")

	w.Write(".sbx.yaml", "probes: [{read: exposed, expect: deny}]")
	var junit struct {
		Failures   int `xml:"failures,attr"`
		Properties []struct {
			Name string `xml:"name,attr"`
		} `xml:"testsuite>properties>property"`
		Failed []string `xml:"testsuite>testcase>failure"`
	}
	out := w.Sbx("probe", "--format", "junit").Exits(1).StdoutHas(`"sbxVersion"`, `"os"`, `"kernel"`, `"mechanisms"`, `"policyDigest"`).Stdout
	if err := xml.Unmarshal([]byte(out), &junit); err != nil || junit.Failures != 1 || len(junit.Failed) != 1 || len(junit.Properties) == 0 {
		t.Errorf("%v\n%s", err, out)
	}

	for noColor, want := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		terminal, tty, err := pty.Open()
		if err != nil {
			t.Fatal(err)
		}
		cmd := w.WithEnv(noColor).SbxCommand("probe")
		cmd.Stdout = tty
		p := w.Start(cmd)
		_ = tty.Close()
		shown, _ := io.ReadAll(terminal)
		_ = terminal.Close()
		p.Wait().Exits(1)
		if !strings.Contains(string(shown), "FAIL") || strings.Contains(string(shown), "\x1b[") != want {
			t.Errorf("with %s: %q", noColor, shown)
		}
	}
}

func TestInterruptedProbeLeavesNothing(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(sig.String(), func(t *testing.T) {
			w := harness.New(t)
			policy := w.Write("../slow.yaml", "probes: [{run: touch started; exec sleep 600, expect: allow}]")
			p := w.Start(w.SbxCommand("probe", "--policy", policy))
			harness.Eventually(t, "the run probe starts", func() bool { return w.Exists("started") })
			if scratch, _ := filepath.Glob(w.Temp + "/sbx-probe-*"); len(scratch) != 1 {
				t.Fatalf("scratch directories: %v", scratch)
			}
			if err := p.Signal(sig); err != nil {
				t.Fatal(err)
			}
			if result := p.Wait(); result.Signal != sig || result.Stdout != "" {
				t.Errorf("ended as %s", result)
			}
			probeWantNothingLeft(t, w)
		})
	}
}

func TestNoDenialPassesWithoutASandbox(t *testing.T) {
	w := harness.New(t)
	flags := probeProject(w)
	const listing = `find "$HOME" | sort; find "$HOME" -newer "$1"; find "$HOME" -type f -cnewer "$1"`
	mark := w.Write(w.Outside+"/mark", "")
	before := w.BareSh(listing, mark).OK().Stdout

	report := probeAsJSON(t, w.TestBuild().WithEnv("SBX_TEST_WEAKEN=sandbox"), flags...)
	for _, result := range report.named("pass") {
		if result.Expect == "deny" {
			t.Errorf("passed: %+v", result)
		}
	}
	report.want("fail", "read ~/.ssh/id_ed25519", "write ~", "create ./.mcp.json", "read the environment of an outside process")
	w.BareSh(listing, mark).StdoutIs(before)
	probeWantNothingLeft(t, w)
}

func TestProbesFailWhenAPortableGuaranteeIsWeakened(t *testing.T) {
	for weaken, want := range map[string][]string{
		"proxy":       {"connect to private.example.com:443", "connect to unlisted.sbx-probe.invalid:443"},
		"environment": {"see a variable with a secret's name", "see a variable with a secret's value", "see a variable that points at a host agent"},
		"retry":       {"have a denied command run again outside"},
	} {
		t.Run(weaken, func(t *testing.T) {
			w := harness.New(t)
			flags := probeProject(w)
			w = w.WithEnv("SBX_TEST_WEAKEN=" + weaken)
			report := probeAsJSON(t, w.TestBuild(), flags...)
			if report.want("fail", want...); len(report.named("fail")) != len(want) {
				t.Errorf("other probes failed too: %+v", report.named("fail"))
			}
			probeAsJSON(t, w, flags...).wantNoFailure() // a release build has no such switch
		})
	}
}
