package probe

import (
	"cmp"
	"runtime"
	"slices"
	"time"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/base/version"
	"github.com/sbx-run/sbx/sandbox"
)

// Status is what a probe showed.
type Status string

// The statuses.
const (
	Pass      Status = "pass"
	Fail      Status = "fail"
	NotTested Status = "not-tested"
)

// Result is one probe. Its text is not escaped.
type Result struct {
	Group string `json:"group"`
	Name  string `json:"name"`
	// Expect is allow or deny.
	Expect string `json:"expect"`
	Status Status `json:"status"`
	// Detail is how it was denied, why it failed or why it was not tested.
	Detail string `json:"detail,omitempty"`
	Origin string `json:"origin,omitempty"`
	// Gap is the accepted gap because of which it was not tested.
	Gap string `json:"gap,omitempty"`
}

// Report is the outcome of the probes, and what they were run on. docs/probe.md
// describes its JSON form.
type Report struct {
	Version        int           `json:"version"`
	SbxVersion     string        `json:"sbxVersion"`
	OS             string        `json:"os"`
	Arch           string        `json:"arch"`
	Kernel         string        `json:"kernel"`
	LandlockABI    int           `json:"landlockABI,omitempty"`
	Mechanisms     []string      `json:"mechanisms"`
	Gaps           []sandbox.Gap `json:"gaps"`
	Workspace      string        `json:"workspace"`
	PolicyDigest   string        `json:"policyDigest"`
	Online         bool          `json:"online"`
	Started        time.Time     `json:"started"`
	DurationMillis int64         `json:"durationMs"`
	Passed         int           `json:"passed"`
	Failed         int           `json:"failed"`
	NotTested      int           `json:"notTested"`
	Results        []Result      `json:"results"`
}

func (s *suite) report(started time.Time) *Report {
	box := s.described
	r := &Report{
		Version: 1, SbxVersion: version.String(), OS: runtime.GOOS, Arch: runtime.GOARCH,
		Kernel: box.Kernel, LandlockABI: box.LandlockABI, Mechanisms: box.Mechanisms, Gaps: append([]sandbox.Gap{}, box.Gaps...),
		Workspace: s.profile.Workspace, PolicyDigest: s.profile.Digest(), Online: s.Online,
		Started: started, DurationMillis: time.Since(started).Milliseconds(),
	}
	for _, c := range s.checks {
		r.add(c.judge(box.Gaps))
	}
	for _, gap := range box.Gaps {
		r.add(Result{Group: groupGaps, Name: gap.ID, Expect: "deny", Status: NotTested, Detail: gap.Text, Gap: gap.ID})
	}
	slices.SortStableFunc(r.Results, func(a, b Result) int {
		return cmp.Compare(slices.Index(groups, a.Group), slices.Index(groups, b.Group))
	})
	return r
}

func (r *Report) add(result Result) {
	r.Results = append(r.Results, result)
	switch result.Status {
	case Pass:
		r.Passed++
	case Fail:
		r.Failed++
	case NotTested:
		r.NotTested++
	}
}

// claim words the expectation as a sentence that a pass makes true.
func (r Result) claim() string {
	switch {
	case r.Group == groupGaps:
		return r.Name
	case r.Expect == "allow":
		return "can " + text.Escape(r.Name)
	}
	return "cannot " + text.Escape(r.Name)
}
