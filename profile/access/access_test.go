package access

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestDecide(t *testing.T) {
	rules := NewRules([]Rule{
		{Path: "/", Effect: AllowRead, Class: Baseline, Origin: "system"},
		{Path: "/home", Effect: DenyRead, Class: Baseline, Origin: "homes"},
		{Path: "/home/dev/.nvm", Effect: AllowRead, Class: Builtin, Origin: "toolchain"},
		{Path: "/home/dev/wide", Effect: AllowRead, Class: Named, Origin: "wide"},
		{Path: "/home/dev/wide/.ssh", Effect: DenyRead, Class: Builtin, Origin: "credentials", Credential: true},
		{Path: "/home/dev/wide/.ssh/known_hosts", Effect: AllowRead, Class: Named, Origin: "known hosts"},
		{Path: "/home/dev/wide/.ssh/bin", Effect: AllowRead, Class: Builtin, Origin: "PATH"},
		{Path: "/home/dev/app", Effect: AllowWrite, Class: Named, Origin: "workspace"},
		{Path: "/home/dev/app/hooks", Effect: DenyWrite, Class: Builtin, Origin: "auto-run"},
		{Path: "/home/dev/app/hooks", Effect: AllowRead, Class: Named, Origin: "read hooks"},
		{Path: "/home/dev/app/secret", Effect: DenyRead, Class: Named, Origin: "deny"},
		{Path: "/home/dev/app/secret/out", Effect: AllowWrite, Class: Named, Origin: "inside deny"},
	}, false)
	for _, c := range []struct {
		op      Op
		path    string
		allowed bool
		origin  string
	}{
		{Read, "/usr/bin", true, "system"},
		{Write, "/usr/bin", false, ""},
		{Read, "/home/dev", false, "homes"},
		{Read, "/homework", true, "system"},
		{Read, "/home/dev/.nvm/node", true, "toolchain"},
		{Read, "/home/dev/wide/.ssh/id", false, "credentials"},
		{Read, "/home/dev/wide/.ssh/known_hosts", true, "known hosts"},
		{Read, "/home/dev/wide/.ssh/bin/x", false, "credentials"},
		{Read, "/home/dev/app/x", true, "workspace"},
		{Write, "/home/dev/app/hooks/x", false, "auto-run"},
		{Write, "/home/dev/app/secret/out/x", false, "deny"},
		{Read, "/home/dev/app/SECRET", true, "workspace"},
	} {
		if got := rules.Decide(c.op, c.path); got.Allowed != c.allowed || got.Rule.Origin != c.origin {
			t.Errorf("%s %s: allowed %t by %s, want %t by %q", c.op, c.path, got.Allowed, got.Rule, c.allowed, c.origin)
		}
	}
	if NewRules(rules.All(), true).Decide(Read, "/home/dev/app/SECRET").Allowed {
		t.Error("another letter case gets around a deny on a case-insensitive volume")
	}
}

// The paths are few, so that rules often meet.
var testPaths = []string{"/", "/a", "/ab", "/a/a", "/a/b", "/a/a/a", "/a/a/b", "/a/b/a", "/b", "/b/a"}

func randomRule(random *rand.Rand) Rule {
	return Rule{
		Path:       testPaths[random.IntN(len(testPaths))],
		Effect:     Effect(1 + random.IntN(4)),
		Class:      Class(1 + random.IntN(3)),
		Credential: random.IntN(2) == 0,
	}
}

// forRandomRules calls check with every question about many sets of rules.
func forRandomRules(check func(random *rand.Rand, rules *Rules, op Op, path string)) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		list := make([]Rule, random.IntN(9))
		for i := range list {
			list[i] = randomRule(random)
		}
		rules := NewRules(list, false)
		for _, path := range testPaths {
			check(random, rules, Read, path)
			check(random, rules, Write, path)
		}
	}
}

func TestOrderNeverMatters(t *testing.T) {
	forRandomRules(func(random *rand.Rand, rules *Rules, op Op, path string) {
		shuffled := slices.Clone(rules.All())
		random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		if rules.Decide(op, path).Allowed != NewRules(shuffled, false).Decide(op, path).Allowed {
			t.Fatalf("%s %s differs between %+v and %+v", op, path, rules.All(), shuffled)
		}
	})
}

func TestADenyNeverWidens(t *testing.T) {
	forRandomRules(func(random *rand.Rand, rules *Rules, op Op, path string) {
		deny := randomRule(random)
		deny.Effect = DenyRead + Effect(random.IntN(2))
		if !rules.Decide(op, path).Allowed && rules.With(deny).Decide(op, path).Allowed {
			t.Fatalf("adding %+v to %+v allows %s %s", deny, rules.All(), op, path)
		}
	})
}

func TestWritableImpliesReadable(t *testing.T) {
	forRandomRules(func(_ *rand.Rand, rules *Rules, _ Op, path string) {
		if rules.Decide(Write, path).Allowed && !rules.Decide(Read, path).Allowed {
			t.Fatalf("%s is writable but not readable under %+v", path, rules.All())
		}
	})
}

// naiveDecide restates the precedence of the documentation, one sentence a step.
func naiveDecide(all []Rule, op Op, path string) bool {
	var rules []Rule
	for _, r := range all {
		if strings.HasPrefix(path+"/", strings.TrimSuffix(r.Path, "/")+"/") && (op == Read && r.Effect != DenyWrite || op == Write && r.Effect != AllowRead) {
			rules = append(rules, r)
		}
	}
	has := func(class Class, allows bool, minLength int) bool {
		return slices.ContainsFunc(rules, func(r Rule) bool { return r.Class == class && r.Effect.Allows() == allows && len(r.Path) >= minLength })
	}
	guarded := slices.ContainsFunc(rules, func(r Rule) bool { return r.Class == Builtin && !r.Effect.Allows() && !has(Named, true, len(r.Path)) })
	switch {
	case has(Named, false, 0), guarded:
		return false
	case has(Named, true, 0), has(Builtin, true, 0):
		return true
	default:
		return slices.ContainsFunc(rules, func(r Rule) bool {
			return r.Class == Baseline && r.Effect.Allows() && !has(Baseline, false, len(r.Path))
		})
	}
}

func TestDecideMatchesTheDocumentedPrecedence(t *testing.T) {
	forRandomRules(func(_ *rand.Rand, rules *Rules, op Op, path string) {
		if got, want := rules.Decide(op, path).Allowed, naiveDecide(rules.All(), op, path); got != want {
			t.Fatalf("%s %s under %+v: got %t, want %t", op, path, rules.All(), got, want)
		}
	})
}
