package sbpl_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpltest"
)

// names are few, so that rules collide, and would break a profile if they were
// pasted into it.
var names = []string{"a", "A", "ab", `q"))(allow default);`, `b\`, "[a-z]*", "line\nbreak", "日本"}

func randomPath(random *rand.Rand, alphabet []string, maxDepth int) string {
	parts := make([]string, random.IntN(maxDepth+1))
	for i := range parts {
		parts[i] = alphabet[random.IntN(len(alphabet))]
	}
	return "/" + strings.Join(parts, "/")
}

// eachRandomPolicy calls check with a policy, its program, and paths to try.
func eachRandomPolicy(t *testing.T, check func(rules *access.Rules, program *sbpltest.Profile, paths []string) error) {
	t.Helper()
	for seed := range uint64(600) {
		random := rand.New(rand.NewPCG(seed, 1))
		alphabet := slices.Clone(names)
		random.Shuffle(len(alphabet), func(i, j int) { alphabet[i], alphabet[j] = alphabet[j], alphabet[i] })
		alphabet = alphabet[:3]

		var list []access.Rule
		var paths []string
		for range random.IntN(25) {
			rule := access.Rule{
				Path: randomPath(random, alphabet, 4), Effect: access.Effect(1 + random.IntN(4)), Class: access.Class(1 + random.IntN(3)),
			}
			// A written denial near the root would make most policies trivial.
			if rule.Class == access.Named && !rule.Effect.Allows() && strings.Count(rule.Path, "/") < 2 && random.IntN(8) > 0 {
				rule.Effect = access.AllowWrite
			}
			list, paths = append(list, rule), append(paths, rule.Path)
		}
		for range 40 {
			paths = append(paths, randomPath(random, alphabet, 5))
		}
		rules := access.NewRules(list, seed%2 == 0)
		if err := check(rules, evaluate(t, &profile.Profile{Files: rules}, testRun), paths); err != nil {
			t.Fatalf("seed %d: %v\nrules: %#v", seed, err, list)
		}
	}
}

func TestVerdictsEqualDecide(t *testing.T) {
	operations := map[access.Op][]string{
		access.Read:  {"file-read-data", "file-read-xattr", "file-clone", "process-exec"},
		access.Write: {"file-write-data", "file-write-mode", "file-write-times", "file-write-xattr", "file-link"},
	}
	allowed := 0
	eachRandomPolicy(t, func(rules *access.Rules, program *sbpltest.Profile, paths []string) error {
		for _, path := range paths {
			for op, names := range operations {
				want := rules.Decide(op, path).Allowed
				if want {
					allowed++
				}
				for _, name := range names {
					opensRoot := path == "/" && strings.HasPrefix(name, "file-read")
					if got := may(program, name, path); got != (want || opensRoot) {
						return fmt.Errorf("%s %q: the program says %v, Decide %v", name, path, got, want)
					}
				}
			}
		}
		return nil
	})
	if allowed < 10_000 {
		t.Errorf("only %d verdicts allowed: the policies are too tight to show anything", allowed)
	}
}

// A name may come or go exactly when everything below it is writable and so is
// its directory. Then no rename moves a file across a change of verdict.
func TestOnlyWhollyWritableTreesMove(t *testing.T) {
	eachRandomPolicy(t, func(rules *access.Rules, program *sbpltest.Profile, paths []string) error {
		writable := func(path string) bool { return path != "" && rules.Decide(access.Write, path).Allowed }
		for _, path := range paths {
			want := writable(path) && writable(access.Parent(path)) && !slices.ContainsFunc(rules.All(), func(r access.Rule) bool {
				return access.Within(rules.Key(r.Path), rules.Key(path)) && !writable(r.Path)
			})
			for _, name := range []string{"file-write-unlink", "file-write-create"} {
				if got := may(program, name, path); got != want {
					return fmt.Errorf("%s %q: allowed = %v", name, path, got)
				}
			}
		}
		return nil
	})
}

func TestStatWorksOnlyOnTheWayToReadablePaths(t *testing.T) {
	eachRandomPolicy(t, func(rules *access.Rules, program *sbpltest.Profile, paths []string) error {
		for _, path := range paths {
			want := path == "/" || rules.Decide(access.Read, path).Allowed || slices.ContainsFunc(rules.All(), func(r access.Rule) bool {
				return access.Within(rules.Key(r.Path), rules.Key(path)) && rules.Decide(access.Read, r.Path).Allowed
			})
			if got := may(program, "file-read-metadata", path); got != want {
				return fmt.Errorf("stat %q: allowed = %v", path, got)
			}
		}
		return nil
	})
}
