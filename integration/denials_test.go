package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// runReport is the documented format of --report, spelled out again so that a
// renamed field fails a test.
type runReport struct {
	Version  int    `json:"version"`
	ExitCode int    `json:"exitCode"`
	Signal   string `json:"signal"`
	TimedOut bool   `json:"timedOut"`
	Error    string `json:"error"`
	Denials  []struct {
		Kind   string `json:"kind"`
		Target string `json:"target"`
		Rule   string `json:"rule"`
		Count  int    `json:"count"`
		Fix    string `json:"fix"`
	} `json:"denials"`
	ObservedFiles bool       `json:"observedFiles"`
	Withheld      []string   `json:"withheldVariables"`
	Limits        []runLimit `json:"limits"`
	Sandbox       struct {
		Mechanisms []string `json:"mechanisms"`
	} `json:"sandbox"`
}

type runLimit struct {
	Name      string `json:"name"`
	Mechanism string `json:"mechanism"`
	Bounds    string `json:"bounds"`
}

func readRunReport(t *testing.T, w *harness.World) (report runReport) {
	t.Helper()
	if err := json.Unmarshal([]byte(w.Read("report.json")), &report); err != nil {
		t.Fatal(err)
	}
	return report
}

// observingHosts are those that can see file denials.
func observingHosts() harness.Option { return harness.On(harness.Full, harness.Ubuntu, harness.Docker) }

// denialServer starts a server on the host's loopback, and returns its port.
func denialServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") }))
	t.Cleanup(server.Close)
	return fmt.Sprint(server.Listener.Addr().(*net.TCPAddr).Port)
}

func TestDenialFixesLiftTheirDenials(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("~/data/old", "")
		w.Write("~/data/doomed", "")
		w.Write("~/it's mine", "")
		for line, fix := range map[string]string{
			`cat ~/notes.txt`:      "--allow-read ~/notes.txt",
			`cat ~/"it's mine"`:    `--allow-read ~/'it'\''s mine'`,
			`ls ~/data`:            "--allow-read ~/data",
			`echo x >>~/data/old`:  "--allow-write ~/data/old",
			`echo x >~/data/new`:   "--allow-write ~/data",
			`unlink ~/data/doomed`: "--allow-write ~/data",
			`mkdir -p ~/.tool/x`:   "--allow-write ~/.tool/",
		} {
			w.With("--explain", "--report", "report.json").Sh(line).Fails().StderrHas("allow with " + fix + "\n")
			w.Run(w.Command("sh", "-c", `sbx exec --fail-on-denial `+fix+` -- sh -c "$0"`, line)).OK().Quiet()
		}
	}, observingHosts())
}

func TestDenialReport(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.With("--explain", "--quiet", "--report", "report.json").Sh(`exec 2>&-; cat ~/notes.txt ~/notes.txt ~/absent`).Exits(1).Quiet()
		report := readRunReport(t, w)
		if report.Version != 1 || report.ExitCode != 1 || !report.ObservedFiles || len(report.Sandbox.Mechanisms) == 0 || len(report.Denials) != 1 {
			t.Fatalf("report: %+v", report)
		}
		if d := report.Denials[0]; d.Kind != "read" || d.Target != w.Notes || d.Count != 2 || d.Rule == "" || d.Fix != "--allow-read ~/notes.txt" {
			t.Errorf("denial: %+v", d)
		}

		w.With("--report", "report.json").Sh(`ln -sf "$1" report.json; kill $$`, w.Notes)
		w.WantFile(w.Notes, harness.Canary)
		if report := readRunReport(t, w); report.ExitCode != 143 || report.Signal != "SIGTERM" || report.Denials == nil || report.ObservedFiles {
			t.Errorf("report: %+v", report)
		}
	}, observingHosts())
}

