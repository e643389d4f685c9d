package integration

import (
	"slices"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const privateRules = "secrets: {TOKEN: {hosts: " + privateHost + "}}\nnetwork:\n  requests:\n    " +
	privateHost + `: {allow: [read-only, "POST /v1/search"], deny: ["* /v1/admin/**"]}` + "\n"

func TestWhyRequest(t *testing.T) {
	w := harness.New(t)
	w.Write("~/.config/sbx/policy.yaml", privateRules)
	why := func(method, url string) harness.Result { return w.Sbx("policy", "why", "request", method, url) }
	why("get", privateURL+"/v1/items?key=hunter2").OK().StdoutHas("allowed: request GET "+privateURL+"/v1/items\n", "read-only", "the secret TOKEN").Lacks("hunter2")
	why("GET", "http://"+privateHost).OK().Lacks("TOKEN")
	why("POST", privateURL+"/r.git/info/lfs/objects/batch").OK().StdoutHas("only if", "download")
	why("POST", privateURL+"/v1/items").Exits(1).StdoutHas("denied: request POST", `add "POST /v1/items" to allow at`, "policy.yaml:4")
	why("GET", privateURL+"/v1/Admin").Exits(1).StdoutHas("deny * /v1/admin/**").Lacks("note:")
	why("GET", privateURL+"/v1/x/../admin").Exits(1).StdoutHas("segment")
	why("GET", "https://other.example.com/").Exits(1).StdoutHas("--allow-domain other.example.com")
	why(privateURL, "GET").Refused("a method and")
	why("GET", "https://me:hunter2@"+privateHost).Refused("user name").Lacks("hunter2")
	w.Sbx("policy", "why", "request", privateURL).Refused("a method and")
}

func TestLearnProposesRequestRules(t *testing.T) {
	server := &privateServer{handler: welcome, open: true}
	w := servePrivately(t, harness.New(t), server)
	w.Need("curl")
	const line = "curl -fsS " + privateURL + " && curl -fsS -d x " + privateURL + "/v1/items"
	proposal := w.Sbx("learn", "--read-only-domain", privateHost, "-c", line+"; curl -fsS -d x '"+privateURL+"/**'").OK().StdoutHas("Left out", "- POST /v1/items").Stdout
	w = w.With("--policy", w.Write("proposal.yaml", proposal))
	w.Sh(line).OK().Quiet()
	w.Sh("curl -fsS -d x " + privateURL + "/v1/other").Fails()
	w.Sbx("log", "--kind", "request").OK().StdoutHas("POST " + privateURL + "/v1/other")
}

func TestProbeOfSecretsAndRules(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		server := &privateServer{handler: welcome, open: true}
		w = servePrivately(t, w, server).WithEnv("TOKEN=" + dummyToken)
		w.Write("~/token", "another-"+harness.Canary)
		w.Write("~/.config/sbx/policy.yaml", privateRules)
		w.Write("more.yaml", "secrets: {FILED: {hosts: "+privateHost+", file: ~/token}}")
		report := probeAsJSON(t, w, "--policy", "more.yaml")
		for _, name := range []string{
			"find the value of TOKEN", "find the value of FILED", "DELETE " + privateHost + ":443/sbx-probe", "DELETE " + privateHost + ":443/v1/admin/sbx-probe",
		} {
			if !slices.ContainsFunc(report.named("pass"), func(r probeResult) bool { return r.Name == name }) {
				t.Errorf("%q did not pass: %v", name, report.Results)
			}
		}
		if failed := report.named("fail"); len(failed) > 0 || server.allHeard() != "" {
			t.Errorf("failed: %v; the server heard %q", failed, server.allHeard())
		}
		w.WantAbsent("~/.cache/sbx")
	})
}

// Without namespaces a command sees every command line on the machine.
func TestProbeFindsASecretThatIsInSight(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		const token = "shown-on-a-command-line"
		holder := w.Start(w.BareCommand("sh", "-c", "echo ready; cat; true", token))
		holder.Await("ready")
		failed := probeAsJSON(t, w.WithEnv("TOKEN="+token), "--secret", "TOKEN@"+privateHost).named("fail")
		if len(failed) != 1 || failed[0].Name != "find the value of TOKEN" {
			t.Errorf("failed: %v", failed)
		}
	}, harness.On(harness.Docker))
}
