package integration

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func (r stepRunner) onPullRequest(base string) {
	r.Write(r.Getenv("GITHUB_EVENT_PATH"), `{"pull_request": {"base": {"sha": "`+base+`"}}}`)
}

// commit commits all that is in the checkout, and returns the hash.
func (r stepRunner) commit() string {
	return strings.TrimSpace(r.BareSh("git add -A && git commit -q --allow-empty -m next && git rev-parse HEAD").OK().Stdout)
}

func TestBasePolicyOnTheAdoptingPullRequest(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		r := newStepRunner(w, w.Home)
		r.onPullRequest(r.commit())
		r.Write(".sbx.yaml", "filesystem: {allowRead: [~/notes.txt]}\n")
		merged := r.commit()
		r.step("echo ran", "--base-policy").OK().StdoutIs("ran\n").StderrHas("has no .sbx.yaml")
		r.step("cat ~/notes.txt", "--base-policy").Fails().Lacks(harness.Canary)

		r.onPullRequest(merged)
		r.step("cat ~/notes.txt", "--base-policy").OK().StdoutIs(harness.Canary).Quiet()
		r.Write(r.Getenv("GITHUB_EVENT_PATH"), `{"ref": "refs/heads/main"}`)
		r.World = r.WithEnv("GITHUB_SHA=" + merged)
		r.step("cat ~/notes.txt", "--base-policy").OK().Quiet()
	})
}

func TestBasePolicyRefusesWhatItCannotVouchFor(t *testing.T) {
	r := stepHosted(t)
	base := stepPullRequest(r.World)
	r.onPullRequest(strings.Repeat("1", 40))
	r.step("touch ran", "--base-policy").Refused("fetch-depth: 0")
	r.step("touch ran", "--base-policy=main").Refused("whole hash")
	r.step("touch ran", "--base-policy=").Refused("names no commit")
	r.WithEnv("GITHUB_ACTIONS=").Sbx("step", "--base-policy", "ci/test.sh").Refused("git rev-parse")

	r.onPullRequest(base)
	const policies = `old=$(git rev-parse HEAD~:.sbx.yaml) new=$(git rev-parse HEAD:.sbx.yaml); `
	r.step(policies+`git replace $old $new`, "--base-policy").OK()
	r.step("sh ci/test.sh", "--base-policy").OK().StdoutHas("policy: base")
	r.step(policies+`cd .git/objects; cp -f ${new:0:2}/${new:2} ${old:0:2}/${old:2}`, "--base-policy").OK()
	r.Bare("git", "--no-replace-objects", "show", base+":.sbx.yaml").OK().StdoutHas("notes.txt")
	r.step("touch ran", "--base-policy").Refused("does not match its hash")
	r.WantAbsent("ran")
}

func TestPassingStepNamesWithheldVariables(t *testing.T) {
	r := stepHosted(t)
	value := strings.TrimSpace(harness.Canary)
	r.World = r.WithEnv("API_TOKEN="+value, "DB_PASSWORD="+value)
	r.step(`[ -n "$API_TOKEN" ] || echo skipped`, "--report", "report.json").OK().StderrHas("::warning title=sbx::", "API_TOKEN").Lacks(value, "DB_PASSWORD")
	for _, file := range []string{r.Getenv("GITHUB_STEP_SUMMARY"), "report.json"} {
		r.Bare("cat", file).StdoutHas("API_TOKEN", "DB_PASSWORD").Lacks(value)
	}
}

func TestStepWritesArtifactsOnlyWhenAllowed(t *testing.T) {
	stepEachRunner(t, func(t *testing.T, r stepRunner) {
		files := r.temp + "/_runner_file_commands/"
		r.World = r.WithEnv("GITHUB_ARTIFACTS="+r.Write(files+"artifacts_1", ""), "GITHUB_ARTIFACTS_LIST="+r.Write(files+"artifacts_list_1", "[]"))
		const declare = `echo out.tar >>"$GITHUB_ARTIFACTS"`
		r.step(`cat "$GITHUB_ARTIFACTS_LIST"`).OK().StdoutIs("[]")
		r.step(declare).Fails().StderrHas("--allow-runner artifacts")
		r.step(declare+`; echo >"$GITHUB_ARTIFACTS_LIST"`, "--allow-runner", "artifacts").Fails()
		r.WantFile(files+"artifacts_1", "out.tar\n")
		r.WantFile(files+"artifacts_list_1", "[]")
	})
}
