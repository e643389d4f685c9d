package gitrepo

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile/access"
)

const sampleConfig = `# the user's comment
[pager]
	log = less
[core]
	bare = false
[remote "origin"]
	url = ../remote.git
[branch "old"]
	remote = origin
	merge = refs/heads/old
[branch "kept"]
	description = mine
	remote = https://example.com/fork.git
`

func tracks(branch, remote, merge string) string {
	return "[branch \"" + branch + "\"]\n\tremote = " + remote + "\n\tmerge = " + merge + "\n"
}

func applyToSample(untrusted string) (string, error) {
	return applyChanges(sampleConfig, untrusted, (&Rewriter{repo: &Repo{}}).judge("/app/.git/config"))
}

func TestHarmlessChangesAreAccepted(t *testing.T) {
	withoutOld := strings.Replace(sampleConfig, tracks("old", "origin", "refs/heads/old"), "", 1)
	for name, c := range map[string]struct{ untrusted, want string }{
		"none":          {untrusted: sampleConfig},
		"new branch":    {untrusted: sampleConfig + tracks("feature/é", "origin", "refs/heads/x")},
		"local":         {untrusted: sampleConfig + tracks("x", ".", `"refs/heads/#1"`)},
		"fork":          {untrusted: sampleConfig + tracks("x", "https://example.com/fork.git", "refs/heads/x")},
		"new remote":    {untrusted: sampleConfig + "[remote \"new\"]\n\turl = git@example.com:x.git\n" + tracks("x", "new", "refs/heads/x")},
		"deleted":       {untrusted: withoutOld},
		"other target":  {untrusted: strings.Replace(sampleConfig, "heads/old", "heads/new", 1)},
		"same section":  {sampleConfig + "[core]\nautocrlf\n", strings.Replace(sampleConfig, "false\n", "false\n\tautocrlf\n", 1)},
		"text is text":  {untrusted: sampleConfig + "[user]\n\tname = \"a\\n[core]\\npager = \\\"x\\\" # \"\n" + tracks(`x\"] [core`, "origin", "refs/heads/x")},
		"only its text": {"# planted\n" + sampleConfig + "[alias]\n[branch \"x\"]remote=\"ori\\\ngin\" ; planted", sampleConfig + "[branch \"x\"]\n\tremote = origin\n"},
	} {
		if c.want == "" {
			c.want = c.untrusted
		}
		if got, err := applyToSample(c.untrusted); err != nil || got != c.want {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestOtherChangesAreRefused(t *testing.T) {
	for _, untrusted := range []string{
		"",
		sampleConfig + "[core]\nfsmonitor = ./x\n",
		sampleConfig + "[core]\nhooksPath = /dev/null\n",
		sampleConfig + "[core]\nworktree = /app\n",
		sampleConfig + "[core]\nsparseCheckout\n",
		sampleConfig + "[include]\npath = ../x\n",
		sampleConfig + "[user]\nname = \x1b[2J\n",
		sampleConfig + "[branch \"x\"]\nmergeOptions = -s x\n",
		sampleConfig + "[branch \"x\"] remote = origin\n[broken",
		sampleConfig + "[remote \"new\"]\nurl = ./x\n" + tracks("x", "new", "refs/heads/x"),
		sampleConfig + "[remote \"new\"]\nurl = ext::sh\n",
		sampleConfig + "[remote \"new\"]\nurl = ssh://`id`.example.com/x\n",
		sampleConfig + "[remote \"origin\"]\npushurl = file:///x\n",
		sampleConfig + tracks("x", "./planted", "refs/heads/x"),
		sampleConfig + tracks("x", "unknown", "refs/heads/x"),
		strings.Replace(sampleConfig, "../remote.git", "./x", 1),
		strings.Replace(sampleConfig, "less", "more", 1),
	} {
		if got, err := applyToSample(untrusted); err == nil {
			t.Errorf("accepted %q as %q", strings.TrimPrefix(untrusted, sampleConfig), got)
		}
	}
}

func FuzzApplyChanges(f *testing.F) {
	f.Add(sampleConfig + tracks("x", "origin", "refs/heads/x"))
	harmful := func(text string) []entry {
		entries, _ := parseConfig(text)
		return slices.DeleteFunc(entries, isHarmless)
	}
	f.Fuzz(func(t *testing.T, untrusted string) {
		if got, err := applyToSample(untrusted); err == nil && !sameValues(harmful(got), harmful(sampleConfig)) {
			t.Errorf("stored %q", got)
		}
	})
}

func TestRewrite(t *testing.T) {
	s := newSite(t)
	s.sh(`cd app; git remote add origin ../remote; chmod 640 .git/config; cp .git/config ../new
		git config -f ../new branch.main.remote origin; echo canary >../victim; ln -s ~/victim .git/` + stagingName)
	config := s.home + "/app/.git/config"
	untrusted := []byte(s.sh("cat new"))
	v := s.inspect("app")

	for _, denied := range []string{config, s.home + "/app"} {
		w := v.Rewriter(v.files.With(access.Rule{Path: denied, Effect: access.DenyWrite, Class: access.Named}))
		if len(w.Paths()) > 0 || w.Rewrite(config, untrusted) == nil {
			t.Errorf("a written deny of %s did not hold", denied)
		}
	}
	w := v.Rewriter(v.files)
	if got := w.Paths(); !slices.Equal(got, []string{config}) {
		t.Errorf("Paths() = %q", got)
	}
	if w.Rewrite(s.home+"/.gitconfig", untrusted) == nil {
		t.Error("rewrote the user's config")
	}
	if err := w.Rewrite(config, untrusted); err != nil {
		t.Fatal(err)
	}
	if got := s.sh(`git -C app config branch.main.remote; cat victim; ls app/.git | grep -c config`); got != "origin\ncanary\n1\n" {
		t.Errorf("got %q", got)
	}
	if info, err := os.Stat(config); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("mode: %v, %v", info, err)
	}

	s.sh(`cp -R app/.git other; mv app/.git moved; ln -s ../other app/.git`)
	if w.Rewrite(config, append(untrusted, "\tmerge = refs/heads/main\n"...)) == nil {
		t.Error("followed a link that replaced the git directory")
	}
}
