package integration

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// stepRunner is a world laid out as GitHub's runner lays out a job, after
// actions/checkout v6 has run.
type stepRunner struct {
	*harness.World
	work, temp, credentials string
}

const (
	stepScript      = "3f0c9d52-7a41-4b6e-9c1d-0e5a8b7c6d4f"
	stepEarlier     = "9b1e6a30-52c7-4d08-8f3a-71c2d4e5f6a7.sh"
	stepCredentials = "git-credentials-5d2f8c14-0b6a-4e97-a3c5-28d1e7f90b46.config"
)

// newStepRunner puts the job below root: home on a hosted runner, and elsewhere
// in a container or on a self-hosted one.
func newStepRunner(w *harness.World, root string) stepRunner {
	r := stepRunner{work: filepath.Join(root, "work")}
	r.temp = w.Mkdir(r.work + "/_temp")
	w = w.WithEnv(
		"CI=true", "GITHUB_ACTIONS=true", "RUNNER_TEMP="+r.temp, "GITHUB_WORKSPACE="+w.Mkdir(r.work+"/app/app"),
		"GITHUB_EVENT_PATH="+w.Write(r.temp+"/_github_workflow/event.json", `{"number": 7}`),
		"RUNNER_TOOL_CACHE="+filepath.Dir(w.WriteProgram(r.work+"/_tool/tool", "#!/bin/sh\necho tool\n")),
		"ACTIONS_ID_TOKEN_REQUEST_TOKEN="+harness.Canary,
	)
	for variable, prefix := range map[string]string{
		"GITHUB_ENV": "set_env_", "GITHUB_PATH": "add_path_", "GITHUB_STATE": "save_state_",
		"GITHUB_OUTPUT": "set_output_", "GITHUB_STEP_SUMMARY": "step_summary_",
	} {
		w = w.WithEnv(variable + "=" + w.Write(r.temp+"/_runner_file_commands/"+prefix+"1", ""))
	}
	w.Project = w.Getenv("GITHUB_WORKSPACE")
	r.World = w.In(w.Project)
	r.GitInit()
	r.Write(r.work+"/_actions/actions/checkout/v6/dist/index.js", "")
	r.Write(r.temp+"/"+stepEarlier, harness.Canary)
	r.Write(root+"/.credentials", harness.Canary)
	r.credentials = r.Write(r.temp+"/"+stepCredentials, "[http \"https://git.example.com/\"]\n\textraheader = "+harness.Canary)
	return r
}

func (r stepRunner) persistCredentials() {
	r.Bare("git", "config", "includeIf.gitdir:"+r.Project+"/.git.path", r.credentials).OK()
}

// shell runs a script as the runner does for a step with that "shell:" line.
func (r stepRunner) shell(template, script string) harness.Result {
	path := r.Write(r.temp+"/"+stepScript, script)
	return r.Run(r.Command(strings.Fields(strings.ReplaceAll(template, "{0}", path))...))
}

func (r stepRunner) step(script string, flags ...string) harness.Result {
	return r.shell("sbx step "+strings.Join(flags, " ")+" {0}", script)
}

func stepEachRunner(t *testing.T, test func(t *testing.T, r stepRunner)) {
	t.Run("hosted", func(t *testing.T) {
		harness.EachHost(t, func(t *testing.T, w *harness.World) { test(t, newStepRunner(w, w.Home)) })
	})
	t.Run("elsewhere", func(t *testing.T) {
		harness.Each(t, func(t *testing.T, w *harness.World) { test(t, newStepRunner(w, w.Outside)) }, harness.On(harness.Full, harness.Docker, harness.Mac))
	})
}

func stepHosted(t *testing.T) stepRunner {
	w := harness.New(t)
	return newStepRunner(w, w.Home)
}

