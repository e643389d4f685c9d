package integration

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// tutorial is what docs/tutorial.md tells its reader to do.
type tutorial struct {
	install  []string // lines to run in the clone
	steps    []tutorialStep
	workflow []struct{ Shell, Run string }
}

// tutorialStep is something to type, and the output that the page shows for it.
type tutorialStep struct{ typed, shown string }

var (
	// tutorialBlock captures the line before a fenced block, its language and its text.
	tutorialBlock = regexp.MustCompile("(?m)^(.*)\n\n```(.*)\n((?s:.*?))^```$")
	tutorialSave  = regexp.MustCompile("Save this as `(.+)`:$")
	// tutorialCannotObserve is the note that sbx adds on a host without a supervisor.
	tutorialCannotObserve = regexp.MustCompile(` It cannot observe file denials.*|sbx: this host cannot observe file denials.*\n`)
)

// readTutorial fails on a block that it has no way to check, so that none goes untested.
func readTutorial(t *testing.T) tutorial {
	page := readPage(t, "docs/tutorial.md")
	blocks := tutorialBlock.FindAllStringSubmatch(page, -1)
	if fences := strings.Count(page, "```"); fences != 2*len(blocks) {
		t.Fatalf("the page has %d fences, but %d blocks were understood", fences, len(blocks))
	}
	var parsed tutorial
	for _, block := range blocks {
		before, language, text := block[1], block[2], block[3]
		switch file := tutorialSave.FindStringSubmatch(before); {
		case file != nil:
			parsed.steps = append(parsed.steps, tutorialStep{typed: "cat >" + file[1] + " <<'END'\n" + text + "END"})
		case language == "console" && strings.HasPrefix(text, "$ "):
			for line := range strings.Lines(text) {
				if typed, ok := strings.CutPrefix(line, "$ "); ok {
					parsed.steps = append(parsed.steps, tutorialStep{typed: strings.TrimSpace(typed)})
				} else {
					parsed.steps[len(parsed.steps)-1].shown += line
				}
			}
		case language == "sh":
			parsed.install = append(parsed.install, strings.Split(strings.TrimSpace(text), "\n")...)
		case language == "yaml":
			var job struct{ Steps []struct{ Shell, Run string } }
			if err := yaml.Unmarshal([]byte(text), &job); err != nil || len(job.Steps) == 0 {
				t.Fatalf("neither a file to save nor a workflow (error: %v):\n%s", err, text)
			}
			parsed.workflow = append(parsed.workflow, job.Steps...)
		default:
			t.Fatalf("cannot check this block:\n%s", block[0])
		}
	}
	if len(parsed.install) == 0 || len(parsed.steps) == 0 || len(parsed.workflow) == 0 {
		t.Fatalf("a part of the tutorial is missing: %+v", parsed)
	}
	return parsed
}

// matches compares output with the page, where a line "..." stands for any lines.
// It allows for the two differences between hosts that the page names.
func (s tutorialStep) matches(printed string, host harness.Host) bool {
	if !host.HasListener() {
		printed = tutorialCannotObserve.ReplaceAllString(printed, "")
	}
	pattern := ""
	for line := range strings.Lines(s.shown) {
		if line == "...\n" {
			pattern += `(?:.*\n)*`
			continue
		}
		if !host.HasNamespaces() {
			line = strings.Replace(line, "No such file or directory", "Permission denied", 1)
		}
		pattern += regexp.QuoteMeta(line)
	}
	return regexp.MustCompile(`\A` + pattern + `\z`).MatchString(printed)
}

const tutorialWebPage = "a page from the test's server\n"

// tutorialInternet stands in for the internet with a company proxy on loopback,
// which leads every tunnel to one local server. It logs the hosts asked for.
func tutorialInternet(t *testing.T, w *harness.World) (*harness.World, *netLog) {
	// httptest's certificate is valid for example.com.
	site := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, tutorialWebPage) }))
	t.Cleanup(site.Close)
	asked := new(netLog)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.add(r.Host)
		server, err := net.Dial("tcp", site.Listener.Addr().String())
		if err != nil {
			t.Error(err)
			return
		}
		defer server.Close()
		client, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, buffered)
	}))
	t.Cleanup(proxy.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})
	return w.WithEnv("all_proxy="+proxy.URL, "CURL_CA_BUNDLE="+w.Write(w.Outside+"/ca.pem", string(certificate))), asked
}

// The steps run in one shell, as the reader's do, so that cd, export and $? carry over.
func TestTutorialShowsRealOutput(t *testing.T) {
	steps := readTutorial(t).steps
	const separator = "\x1e"
	script := "exec 2>&1\nend_step() { local status=$?; printf " + separator + "; return $status; }\n"
	for _, step := range steps {
		script += step.typed + "\nend_step\n"
	}
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("bash", "git", "curl")
		w, asked := tutorialInternet(t, w)
		// The binary under test takes the place of "make install", and only the page puts it on PATH.
		binary, err := os.ReadFile(w.Binary)
		if err != nil {
			t.Fatal(err)
		}
		w.WriteProgram("~/.local/bin/sbx", string(binary))
		w = w.WithEnv("PATH=" + strings.TrimPrefix(w.Getenv("PATH"), filepath.Dir(w.Binary)+":"))

		result := w.Run(w.Command("bash", "-c", script))
		outputs := strings.Split(strings.ReplaceAll(result.Stdout, w.Home, "/home/dev"), separator)
		if len(outputs) != len(steps)+1 {
			t.Fatalf("%d of %d steps ran\n%s", len(outputs)-1, len(steps), result)
		}
		for i, step := range steps {
			if !step.matches(outputs[i], w.Host) {
				t.Errorf("$ %s\nprinted:\n%sthe tutorial shows:\n%s", step.typed, outputs[i], step.shown)
			}
		}
		result.OK()
		// Once by the flag and once by the trusted file; no denied request got out.
		if want := []string{"example.com:443", "example.com:443"}; !slices.Equal(asked.all(), want) {
			t.Errorf("the proxy was asked for %q, want %q", asked.all(), want)
		}
	})
}

func TestTutorialWorkflowRuns(t *testing.T) {
	workflow := readTutorial(t).workflow
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("bash", "curl")
		w, _ = tutorialInternet(t, w)
		runner := newStepRunner(w, w.Home)
		for _, step := range workflow {
			if step.Run != "" {
				runner.shell("sbx step {0}", step.Run).Fails() // the control: it needs its grant
				runner.shell(step.Shell, step.Run).OK()
			}
		}
		runner.WantFile("page.html", tutorialWebPage)
	})
}

// Building on every host would take minutes, and .ci/install-check already runs the README's commands.
func TestTutorialInstallsAsTheReadmeDoes(t *testing.T) {
	_, block, _ := strings.Cut(readPage(t, "README.md"), "```sh\n")
	block, _, _ = strings.Cut(block, "```")
	var checked []string
	for line := range strings.Lines(block) {
		command, _, _ := strings.Cut(line, "#")
		checked = append(checked, strings.TrimSpace(command))
	}
	for _, line := range readTutorial(t).install {
		if !slices.Contains(checked, line) {
			t.Errorf("the tutorial runs %q, which is not among the README's commands %q", line, checked)
		}
	}
}
