package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// withCompanyProxy returns the world in which every host is played by a server of the test's.
func withCompanyProxy(t *testing.T, w *harness.World) (*harness.World, *netLog) {
	w.Need("curl")
	upstream, log := netUpstream(t)
	return w.WithEnv("http_proxy="+upstream, "https_proxy="+upstream), log
}

// fetchEach stops at the first of the hosts under example.com that fails.
func fetchEach(names string) string {
	return `for name in ` + names + `; do curl -fsS "http://$name.example.com/" || exit 1; echo; done`
}

func TestObserveGivesThePolicyThatAllowsJustThoseHosts(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w, log := withCompanyProxy(t, w)
		w.With("--observe", "--allow-domain", "named.example.com", "--report", "report.json").Sh(fetchEach("b a b named")).OK().
			StderrHas("only observing (--observe)", `sbx: network: {allowedDomains: ["a.example.com", "b.example.com"]}`).Lacks("denied")
		log.want(t, "GET b.example.com", "GET a.example.com", "GET b.example.com", "GET named.example.com")

		var report struct {
			Observed struct {
				Hosts []struct {
					Target string
					Count  int
				}
				Policy string
			}
		}
		if err := json.Unmarshal([]byte(w.Read("report.json")), &report); err != nil || len(report.Observed.Hosts) != 2 || report.Observed.Hosts[0].Count != 2 {
			t.Fatalf("the report has %+v, %v", report, err)
		}
		enforced := w.With("--policy", w.Write("~/observed.yaml", report.Observed.Policy))
		enforced.Sh(fetchEach("a b")).OK().Quiet()
		enforced.Sh(fetchEach("c")).Fails()
		w.Sbx("log").OK().StdoutHas("only observed", "observed   connect b.example.com:80 x2")
		w.With("--observe", "--quiet").Exec("true").OK().StderrHas("only observing")
	})
}

func TestObserveLiftsNoOtherRule(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w, log := withCompanyProxy(t, w)
		local, heard := netWebServer(t, "127.0.0.1:0")
		w = w.With("--observe", "--deny-domain", "bad.example.com", "--policy", w.Write("~/rules.yaml", "network: {requests: {a.example.com: read-only}}"))
		for _, line := range []string{
			fetchEach("bad"), "curl -fsS -d x http://a.example.com/", "cat ~/notes.txt",
			"curl -fsS --noproxy '' http://" + local, "curl -fsS --noproxy '' http://localhost:" + netPort(local),
		} {
			w.Sh(line).Fails().Lacks(harness.Canary, `"bad.example.com"`)
		}
		log.want(t)
		heard.want(t)
		w.Sh(fetchEach("a")).OK()
		w.Bare("curl", "-fsS", "--noproxy", "*", "http://"+local).OK()
	})
}

func TestObserveObeysTrustAndLocks(t *testing.T) {
	w, log := withCompanyProxy(t, harness.New(t))
	w.Write(".sbx.yaml", "network: {observe: true}\n")
	w.Sh(fetchEach("a")).Fails().StderrHas("ignored network.observe")
	log.want(t)
	w.Sbx("trust", "--yes").OK().StdoutHas("network.observe")
	w.Sh(fetchEach("a")).OK().StderrHas("only observing (.sbx.yaml:1)")
	w.WithStdin(fetchCall(w, "https://docs.example.com/x")).Sbx("hook", "claude").OK().Lacks("not granted")
	w.Sbx("learn", "--from-log").OK().StdoutHas("- docs.example.com")
	w.Sbx("policy", "why", "connect", "a.example.com").OK().StdoutHas("observe (.sbx.yaml:1)")
	w.Sbx("policy", "check").OK().StdoutHas("[observe]")
	w.Exec("sbx", "exec", "--deny-domain", "a.example.com", "true").Refused("cannot be enforced")

	w.Write(".sbx.yaml", "")
	for _, lock := range []string{"network.allowedDomains", "network.observe", "network"} {
		w.Write("~/.config/sbx/policy.yaml", "locked: ["+lock+"]\n")
		w.With("--observe").Exec("true").Refused("locked")
	}
}