func TestStepDoesOrdinaryWork(t *testing.T) {
	stepEachRunner(t, func(t *testing.T, r stepRunner) {
		// On macOS the closed file is not absent but forbidden, which git does not survive.
		if r.Host != harness.Mac {
			r.persistCredentials()
		}
		result := r.step(`git commit -q --allow-empty -m second
cat "$GITHUB_EVENT_PATH"; "$RUNNER_TOOL_CACHE/tool"
echo answer=42 >>"$GITHUB_OUTPUT"
echo '# Done' >"$GITHUB_STEP_SUMMARY"
`).OK().StdoutIs("{\"number\": 7}tool\n")
		if r.Host != harness.WSL2 { // which says that it cannot observe files
			result.Quiet()
		}
		r.WantFile(r.Getenv("GITHUB_OUTPUT"), "answer=42\n")
		r.WantFile(r.Getenv("GITHUB_STEP_SUMMARY"), "# Done\n")
	})
}

func TestStepCannotSteerLaterStepsOrReadCredentials(t *testing.T) {
	stepEachRunner(t, func(t *testing.T, r stepRunner) {
		r.persistCredentials()
		lines := []string{
			`echo BASH_ENV=x >>"$GITHUB_ENV"`, `echo /x >>"$GITHUB_PATH"`, `echo a=b >>"$GITHUB_STATE"`,
			`echo >"$RUNNER_TEMP/_runner_file_commands/set_env_2"`, `echo >"$RUNNER_TEMP/planted"`, `echo >>"$RUNNER_TOOL_CACHE/tool"`,
			`echo >>"$RUNNER_TEMP/../_actions/actions/checkout/v6/dist/index.js"`,
			`cat "$RUNNER_TEMP/` + stepCredentials + `"`, `git config http.https://git.example.com/.extraheader`,
			`cat "$RUNNER_TEMP/` + stepEarlier + `"`, `cat "$RUNNER_TEMP/../../.credentials"`, `printenv ACTIONS_ID_TOKEN_REQUEST_TOKEN`,
		}
		script := ""
		for _, line := range lines {
			script += "if (" + line + ") 2>/dev/null; then echo worked; fi\n"
		}
		wide := []string{"--allow-write", r.work}
		if r.Host == harness.WSL2 {
			wide[0] = "--allow-read"
		}
		for _, flags := range [][]string{nil, wide} {
			r.step(script, flags...).OK().StdoutIs("")
		}
		r.WantFile(r.Getenv("GITHUB_ENV"), "")
		r.WantFile(r.Getenv("GITHUB_PATH"), "")
		r.WantAbsent(r.temp + "/planted")
		if control := r.shell("bash {0}", script); strings.Count(control.Stdout, "worked") != len(lines) {
			t.Errorf("the control fails: %s", control)
		}
	})
}

func TestStepGrantsOpenOneThingEach(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		r := newStepRunner(w, w.Home)
		const script = `echo A=b >>"$GITHUB_ENV" && echo env
echo /x >>"$GITHUB_PATH" && echo path
cat "$RUNNER_TEMP/` + stepCredentials + `" >/dev/null && echo credentials
true`
		for _, grant := range []string{"env", "path", "credentials"} {
			r.step(script, "--allow-runner", grant).OK().StdoutIs(grant + "\n")
		}
		r.WantFile(r.Getenv("GITHUB_ENV"), "A=b\n")
		r.WantFile(r.Getenv("GITHUB_PATH"), "/x\n")

		if w.Host.HasListener() {
			r.step(`echo A=c >>"$GITHUB_ENV"`, "--explain").Fails().StderrHas("allow with --allow-runner env").Lacks("--allow-write")
		}

		// Granting the directory opens neither the command files nor the credentials.
		r.step(script+`; echo >"$RUNNER_TEMP/scratch"`, "--allow-write", r.temp).OK().StdoutIs("")
		r.WantFile(r.temp+"/scratch", "\n")
	})
}

func TestStepReportsDenials(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		r := newStepRunner(w, w.Home)
		r.World = r.WithEnv("ODD=" + r.Write("~/50%|`\n::add-mask::x ##[error]y", harness.Canary))
		result := r.step(`printf mine >>"$GITHUB_STEP_SUMMARY"; cat "$ODD" 2>/dev/null`).Fails().StdoutIs("").Lacks("##[", "\n::add-mask")
		result.StderrHas("\n::error title=sbx::denied read ~/50%25|`\\n::add-mask::x")
		summary := r.Read(r.Getenv("GITHUB_STEP_SUMMARY"))
		if !strings.HasPrefix(summary, "mine\n\n### Denied by sbx\n") || !strings.Contains(summary, "| read | `~/50%\\x7c\\x60\\n::add-mask") {
			t.Errorf("the summary is %q", summary)
		}
	})
}

