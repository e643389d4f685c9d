package gitfile

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("git %v: %v", args, err)
	}
	return string(out)
}

func write(t testing.TB, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func randomRules(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	rules := pick("", "\ufeff")
	for range 3 {
		segments := make([]string, 1+random.IntN(5)/2)
		for i := range segments {
			segments[i] = pick("a", "b", "*", "**", "?", "*.c", "a*", "*b*", "[a-b]", "[!a]", "[]a]", "[[:digit:]]", `\#`, "#", `x\ `, "1", `a\`, "?.[ch]")
		}
		rules += pick("", "", "!") + pick("", "", "/") + strings.Join(segments, "/") + pick("", "", "", "", "/", "/", " ", "[a") + pick("\n", "\r\n")
	}
	return rules
}

func TestIgnoreAgreesWithGit(t *testing.T) {
	dir := t.TempDir()
	git(t, dir, "init", "-q")
	var files []string
	for _, parent := range []string{"", "a/", "b/", "a/a/", "a/b/", "a/b/a/"} {
		for _, name := range []string{"ab", "a.c", "1", "#", "x ", "]"} {
			files = append(files, parent+name)
			write(t, filepath.Join(dir, parent, name), "")
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		outer, inner := randomRules(random), randomRules(random)
		write(t, dir+"/.gitignore", outer)
		write(t, dir+"/a/.gitignore", inner)
		visible := strings.Split(git(t, dir, "ls-files", "-z", "--others", "--exclude-standard"), "\x00")
		top := (*Ignore)(nil).Push(".", []byte(outer))
		for _, file := range files {
			ignored := false
			for path := file; path != "."; path = filepath.Dir(path) {
				rules := top
				if strings.HasPrefix(path, "a/") {
					rules = top.Push("a", []byte(inner))
				}
				ignored = ignored || rules.Ignores(path, path != file)
			}
			if ignored == slices.Contains(visible, file) {
				t.Fatalf("%q: ignored is %v under %q and, in a/, %q", file, ignored, outer, inner)
			}
		}
	}
}

func TestAPatternFullOfStarsEnds(t *testing.T) {
	rules := (*Ignore)(nil).Push(".", []byte(strings.Repeat("*a", 60)+"[b]\n"+strings.Repeat("**/a/", 60)+"[b]"))
	if rules.Ignores(strings.Repeat("a/", 150)+strings.Repeat("a", 250), false) {
		t.Error("matched a path without a b")
	}
}

func TestEveryTruncatedIndexIsRefused(t *testing.T) {
	data := sampleIndex(t)
	index, err := ParseIndex(data)
	if err != nil || !index.Tracks("dir") || !index.Tracks("dir/file") || index.Tracks("di") || index.Tracks("dir/f") {
		t.Fatalf("parsed %+v, %v", index, err)
	}
	for size := range data {
		if _, err := ParseIndex(data[:size]); err == nil {
			t.Errorf("accepted the first %d of %d bytes", size, len(data))
		}
	}
}

func sampleIndex(t testing.TB) []byte {
	dir := t.TempDir()
	write(t, dir+"/dir/file", "")
	write(t, dir+"/dir.txt", "")
	git(t, dir, "init", "-q")
	git(t, dir, "-c", "index.version=4", "add", ".")
	data, err := os.ReadFile(dir + "/.git/index")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func FuzzParseIndex(f *testing.F) {
	f.Add(sampleIndex(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		index, _ := ParseIndex(data)
		for _, path := range index.paths {
			if !index.Tracks(path) {
				t.Errorf("%q is listed but not tracked", path)
			}
		}
	})
}
