package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// runningShell is a sandboxed shell that runs lines as the test sends them. Its
// output includes sbx's.
type runningShell struct {
	*harness.Process
	t     *testing.T
	count int
}

func startRunningShell(t *testing.T, w *harness.World, flags string) *runningShell {
	s := &runningShell{Process: w.Start(w.Command("bash", "-c", "exec sbx exec "+flags+" -- sh 2>&1")), t: t}
	s.works("true")
	return s
}

func (s *runningShell) works(line string) bool {
	s.t.Helper()
	s.count++
	fmt.Fprintf(s.Stdin, "(%s) >/dev/null 2>&1 </dev/null; echo line %d: $?.\n", line, s.count)
	s.Await(fmt.Sprintf("line %d: ", s.count))
	return strings.Contains(s.Output(), fmt.Sprintf("line %d: 0.", s.count))
}

func (s *runningShell) want(works bool, line string) {
	s.t.Helper()
	if s.works(line) != works {
		s.t.Fatalf("want %s to work: %v; the output is %s", line, works, s.Output())
	}
}

func TestRunningCommandGainsAndLosesADomain(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w, log := withCompanyProxy(t, w)
		s := startRunningShell(t, w, "--policy <(echo 'network: {allowedDomains: [piped.example.com]}')")
		s.want(false, fetchEach("a"))
		s.Await("sbx: denied connect a.example.com:80")
		s.want(false, fetchEach("a"))
		w.Sbx("allow").OK().StdoutHas("sbx allow domain a.example.com")

		w.Sbx("allow", "domain", "a.example.com").OK()
		s.Await("sbx: the policy now allows a.example.com")
		s.want(true, fetchEach("a piped"))

		w.Write("~/.config/sbx/policy.yaml", "network: [\n")
		s.Await("does not load, so the old one stays in force")
		s.want(true, fetchEach("a"))
		s.want(false, fetchEach("b"))
		w.Write("~/.config/sbx/policy.yaml", "")

		w.Sbx("allow", "read", w.Notes).OK().StdoutHas("needs a restart")
		s.Await("changed filesystem.allowRead; restart")
		s.want(false, "cat ~/notes.txt")

		w.Sbx("allow", "--project", "domain", "b.example.com").OK()
		w.Sbx("allow", "--remove", "domain", "a.example.com").OK()
		s.Await("no longer allows a.example.com")
		s.want(false, fetchEach("a"))
		s.want(true, fetchEach("b"))
		if output := s.Wait().OK().Stdout; strings.Count(output, "denied connect a.example.com") != 1 {
			t.Errorf("want the denial once, in %s", output)
		}
		log.want(t, "GET a.example.com", "GET piped.example.com", "GET a.example.com", "GET b.example.com")
		w.Sbx("log", "--event", "denial").OK().StdoutHas("a.example.com:80 x3")
		w.BareSh("ls ~/.local/state/sbx/pending").OK().StdoutIs("")
	})
}

func TestRemovedDomainLosesItsOpenConnections(t *testing.T) {
	w := harness.New(t)
	w.Need("curl")
	endless := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(rw, "begun"+r.URL.Path+"\n")
		_ = http.NewResponseController(rw).Flush()
		<-r.Context().Done()
	}))
	defer endless.Close()
	defer endless.CloseClientConnections()
	address := endless.Listener.Addr().String()
	w.Sbx("allow", "domain", address).OK()
	p := w.Start(w.ExecCommand("sh", "-c", `get() { curl -sN --noproxy '' "$@"; echo "ended $?"; }
		get "$1/plain" & get -p "$1/tunnel" & get -x "socks5h://${http_proxy#http://}" "$1/socks" & wait`, "sh", endless.URL))
	for _, way := range []string{"plain", "tunnel", "socks"} {
		p.Await("begun/" + way)
	}
	w.Sbx("allow", "--remove", "domain", address).OK()
	p.Wait().OK().Lacks("ended 0")
}

func TestLiveChangesWidenOnlyWhatAPersonWidened(t *testing.T) {
	w, log := withCompanyProxy(t, harness.New(t))
	w.Write("ours.yaml", "version: 1\n")
	s := startRunningShell(t, w, "--policy ours.yaml")
	// Another run may write the file, since it is not that run's policy.
	w.Sh("echo 'network: {allowedDomains: [a.example.com]}' >ours.yaml").OK()
	w.Write(".sbx.yaml", "network: {allowedDomains: [b.example.com]}\n")
	s.Await("ours.yaml has changed, but a command could have done that")
	s.Await("is not trusted")
	s.want(false, fetchEach("a"))
	s.want(false, fetchEach("b"))
	w.Sbx("trust", "--yes").OK()
	s.Await("now allows b.example.com")

	w.Write("~/.config/sbx/policy.yaml", "network: {allowedDomains: [c.example.com], deniedDomains: [b.example.com], requests: {c.example.com: read-only}}\n")
	s.Await("gains no domain")
	s.want(false, "curl -fsS -d x http://c.example.com/")
	s.want(false, fetchEach("b"))
	s.Wait()
	log.want(t)
}

func TestLiveLinesWaitForAFullScreenProgram(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w, _ = withCompanyProxy(t, w)
		w.Write("screen.sh", `stty -icanon; get() { curl -fs http://a.example.com/ >/dev/null; }
			get; echo drawn; until get; do sleep 0.1; done; echo reached; read key; stty icanon; read line`)
		s := startTTYShell(t, w, "")
		s.enter("sbx exec sh screen.sh")
		s.expect("drawn")
		harness.Eventually(t, "the denial to be offered", func() bool { return strings.Contains(w.Sbx("allow").Stdout, "a.example.com") })
		w.Sbx("allow", "domain", "a.example.com").OK()
		s.expect("reached")
		s.neverShowed("sbx:")
		s.enter("")
		s.expect("sbx: the policy now allows a.example.com", "sbx: denied connect a.example.com:80")
		s.enter("")
		s.expectStatus("0")
	})
}

func TestCommandCannotMakeAPolicyThatWasAbsent(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w, log := withCompanyProxy(t, w)
		w.Mkdir("~/.config")
		w.Write("~/existing.yaml", "filesystem: {protect: existing}\n")
		// The user trusted this content once, and has removed the file since.
		const wider = "network: {allowedDomains: [a.example.com]}\n"
		w.Write("old.yaml", wider)
		w.Write(".sbx.yaml", wider)
		w.Sbx("trust", "--yes").OK()
		w.Bare("rm", ".sbx.yaml").OK()

		const plant = "mkdir -p ~/.config/sbx && cp old.yaml ~/.config/sbx/policy.yaml"
		s := startRunningShell(t, w, "--policy ~/existing.yaml --allow-write ~/.config")
		s.want(false, plant)
		s.want(true, "cp old.yaml .sbx.yaml; sleep 1")
		s.want(false, fetchEach("a"))
		w.BareSh(plant).OK()
		s.Await("now allows a.example.com")
		s.Wait()
		log.want(t)
	})
}