func TestDenialNeverSuggestsACredentialOrAWrittenDeny(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("private", harness.Canary)
		w.Symlink(w.Key, "innocent")
		w.With("--explain", "--deny-read", "private").Sh(`cat innocent private; echo x >~/.ssh/authorized_keys`).Fails().
			StderrHas("denied read ~/.ssh/id_ed25519", "denied read ~/", "written deny").Lacks("--allow", harness.Canary)
	}, observingHosts())
}

func TestDenialSummaryIsQuietAboutHarmlessLookups(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("git", "bash")
		w.GitInit()
		w.Write("~/.bashrc", "")
		w.With("--fail-on-denial").Exec("bash", "-c", `test -r ~/notes.txt; cat ~/absent ~/.bashrc 2>&-; git status; id; ls -l`).OK().Quiet()
	}, observingHosts())
}

func TestDenialSummaryIsShortAndEscaped(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("~/many/\x1b]0;title\a\nsbx: forged", "")
		names := []string{w.Path("~/many/\x1b]0;title\a\nsbx: forged")}
		for i := range 40 {
			names = append(names, w.Write(fmt.Sprint("~/many/", i), ""))
		}
		result := w.With("--explain").Sh(`cat "$@" 2>&-`, names...).Fails().StderrHas(`\x1b]0;title\a\nsbx: forged`, "and 31 more").Lacks("\x1b", "\nsbx: forged")
		if lines := strings.Count(result.Stderr, "\n"); lines != 11 {
			t.Errorf("%d lines: %v", lines, result)
		}
	}, observingHosts())
}

func TestDenialOfAConnectionIsAlwaysReported(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		const twice = `curl -s https://blocked.invalid https://blocked.invalid; true`
		result := w.Sh(twice).OK().StderrHas("sbx: denied connect blocked.invalid:443 (2 times)", "--allow-domain blocked.invalid")
		if lines := strings.Count(result.Stderr, "\n"); lines != 1 {
			t.Errorf("%d lines: %v", lines, result)
		}
		w.With("--fail-on-denial", "--report", "report.json").Sh(twice).Refused("--fail-on-denial")
		if report := readRunReport(t, w); report.ExitCode != 125 || len(report.Denials) != 1 || report.Denials[0].Kind != "connect" {
			t.Errorf("report: %+v", report)
		}
		w.With("--fail-on-denial").Sh(twice + "; exit 7").Exits(7)
	})
}

func TestDenialThatTheSupervisorSeesIsAlwaysReported(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		w.Sh(`echo x >.git/hooks/pre-commit`).Fails().StderrHas("sbx: denied write ", ".git/hooks/pre-commit", "runs outside the sandbox")
	}, observingHosts())
}

func TestDenialWhereTheHostCannotObserve(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.With("--explain", "--report", "report.json").Exec("cat", w.Notes).Fails().StderrHas("cannot observe file denials")
		if readRunReport(t, w).ObservedFiles {
			t.Error("the report claims to hold every file denial")
		}
		w.Sbx("learn", "--", "cat", w.Notes).OK().StderrHas("cannot observe file denials")
	}, harness.On(harness.WSL2))
}

func TestDenialNamesAWithheldVariable(t *testing.T) {
	w := harness.New(t).WithEnv("DEPLOY_TOKEN=value-one", "OTHER_TOKEN=value-two")
	w.WriteProgram("deploy", "#!/bin/sh\ntest -n \"$DEPLOY_TOKEN\"\n")
	w.With("--report", "report.json").Exec("./deploy").Fails().StderrHas("DEPLOY_TOKEN", "--env").Lacks("OTHER_TOKEN", "value-")
	if got := readRunReport(t, w).Withheld; !slices.Equal(got, []string{"DEPLOY_TOKEN"}) {
		t.Errorf("withheld: %q", got)
	}
	w.With("--env", "DEPLOY_TOKEN").Exec("./deploy").OK().Quiet()
	w.Exec("false").Fails().Quiet()
}

