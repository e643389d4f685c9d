package integration

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// nestedExec runs "sbx exec ARG..." inside the world's sandbox.
func nestedExec(w *harness.World, args ...string) harness.Result {
	return w.Exec(append([]string{"sbx", "exec"}, args...)...)
}

func TestNestedRunsUnderTheOuterPolicy(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write("~/.config/sbx/policy.yaml", "version: 1\n")
		nestedExec(w, "-c", "echo x >file; exit 3").Exits(3).Quiet()
		w.WantFile("file", "x\n")
		nestedExec(w, "--allow-read", w.Notes, "--allow-write", w.Outside, "--allow-address", "10.0.0.0/8", "-c", `cat ~/notes.txt; touch `+w.Outside+`/new`).
			Fails().Lacks(harness.Canary).StderrHas("no effect: --allow-read, --allow-write, --allow-address")
		w.WantAbsent(w.Outside + "/new")
		nestedExec(w.With("--allow-read", w.Notes), "--", "sbx", "exec", "--", "cat", w.Notes).OK().Quiet().StdoutIs(harness.Canary)
	})
}

func TestNestedIsATransparentPrefix(t *testing.T) {
	w := harness.New(t)
	nestedExec(w, "no-such-program").Exits(127)
	w.Write("data", "")
	nestedExec(w, "./data").Exits(126)
	w.WriteProgram("bare-script", `echo "ran $1"`)
	nestedExec(w, "./bare-script", "one").OK().StdoutIs("ran one\n")
	if got := nestedExec(w, "-c", "kill -USR1 $$"); got.Signal != unix.SIGUSR1 {
		t.Errorf("%v", got)
	}
	w.Exec("bash", "-c", `sbx exec -- cat <(echo one); sbx exec -c 'cat <&7' 7<data`).Fails().StdoutIs("one\n")
	w.Sh(`cd / && sbx exec -- pwd`).OK().StdoutIs("/\n")
	nestedExec(w.With("--fail-on-denial"), "true").OK().Quiet()
}

func TestNestedRefusesNarrowingItCannotEnforce(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write(".env", harness.Canary)
		w.Mkdir("sub")
		w.Write("limits.yaml", "limits: {memory: 1GiB}\n")
		open := w.With("--allow-domain", "*.example.com")
		for _, flag := range []string{
			"--deny-read=.env", "--deny-write=sub", "--deny-domain=a.example.com", "--use=read-only", "--workspace=sub",
			"--policy=limits.yaml", "--checkpoint", "--fail-on-denial",
		} {
			nestedExec(open, flag, "--", "touch", "ran").Refused("inside another sbx sandbox")
		}
		w.Exec("sbx", "learn", "--", "touch", "ran").Refused("inside another sbx sandbox")
		w.WantAbsent("ran")

		denying := open.With("--deny-read", ".env")
		nestedExec(denying, "--deny-read=.env", "--deny-read=~/notes.txt", "--deny-domain=example.org", "--workspace=.", "--", "cat", ".env").
			Fails().Lacks(harness.Canary)
		denying.Sh(`HTTP_PROXY= sbx exec --deny-read .env -- touch ran`).Refused("could not confirm")
		w.WantAbsent("ran")
	})
}

func TestNestedAcceptsThePolicyThatTheOuterRunLoaded(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write(".env", harness.Canary)
		w.Mkdir("infra")
		const shared = "use: [strict]\nfilesystem: {allowRead: [~/notes.txt], denyRead: [./.env], denyWrite: [./infra/]}\n"
		for _, network := range []string{"network: {allowedDomains: ['*.example.com'], deniedDomains: [a.example.com]}", "network: {unrestricted: true}"} {
			w.Write(".sbx.yaml", shared+network)
			w.Sbx("trust", "--yes").OK()
			const show = `echo "$HTTP_PROXY $TMPDIR $SBX_CACHE"`
			w.Sh(`test "$(sh -c "$1")" = "$(sbx exec -c "$1")" && sbx exec -- cat ~/notes.txt`, show).OK().Quiet().StdoutIs(harness.Canary)
			nestedExec(w, "--deny-write", "other", "--", "true").Refused("other")
		}
	})
}

func TestNestedNarrowsEnvironmentAndCommands(t *testing.T) {
	w := harness.New(t).WithEnv("NPM_TOKEN=passed", "PLAIN=plain").With("--env", "NPM_TOKEN")
	const show = `echo "$NPM_TOKEN,$PLAIN,$ADDED"`
	nestedExec(w, "--env", "ADDED=added", "-c", show).OK().StdoutIs("passed,plain,added\n")
	w.Write("narrow.yaml", "env: {deny: [PLAIN]}\ncommands: {block: [touch]}\n")
	nestedExec(w, "--policy", "narrow.yaml", "-c", show).OK().StdoutIs("passed,,\n")
	nestedExec(w, "--use", "strict", "-c", show).OK().StdoutIs(",,\n")

	nestedExec(w, "--policy", "narrow.yaml", "--", "touch", "ran").Refused("blocked")
	nestedExec(w, "--mode", "always-ask", "--", "touch", "ran").Refused("approval")
	w.WriteProgram("script", "#!/bin/sh\nsbx exec --mode allow-all -- touch ran\n")
	w.With("--policy", "narrow.yaml").Exec("./script").Refused("the outer policy")
	w.WantAbsent("ran")
}

// The inner run's processes are its own to end, and the outer's are not.
func TestNestedEndsItsOwnTree(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("setsid")
		// cat ends only when every holder of the pipe has.
		w.Sh(`sleep 600 >&- & { sbx exec --timeout 200ms -c '(setsid sleep 600 &); sleep 600'; echo $?; } | cat; kill $!`).
			OK().StdoutIs("124\n").StderrHas("timed out")
		w.Sh(`sbx exec -c 'setsid sleep 600 &' | cat`).OK().StderrHas("ended 1 process ")
		w.Sh(`sleep 600 & exec sbx exec --quiet -- sh -c 'kill -0 $0' $!`).OK().StderrHas("ended 1 process ")
	}, onLinuxHosts())
}
