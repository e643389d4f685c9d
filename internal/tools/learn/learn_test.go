package learn

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

func newProfile() *profile.Profile {
	return &profile.Profile{Workspace: "/home/dev/app", Dirs: profile.Dirs{Home: "/home/dev"}, Files: access.NewRules(nil, false)}
}

func asks(flag, value string) denial.Entry {
	return denial.Entry{Kind: sandbox.KindRead, Target: value, Grant: denial.Grant{Flag: flag, Value: value}}
}

func spellings(proposal Proposal) (list []string) {
	for _, rule := range proposal.Rules {
		list = append(list, rule.Flag+" "+rule.spelling(newProfile()))
	}
	return list
}

func TestProposeIsSmall(t *testing.T) {
	denials := []denial.Entry{
		asks(denial.AllowRead, "/home/dev/out/a"), asks(denial.AllowRead, "/home/dev/out"), asks(denial.AllowWrite, "/home/dev/out/"),
		asks(denial.AllowDomain, "example.com"), asks(denial.AllowDomain, "example.com"),
		asks(denial.AllowWrite, "/home/dev/app/build"),
		{Kind: sandbox.KindRead, Target: "/home/dev/.ssh/id_ed25519"},
	}
	want := []string{"--allow-read ~/data", "--allow-write ./build", "--allow-write ~/out/", "--allow-domain example.com"}
	for i := range maxSiblings + 1 {
		denials = append(denials, asks(denial.AllowRead, fmt.Sprint("/home/dev/data/", i)), asks(denial.AllowRead, fmt.Sprint("/home/dev/note", i)))
		want = append(want, fmt.Sprint("--allow-read ~/note", i))
	}
	proposal := Propose(newProfile(), denials)
	if got := spellings(proposal); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || len(proposal.LeftOut) != 1 {
		t.Errorf("rules %q, left out %v", got, proposal.LeftOut)
	}
}

func TestAnyProposalLoadsAndHoldsOnlyItsRules(t *testing.T) {
	hostile := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("a #:'\"\n\r\u2028\u0085*~$-[{/"))), rapid.Just("x\nelevation: {unsandboxed: true}\n"), rapid.Just("\xff"))
	flags := rapid.SampledFrom([]string{"", denial.AllowRead, denial.AllowWrite, denial.AllowDomain, denial.AllowPort, denial.AllowSocket})
	rapid.Check(t, func(t *rapid.T) {
		var denials []denial.Entry
		for _, name := range rapid.SliceOfN(hostile, 0, 8).Draw(t, "names") {
			denials = append(denials, asks(flags.Draw(t, "flag"), "/home/dev/"+name))
		}
		proposal := Propose(newProfile(), denials)
		content, err := proposal.YAML(newProfile(), hostile.Draw(t, "command"))
		if err != nil {
			t.Fatal(err)
		}
		document, err := profile.Parse("proposal", content)
		if err != nil {
			t.Fatalf("%v in\n%s", err, content)
		}
		rules := slices.DeleteFunc(document.Settings, func(s profile.Setting) bool { return s.Key == profile.KeyVersion })
		if len(rules) != len(proposal.Rules) {
			t.Fatalf("%d rules became\n%s", len(proposal.Rules), content)
		}
	})
}

func TestLearnRerunsWithWhatWasAccepted(t *testing.T) {
	run := func(flags profile.Flags) (*profile.Profile, []denial.Entry, error) {
		denials := []denial.Entry{asks(denial.AllowDomain, "ads.example.com")}
		for _, step := range []string{"/home/dev/first", "/home/dev/second"} {
			if !slices.Contains(flags.AllowRead, step) {
				return newProfile(), append(denials, asks(denial.AllowRead, step)), nil
			}
		}
		return newProfile(), denials, nil
	}
	var questions []string
	_, proposal, err := Learn(profile.Flags{}, run, func(question string) bool {
		questions = append(questions, question)
		return !strings.Contains(question, "ads.")
	})
	if got := spellings(proposal); err != nil || len(questions) != 5 || !slices.Equal(got, []string{"--allow-read ~/first", "--allow-read ~/second"}) {
		t.Errorf("rules %q after %q, error %v", got, questions, err)
	}
}

func TestOnlyAnUnusedProposalIsReplaced(t *testing.T) {
	p, path := newProfile(), filepath.Join(t.TempDir(), "policy.yaml")
	check := func(content []byte, replaceable bool) {
		t.Helper()
		if err := os.WriteFile(path, content, 0o644); err != nil {
			t.Fatal(err)
		}
		if err := CheckReplaceable(p, path); (err == nil) != replaceable {
			t.Errorf("%q: %v", content, err)
		}
	}
	earlier, _ := Proposal{}.YAML(p, "make")
	check([]byte("use: [strict]\n"), false)
	check(earlier, true)
	p.Sources = []profile.Source{{Path: path}}
	check(earlier, false)
}