func TestDoctorSaysThatThePolicyOnlyObserves(t *testing.T) {
	w := harness.New(t)
	w.Write(".sbx.yaml", "network: {observe: true}\n")
	w.Sbx("doctor").OK().Lacks("network.observe") // an untrusted file cannot turn it on
	w.Sbx("doctor", "--json").OK().StdoutHas(`"policy": []`)
	w.Sbx("trust", "--yes").OK()
	w.Sbx("doctor").OK().StdoutHas("network.observe is on (.sbx.yaml:1)")
	w.Sbx("doctor", "--json").OK().StdoutHas(`"id": "observe"`)

	w.Write(".sbx.yaml", "netwerk: {}\n")
	w.Sbx("doctor").OK().StdoutHas("invalid", ".sbx.yaml:1")

	atHome := w.In(w.Home)
	atHome.Sbx("doctor", "--json").OK().StdoutHas(`"policy": []`)
	w.Write("~/.config/sbx/policy.yaml", "network: {observe: true}\n")
	atHome.Sbx("doctor").OK().StdoutHas("network.observe is on", ".config/sbx/policy.yaml:1")
}

func TestLearnFindsFiveHostsInOneRun(t *testing.T) {
	w, log := withCompanyProxy(t, harness.New(t))
	build := fetchEach("a b c d e")
	w.Write(".sbx.yaml", "# Our policy\nversion: 1\n")
	w.Sbx("trust", "--yes").OK()
	w.Sbx("learn", "--observe", "--save", "-c", build).OK().StdoutIs("")
	if asked := log.all(); len(asked) != 5 || !strings.HasPrefix(w.Read(".sbx.yaml"), "# Our policy\nversion: 1\nnetwork:\n") {
		t.Errorf("the hosts heard %q, and the policy is %q", asked, w.Read(".sbx.yaml"))
	}
	w.Sh(build).OK().Quiet()
	w.Sh(fetchEach("f")).Fails()
}

func TestLearnMergesReportsAndTheLog(t *testing.T) {
	w, _ := withCompanyProxy(t, harness.New(t))
	w.With("--observe", "--report", "one.json").Sh(fetchEach("a b")).OK()
	w.With("--observe", "--report", "two.json").Sh(fetchEach("b c")).OK()
	w.With("--report", "three.json").Sh("cat ~/notes.txt ~/.ssh/id_ed25519; " + fetchEach("d")).Fails()
	for _, source := range [][]string{{"--from", "one.json", "two.json", "three.json"}, {"--from-log", "--since", "1h"}} {
		proposal := w.Sbx(append([]string{"learn"}, source...)...).OK().Stdout
		learnt := w.With("--policy", w.Write("~/proposal.yaml", proposal))
		learnt.Sh("cat ~/notes.txt; " + fetchEach("a b c d")).OK().StdoutHas(harness.Canary).Quiet()
		learnt.Exec("cat", w.Key).Fails()
		if strings.Count(proposal, "- b.example.com") != 1 {
			t.Errorf("the proposal is %s", proposal)
		}
	}

	// A report lies in the workspace, where a command can write it.
	w.Write("edited.json", `{"version": 1, "exitCode": 1, "denials": [
		{"kind": "read", "target": "x", "fix": "--allow-read ~/.ssh/id_ed25519"}, {"kind": "write", "target": "x", "fix": "--allow-write /"},
		{"kind": "read", "target": "x", "fix": "--allow-read /"},
		{"kind": "connect", "target": "x", "fix": "--allow-domain '*'"}, {"kind": "connect", "target": "x", "fix": "--allow-address 0.0.0.0/0"}]}`)
	w.Sbx("learn", "--save", "--from", "edited.json").OK().StderrHas("no rule to propose")
	w.WantAbsent(".sbx.yaml")
	w.Sbx("learn", "--from", w.Write("other.json", `{"name": "app"}`)).Refused("other.json is not a report")
	w.Sbx("learn", "--from", w.Write("newer.json", `{"version": 2}`)).Refused("upgrade sbx")
	w.Sbx("learn", "--from-log", "--", "make").Refused("run no command")
}
