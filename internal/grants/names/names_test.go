package names

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile/access"
)

func listOf(patterns ...string) (list List) {
	for _, text := range patterns {
		list = append(list, Pattern{Text: text})
	}
	return list
}

func makeFiles(t testing.TB, files ...string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	for _, file := range files {
		if err == nil {
			err = os.MkdirAll(filepath.Dir(root+"/"+file), 0o755)
		}
		if err == nil {
			err = os.WriteFile(root+"/"+file, []byte("x"), 0o644)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func TestNormalize(t *testing.T) {
	for text, want := range map[string]string{
		"*.key": "*.key", "./a/b": "/a/b", "!./a": "!/a", "#a#": `\#a#`, "[,a]*": "[,a]*", `a\,b`: `a\,b`, "my file": "my file", "[[:digit:]]": "[[:digit:]]",
	} {
		if got, err := Normalize(text); got != want || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"!", "/", "~/.ssh", "$HOME/x", "../x", "a//b", "a/./b", `secrets\key`, `.*\.env`, `a\`, "[a", "[a/b]", "*.{pem,key}", ".env, .env.*", "*.a *.b", "a\nb", "a\u200b", "! a", "“a”", strings.Repeat("a", 2000),
	} {
		if got, err := Normalize(text); err == nil {
			t.Errorf("%q was taken as %q", text, got)
		}
	}
}

func TestCaseAndAccents(t *testing.T) {
	policy := Policy{Root: "/w", Deny: []List{listOf("*.Key", "caf\u00e9")}}
	if set := policy.Compile(); !set.Covers("/w/cafe\u0301") || set.Covers("/w/a.KEY") || set.Covers("/wx/a.Key") {
		t.Error("case counts, the spelling of an accent does not, and patterns end at the root")
	}
	if policy.FoldCase = true; !policy.Compile().Covers("/W/sub/a.KEY") {
		t.Error("case must not count on a volume that ignores it")
	}
}

var tree = []string{"k", "a.k", "a/k", "a/b.k", "a/b/a.k", "a/b/c/k", "b/a/b/k", "b/a.k/c", "c/a/k", "c/c/c/b.k"}

// covered lists the files of tree that a search covers, and checks that matching by name agrees.
func covered(t testing.TB, root string, policy Policy) (files []string) {
	t.Helper()
	policy.Root = root
	set := policy.Compile()
	found, err := set.Search(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range tree {
		bySearch := slices.ContainsFunc(found.Rules, func(rule access.Rule) bool { return access.Within(root+"/"+file, rule.Path) })
		if bySearch != set.Covers(root+"/"+file) {
			t.Errorf("%v: the search says %v of %s, and its name the opposite", policy, bySearch, file)
		}
		if bySearch {
			files = append(files, file)
		}
	}
	return files
}

func TestSearchAgreesWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	root := makeFiles(t, tree...)
	git := func(args ...string) string {
		out, err := exec.Command("git", append([]string{"--git-dir", root + "/../git", "--work-tree", root, "-C", root}, args...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	git("init", "-q")
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 150 {
		var patterns, args []string
		for range 1 + random.IntN(4) {
			pattern := pick("", "", "!") + pick("", "", "/", "**/", "a/", "*/", "**/b/") + pick("a", "b", "k", "*.k", "*", "[ab]", "?.k") + pick("", "", "/", "/**")
			patterns, args = append(patterns, pattern), append(args, "--exclude="+pattern)
		}
		want := strings.Fields(git(append([]string{"ls-files", "--others", "--ignored"}, args...)...))
		got := covered(t, root, Policy{Deny: []List{listOf(patterns...)}})
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, git says %q", patterns, got, want)
		}
	}
}

// FuzzSearch checks that the directories which a search leaves out hold no match.
func FuzzSearch(f *testing.F) {
	root := makeFiles(f, tree...)
	f.Add("*.k\n!**/b/**", false)
	f.Add("k\n!a/**\na/b/**", true)
	f.Fuzz(func(t *testing.T, lines string, mask bool) {
		var list List
		for line := range strings.SplitSeq(lines, "\n") {
			if text, err := Normalize(line); err == nil {
				list = append(list, Pattern{Text: text})
			}
		}
		if mask {
			covered(t, root, Policy{Mask: []List{list}})
		} else {
			covered(t, root, Policy{Deny: []List{list}})
		}
	})
}

func TestSearchRefusesPastItsLimit(t *testing.T) {
	root := makeFiles(t, "0.key")
	for i := range MaxFound {
		if err := os.Link(root+"/0.key", root+"/"+strconv.Itoa(i+1)+".key"); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := (Policy{Root: root, Deny: []List{listOf("*.key")}}).Compile().Search(nil); err == nil || !strings.Contains(err.Error(), "limit of 5000") {
		t.Errorf("got %v", err)
	}
}

func TestSearchDeniesWhatIsTooDeep(t *testing.T) {
	root := makeFiles(t)
	dir, err := os.OpenRoot(root)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	if err := dir.MkdirAll(strings.Repeat(strings.Repeat("d", 200)+"/", 30), 0o755); err != nil {
		t.Fatal(err)
	}
	found, err := Policy{Root: root, Deny: []List{listOf("*.key")}}.Compile().Search(nil)
	if err != nil || len(found.Closed) != 1 || !strings.Contains(found.Closed[0].Origin, "3,072") {
		t.Errorf("got %v, %v", found, err)
	}
}