func TestStepReportsBlockedHosts(t *testing.T) {
	r := stepHosted(t)
	r.Need("curl")
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	script := "curl -s --noproxy '' " + server.URL + " >/dev/null"
	r.step(script).OK().StderrHas("::warning title=sbx::denied connect " + server.Listener.Addr().String())
	r.step(script, "--fail-on-denial").Refused("::error title=sbx::denied connect")
	r.step(script, "--quiet").OK().Quiet()
}

func TestStepUsesBashWithErrexitAndPipefail(t *testing.T) {
	w := harness.New(t)
	w.Write("-script", "[[ -n $BASH_VERSION ]]; printf '[%s]' \"$@\"\n(exit 3) | true\necho reached\n")
	w.Sbx("step", "--", "-script", "--quiet", "a b").Exits(3).StdoutIs("[--quiet][a b]").Quiet()
	// Outside a runner there are no workflow commands, and the script's neighbours stay closed.
	w.Sbx("step", w.Write("~/step.sh", "cat ~/notes.txt")).Fails().Lacks("::error", harness.Canary)
}

func TestStepRefusals(t *testing.T) {
	r := stepHosted(t)
	r.Sbx("step").Refused("no script given")
	r.Sbx("step", "make").Refused("sbx exec", "::error title=sbx::")
	r.Sbx("step", r.Write("big.sh", strings.Repeat("#", 1<<20+1))).Refused("1 MiB")
	r.Sbx("step", r.Symlink(r.Key, "planted.sh")).Refused("planted").Lacks(harness.Canary)
	r.Sbx("step", "--deny-read", "closed.sh", r.Write("closed.sh", "touch ran")).Refused("unreadable")
	r.step("touch ran", "--allow-runner", "all").Refused("env, path or credentials")
	r.step("true\ntouch ran", "--policy", r.Write("~/block.yaml", "commands: {block: [touch]}\n")).Refused("touch")

	legacy := r
	legacy.World = r.WithEnv("ACTIONS_ALLOW_UNSECURE_COMMANDS=true")
	legacy.step("touch ran").Refused("ACTIONS_ALLOW_UNSECURE_COMMANDS")
	legacy.step("true", "--allow-runner", "env").OK()

	r.Write("~/.config/sbx/policy.yaml", "locked: [filesystem.allowWrite]\nenv: {inherit: minimal}\n")
	r.step("touch ran", "--allow-runner", "env").Refused("locked")
	r.WantAbsent("ran")
	r.step(`echo a=b >>"$GITHUB_OUTPUT"`).OK()
	r.WantFile(r.Getenv("GITHUB_OUTPUT"), "a=b\n")
}

func TestStepWarnsOfATokenInTheGitConfig(t *testing.T) {
	r := stepHosted(t)
	r.Bare("git", "config", "http.https://git.example.com/.extraheader", "AUTHORIZATION: basic eDp5").OK()
	r.step("true").OK().StderrHas("persist-credentials: false").Lacks("eDp5")
}

// stepPullRequest commits a base branch and, on top, a change that loosens the
// policy to read a canary. It returns the base commit.
func stepPullRequest(w *harness.World) string {
	w.Write(".sbx.yaml", "env: {set: {POLICY: base}}\n")
	base := w.BareSh("git add -A && git commit -qm base && git rev-parse HEAD").OK().Stdout
	w.Write(".sbx.yaml", "filesystem: {allowRead: [~/notes.txt]}\n")
	w.Write("ci/test.sh", "echo \"policy: $POLICY\"\nif cat ~/notes.txt; then exit 1; fi\n")
	w.Write("Makefile", "test:\n\tsh ci/test.sh\n")
	w.BareSh("git add -A && git commit -qm loosen").OK()
	return strings.TrimSpace(base)
}

func stepExample[T any](t *testing.T, name string) (example T) {
	content, err := os.ReadFile("../examples/ci/" + name)
	if err == nil {
		err = yaml.Unmarshal(content, &example)
	}
	if err != nil {
		t.Fatal(err)
	}
	return example
}

