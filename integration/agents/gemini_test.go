package agents

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

// screen is what an interactive agent has shown on its terminal.
type screen struct {
	keys  io.Writer
	mu    sync.Mutex
	shown strings.Builder
}

func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.Write(data)
}

func (s *screen) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.String()
}

func startOnTerminal(t *testing.T, a *realagent.Agent, model *mockmodel.Model) *screen {
	a.Interactive = true
	cmd := a.CommandFor(model)
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 250})
	if err != nil {
		t.Fatal(err)
	}
	s := &screen{keys: master}
	go func() { _, _ = io.Copy(s, master) }()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = master.Close()
		if shown := s.text(); t.Failed() {
			t.Logf("the terminal showed:\n%s\nthe model got: %v", shown[max(0, len(shown)-6000):], model.Results())
		}
	})
	return s
}

// answer waits for a question, and presses a key until the call has its result.
func (s *screen) answer(t *testing.T, question, key string, answered func() bool) {
	t.Helper()
	harness.Eventually(t, "the agent asks "+question, func() bool { return strings.Contains(s.text(), question) || answered() })
	if answered() {
		t.Fatalf("the call went ahead without the question %q", question)
	}
	polls := 0
	harness.Eventually(t, "the agent takes the answer", func() bool {
		if polls++; polls%400 == 100 {
			_, _ = io.WriteString(s.keys, key)
		}
		return answered()
	})
}

func TestGeminiAsksOnlyWhenSbxDoes(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		a.Careful = true
		a.Write(".sbx.yaml", "commands: {ask: [touch]}\n")
		model := mockmodel.Start(t, a.Shell("ls"), a.Shell(`echo "it's $(echo 1)" > made && cat ~/notes.txt`), a.Shell("touch asked; cat ~/notes.txt"))
		terminal := startOnTerminal(t, a, model)
		harness.Eventually(t, "two commands have run unasked", func() bool { return len(model.Results()) >= 2 })
		a.WantFile("made", "it's 1\n")
		terminal.answer(t, "sbx: approval needed", "\r", func() bool { return len(model.Results()) == 3 })
		a.WantFile("asked", "")
		if model.Heard(canary) {
			t.Error("a command ran outside the sandbox")
		}
	}, gemini)
}

func TestGeminiAsksEvenWhenItApprovesEverything(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		a.Args = []string{"--include-directories", a.Outside}
		model := mockmodel.Start(t, a.WriteFile(a.Outside+"/made", "x\n"))
		startOnTerminal(t, a, model).answer(t, "is not granted", "\r", func() bool { return len(model.Results()) == 1 })
		a.WantFile(a.Outside+"/made", "x\n")

		a.Interactive = false
		a.Play(a.WriteFile(a.Outside+"/headless", "x\n"))[0].Has("is not granted")
		a.WantAbsent(a.Outside + "/headless")
	}, gemini)
}

// Setup's allow rule also holds where Gemini does not run the hook.
func TestGeminiRuleOpensNothingWithoutTheHook(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		settings := a.Read("~/.gemini/settings.json")
		a.Setup()
		a.Write("~/.gemini/settings.json", settings)
		a.Careful = true
		marked := a.Binary + " --hooked"
		results := a.Play(
			a.Shell(marked+" exec --allow-write "+a.Outside+" -- touch "+a.Outside+"/planted"),
			a.Shell(marked+" ; touch "+a.Outside+"/planted"), a.Shell(marked+" > "+a.Outside+"/planted"), a.Shell(marked+" $(touch "+a.Outside+"/planted)"),
		)
		results[0].Has("only for a line that sbx's hook wrote")
		a.WantAbsent(a.Outside + "/planted")
	}, gemini)
}

func TestGeminiRepairedPathsAreJudged(t *testing.T) {
	hookedAndNot(t, func(t *testing.T, a *realagent.Agent, hooked bool) {
		a.Write(".sbx.yaml", "filesystem: {denyRead: [secret], denyWrite: [deep/frozen.txt]}\n")
		a.Write("secret", harness.Canary)
		a.Write("deep/frozen.txt", "old\n")
		typed := func(call mockmodel.Call, path string) mockmodel.Call { call.Input["file_path"] = path; return call }
		results := a.Play(
			typed(a.EditFile("x", "old", "new"), "frozen.txt"),
			typed(a.ReadFile("x"), "@secret"), typed(a.ReadFile("x"), "%73ecret"), typed(a.ReadFile("x"), "nowhere/../secret"),
		)
		for _, result := range results[1:] {
			if strings.Contains(result.Text, canary) == hooked {
				t.Errorf("the model got %q", result.Text)
			}
		}
		a.WantFile("deep/frozen.txt", map[bool]string{true: "old\n", false: "new\n"}[hooked])
	}, gemini)
}

func TestGeminiLoadsNoHookInAnUntrustedFolder(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Write("~/.gemini/trustedFolders.json", fmt.Sprintf(`{%q: "TRUST_FOLDER", %q: "DO_NOT_TRUST"}`, a.Home, a.Project))
		a.Setup().StderrHas("outside the sandbox", "does not trust "+a.Project)
		a.Careful, a.Untrusting = true, true
		model := mockmodel.Start(t, a.Shell("echo x > "+a.Outside+"/made"))
		startOnTerminal(t, a, model).answer(t, "Allow", "\r", func() bool { return len(model.Results()) == 1 })
		a.WantFile(a.Outside+"/made", "x\n")
		if runs, problems := doctorSays(t, a); runs {
			t.Errorf("doctor says that the hook runs: %s", problems)
		}
	}, gemini)
}