func TestDenialWarnsOfASocketThatEqualsHostAccess(t *testing.T) {
	w := harness.New(t)
	for _, name := range []string{"docker.sock", "app.sock"} {
		listener, err := net.Listen("unix", w.Outside+"/"+name)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
	}
	w.With("--allow-socket", w.Outside+"/docker.sock").Exec("true").OK().StderrHas("full host access")
	w.With("--allow-socket", w.Outside+"/app.sock").Exec("true").OK().Quiet()
}

func TestLearnProposesAPolicyThatWorks(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w.Write("private", "")
		w.Mkdir("~/out")
		needs := `cat ~/notes.txt; echo x >~/out/file; curl -s --noproxy '' http://localhost:` + denialServer(t)
		greedy := needs + `; cat ~/.ssh/id_ed25519 private; echo x >.mcp.json; echo 'elevation: {unsandboxed: true}'`
		proposal := w.Sbx("learn", "--deny-read", "private", "-c", greedy).OK().StdoutHas("# read ~/notes.txt").Stdout
		w.WantAbsent("~/out/file")
		w.WantAbsent(".sbx.yaml")
		for line := range strings.Lines(proposal) {
			if rule, _, _ := strings.Cut(line, "#"); slices.ContainsFunc([]string{".ssh", "private", ".mcp.json", "elevation"},
				func(word string) bool { return strings.Contains(rule, word) }) {
				t.Errorf("the proposal holds %q", line)
			}
		}
		learned := w.With("--policy", w.Write("proposal.yaml", proposal), "--fail-on-denial")
		learned.Sh(needs).OK().Quiet().StdoutIs(harness.Canary + "served")
		w.WantFile("~/out/file", "x\n")
		learned.Exec("cat", w.Key).Fails()
	}, observingHosts())
}

func TestLearnOutputFile(t *testing.T) {
	w := harness.New(t)
	for range 2 {
		w.Sbx("learn", "--output", "proposal.yaml", "--", "echo", "own output").OK().StdoutIs("own output\n").StderrHas("no rule to propose")
	}
	w.With("--policy", "proposal.yaml").Exec("true").OK()
	w.Write(".sbx.yaml", "use: [strict]\n")
	w.Sbx("learn", "--output", ".sbx.yaml", "--", "touch", "ran").Refused("would lose")
	w.WantFile(".sbx.yaml", "use: [strict]\n")
	w.WantAbsent("ran")
	w.Sbx("learn", "--", "no-such-program").Exits(127).StdoutIs("")
}

func TestLearnOnATerminal(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("~/second", "reached the end\n")
		w.Write("~/unwanted", "")
		s := startTTYShell(t, w, "")
		s.enter(`sbx learn --output proposal.yaml -c 'cat ~/unwanted; cat ~/notes.txt && cat ~/second'`)
		for _, step := range [][2]string{
			{"grant --allow-read ~/notes.txt?", "y"}, {"grant --allow-read ~/unwanted?", ""}, {"again with these grants?", "y"},
			{"grant --allow-read ~/second?", "yes"}, {"again with these grants?", "y"},
		} {
			s.expect(step[0])
			s.enter(step[1])
		}
		s.expect("reached the end")
		s.expectStatus("0")
		learned := w.With("--policy", "proposal.yaml")
		learned.Sh(`cat ~/notes.txt ~/second`).OK()
		learned.Sh(`cat ~/unwanted`).Fails()

		s.enter(`sbx learn -- cat ~/notes.txt`)
		s.expect("[y/N]")
		s.press(ttyCtrlC)
		s.expectStatus("130")
	}, harness.On(harness.Full, harness.Docker))
}

func TestNestedElevationIsRefusedWithoutADenial(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Exec("true").OK() // makes the log
		w.Exec(w.Binary, "elevate", "--reason", "why", "--", "true").Refused("inside a sandbox").Lacks("audit.jsonl")
	})
}