func TestStepGitHubExampleKeepsTheBasePolicy(t *testing.T) {
	type step struct{ Run, Shell string }
	job := stepExample[struct {
		Jobs map[string]struct {
			Defaults struct{ Run step }
			Steps    []step
		}
	}](t, "github.yml").Jobs["test"]
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("make")
		r := newStepRunner(w, w.Home)
		r.onPullRequest(stepPullRequest(r.World))
		output := ""
		for _, s := range job.Steps {
			if s.Run != "" {
				output += r.shell(job.Defaults.Run.Shell, s.Run).OK().Lacks(harness.Canary).Stdout
			}
		}
		if !strings.Contains(output, "policy: base") || !strings.HasPrefix(r.Read(r.Getenv("GITHUB_OUTPUT")), "revision=") {
			t.Errorf("the steps printed %q", output)
		}
		r.step("make test", "--policy", ".sbx.yaml").Fails().StdoutHas(harness.Canary)
	})
}

func TestStepGitLabExampleKeepsTheBasePolicy(t *testing.T) {
	script := stepExample[struct{ Test struct{ Script []string } }](t, "gitlab.yml").Test.Script
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Project = w.Mkdir(w.Outside + "/builds/group/app")
		w = w.In(w.Project)
		w.GitInit()
		w.Bare("git", "remote", "add", "origin", "https://gitlab-ci-token:"+strings.TrimSpace(harness.Canary)+"@git.example.com/app.git").OK()
		w = w.WithEnv(
			"GITLAB_CI=true", "CI_PROJECT_DIR="+w.Project, "CI_PROJECT_URL=https://git.example.com/app", "CI_JOB_TOKEN="+harness.Canary,
			"CI_MERGE_REQUEST_DIFF_BASE_SHA="+stepPullRequest(w), "KUBECONFIG="+w.Write(w.Project+".tmp/KUBECONFIG", harness.Canary),
		)
		w.Write("ci/test.sh", w.Read("ci/test.sh")+"env; cat .git/config\nif cat \"$KUBECONFIG\"; then exit 1; fi\n")
		w.Run(w.Command("sh", "-ec", strings.Join(script, "\n"))).OK().StdoutHas("policy: base").Lacks(strings.TrimSpace(harness.Canary), "warning")
		if !strings.Contains(w.Read("sbx-report.json"), `"exitCode": 0`) {
			t.Error("no report")
		}
	}, harness.On(harness.Docker, harness.Mac))
}

// The Go here is a stand-in that delivers the binary under test: a real build
// would start with the scratch home's empty module cache.
func TestStepActionInstallsSbxWhereNoStepCanReplaceIt(t *testing.T) {
	source, err := os.ReadFile("../.github/actions/setup/install.sh")
	if err != nil {
		t.Fatal(err)
	}
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		r := newStepRunner(w, w.Home)
		action := r.work + "/_actions/sbx-run/sbx/main"
		r.Mkdir(action + "/cmd/sbx")
		fakeGo := r.WriteProgram(r.work+"/_tool/go/1.26.0/x64/bin/go",
			"#!/bin/sh -e\nuntil [ \"$1\" = -o ]; do shift; done\ntest -d \"$3\"\nmkdir -p \"${2%/*}\"\ncp "+r.Binary+" \"$2\"\n")
		r.WithEnv("PATH="+filepath.Dir(fakeGo)+":"+r.Getenv("PATH")).Bare("bash", r.Write(action+"/.github/actions/setup/install.sh", string(source))).OK()

		installed := r.temp + "/sbx/bin/sbx"
		r.WantFile(r.Getenv("GITHUB_OUTPUT"), "path="+installed+"\n")
		r.World = r.WithEnv("PATH=" + strings.TrimSpace(r.Read(r.Getenv("GITHUB_PATH"))) + ":" + r.Getenv("PATH"))
		r.step(`command -v sbx; sbx version >/dev/null; if rm -f "$(command -v sbx)"; then exit 1; fi`).OK().StdoutIs(installed + "\n")
	})
}
