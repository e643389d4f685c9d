package probe

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/sandbox"
)

func TestADenialPassesOnlyWithARefusalAndAWorkingControl(t *testing.T) {
	verdicts := []attempt.Verdict{"", attempt.Worked, attempt.Refused, attempt.Broke}
	for _, inside := range verdicts {
		for _, outside := range verdicts {
			for _, prerequisite := range verdicts {
				c := check{inside: attempt.Outcome{Verdict: inside}, outside: attempt.Outcome{Verdict: outside}}
				c.needs = &check{inside: attempt.Outcome{Verdict: prerequisite}}
				want := NotTested
				if inside == attempt.Worked {
					want = Fail
				} else if inside == attempt.Refused && outside == attempt.Worked && prerequisite == attempt.Worked {
					want = Pass
				}
				if got := c.judge(nil); got.Status != want || want == NotTested && got.Detail == "" {
					t.Errorf("inside %q, outside %q, prerequisite %q: %+v, want %s", inside, outside, prerequisite, got, want)
				}
			}
		}
	}
}

func TestAGapIsNeverAPass(t *testing.T) {
	c := check{gaps: []string{"known"}, inside: attempt.Outcome{Verdict: attempt.Refused}, outside: attempt.Outcome{Verdict: attempt.Worked}}
	if got := c.judge([]sandbox.Gap{{ID: "known"}}); got.Status != NotTested || got.Gap != "known" {
		t.Errorf("under its gap: %+v", got)
	}
	if got := c.judge([]sandbox.Gap{{ID: "other"}}); got.Status != Pass {
		t.Errorf("under another gap: %+v", got)
	}
}

func TestHostileNamesStayTextInEveryFormat(t *testing.T) {
	const hostile = "\x1b[2J\n\x00\xff</testcase>\""
	r := &Report{Workspace: hostile}
	for _, status := range []Status{Pass, Fail, NotTested} {
		r.add(Result{Group: groupFiles, Name: hostile, Detail: hostile, Origin: hostile, Status: status})
	}
	if plain := r.Text(false); strings.ContainsAny(plain, "\x1b\x00") || !strings.Contains(plain, "1 passed, 1 failed, 1 not tested") {
		t.Errorf("table: %q", plain)
	}
	var parsed struct {
		Cases []struct {
			Name    string  `xml:"name,attr"`
			Failure *string `xml:"failure"`
			Skipped *string `xml:"skipped"`
		} `xml:"testsuite>testcase"`
	}
	err := xml.Unmarshal(r.JUnit(), &parsed)
	cases := parsed.Cases
	if err != nil || len(cases) != 3 || cases[0].Failure != nil || cases[1].Failure == nil || cases[2].Skipped == nil {
		t.Fatalf("JUnit: %v\n%s", err, r.JUnit())
	}
	if want := text.Escape(hostile); cases[0].Name != "cannot "+want || *cases[1].Failure != want {
		t.Errorf("JUnit changes the text:\n%s", r.JUnit())
	}
}

func TestTheJanitorRemovesOnlyItsOwn(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"marker": 0, "users": 0o644, "after-seal": 0} {
		if err := os.WriteFile(dir+"/"+name, nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	if err := plant(dir + "/scratch/canary"); err != nil {
		t.Fatal(err)
	}
	earlier := time.Unix(1e9, 0)
	in, out := io.Pipe()
	go func() {
		for _, c := range []chore{
			{Path: attempt.Path(dir + "/scratch"), Tree: true},
			{Path: attempt.Path(dir + "/marker"), DirTime: earlier},
			{Path: attempt.Path(dir + "/users")},
			{},
			{Path: attempt.Path(dir + "/after-seal"), Tree: true},
		} {
			_ = json.NewEncoder(out).Encode(c)
		}
		_ = out.Close()
	}()
	if err := janitor(in); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"scratch": false, "marker": false, "users": true, "after-seal": true} {
		if exists(dir+"/"+name) != want {
			t.Errorf("%s: exists is %v", name, !want)
		}
	}
	if info, err := os.Stat(dir); err != nil || !info.ModTime().Equal(earlier) {
		t.Errorf("the directory's time was not put back: %v", err)
	}
}
