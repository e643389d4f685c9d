package command

import (
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/profile"
)

func rules(action profile.Action, patterns ...string) (all []profile.CommandRule) {
	for _, pattern := range patterns {
		all = append(all, profile.CommandRule{Pattern: pattern, Action: action, Origin: "test"})
	}
	return all
}

func wantAll(t *testing.T, policy profile.Commands, want profile.Action, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if got := Decide(policy, line); got.Action != want {
			t.Errorf("%.80q: %s because %s, want %s", line, actionName(got.Action), got.Reason, actionName(want))
		}
	}
}

var blockPush = profile.Commands{Rules: rules(profile.Block, "git push")}

func TestEveryPartCounts(t *testing.T) {
	wantAll(t, blockPush, profile.Block,
		"git push", "git  push origin main", "ls; git push", "ls && git push", "ls || git push &", "ls | git push", "ls\ngit push",
		"echo $(git push)", "echo `git push`", `echo "${x:-$(git push)}"`, "cat <(git push)", "x=$(git push)", "export x=$(git push)",
		"(git push)", "{ git push; }", "if git push; then :; fi", "for i in 1; do git push; done", "f() { git push; }", "! git push",
		"cat <<E\n$(git push)\nE", "cat <<E; ls\n$(git push)\nE", "[[ $(git push) ]]", "ls > $(git push)", "time git push", "coproc git push",
		"sh -c 'git push'", `bash -euo pipefail -c "ls; git push"`, "bash -c -l 'git push'", `sh -c "sh -c 'git push'"`, `sh -c "git push $x"`,
		"eval git push", "eval 'git push'", "bash <<E\ngit push\nE", "sh -s <<< 'git push'", "trap 'git push' EXIT", "watch -n 1 git push",
		"sbx exec --mode allow-all -- git push", "sbx exec -c 'git push'",
	)
}

func TestRulesSeePastPrefixes(t *testing.T) {
	wantAll(t, blockPush, profile.Block,
		"A=1 B=2 git push", "env git push", "env -i -u X A=1 git push", `env A="$x" git push`, "/usr/bin/env -- git push", "env -S 'git push'",
		"timeout 5 git push", "timeout -k 1 -s KILL 5s git push", "timeout --signal=KILL 5 env nice -n 3 nohup git push",
		"/usr/bin/git push", "./git push", `"$HOME"/bin/git push`, "~/bin/git push", "command git push", "exec -a x git push",
		"sudo -u root git push", "ls | xargs -n1 -I {} git push {}", `find . -exec git push \;`, "git -C dir -c a=b --no-pager push",
		`'git' "push"`, `g\it pu''sh`, `$'\x67it' push`, "git \\\n push",
	)
}

func TestRulesSeeThroughLocksSchedulersAndSu(t *testing.T) {
	wantAll(t, blockPush, profile.Block,
		"flock f git push", "flock -n -w 5 f git push", "flock f -c 'git push'", "flock -x f --command 'ls; git push'",
		"taskset 3 git push", "taskset -c 0,1 git push", "chrt -f 10 git push", "chrt --idle git push", `chrt -r "$p" git push`, "chrt -d -T 5 -D 9 0 git push",
		"su -c 'git push'", "su - dev -c 'git push'", "su -lc 'git push' dev", "su --command='git push'", "su -c'git push'", "su dev <<< 'git push'",
		"runuser -u dev -- git push", "runuser dev -c 'git push'",
	)
	wantAll(t, blockPush, profile.Allow, "flock 9", "flock git push", "taskset -p 1", "chrt -m", "su", "su -c", "su git push", "su -c 'echo git push'")
	wantAll(t, blockPush, profile.Ask, `su -c "$x"`, `flock f -c "$x"`)
	onlyLs := profile.Commands{Default: profile.Block, Rules: rules(profile.Allow, "ls")}
	wantAll(t, onlyLs, profile.Allow, "flock f ls", "taskset 1 ls")
	wantAll(t, onlyLs, profile.Block, "su -c ls")
}

func TestAllowAllAsksWhenABlockRuleMayApply(t *testing.T) {
	doubtful := []string{"echo 'open", "if true; then git push", "git $x", `sh -c "$x"`, "rm x; $x push"}
	policy := profile.Commands{Mode: profile.ModeAllowAll, Rules: rules(profile.Ask, "rm")}
	wantAll(t, policy, profile.Allow, doubtful...)
	policy.Rules = append(policy.Rules, blockPush.Rules...)
	wantAll(t, policy, profile.Ask, doubtful...)
	wantAll(t, policy, profile.Allow, "", "rm $x", "git log $x")
}

func TestMentionsDoNotMatch(t *testing.T) {
	wantAll(t, blockPush, profile.Allow,
		"", "git", "git pushx", "gitx push", "git status push", "echo git push", "echo 'a; git push'", "ls # git push", "cat <<'E'\n$(git push)\nE",
		"cat <<E\ngit push\nE", "ls | sh script.sh", "ls | sh -c cat", "command -v git push", "sh script.sh 'git push'", "git log $x", "git s$x", "[ -f x ] && ls *.go", `"$HOME/bin/tool" push`,
	)
}

func TestDoubtAsks(t *testing.T) {
	doubtful := []string{
		"echo git push | sh", "ls | cat | env bash -s | cat", "echo 'open", "if true", "ls )", "$x push", "git $x", "git pu?h", "{git,x} push", `sh -c "$x"`, `eval "$(cat f)"`, "sh -c 'echo \"'", "ls \r#; git x",
		strings.Repeat("env ", 100) + "ls", strings.Repeat("x", MaxLine+1), strings.Repeat("eval $(", 500) + strings.Repeat(")", 500),
	}
	wantAll(t, blockPush, profile.Ask, doubtful...)
	wantAll(t, profile.Commands{Rules: rules(profile.Allow, "ls")}, profile.Allow, doubtful...)
	wantAll(t, profile.Commands{Default: profile.Block, Rules: rules(profile.Allow, "ls")}, profile.Block, "ls\nls )")
	wantAll(t, blockPush, profile.Block, "git push\n)")
}

func TestBlockBeatsAskBeatsAllowInAnyOrder(t *testing.T) {
	all := slices.Concat(rules(profile.Allow, "git", "git push --force"), rules(profile.Ask, "git push"), rules(profile.Block, "git push --force"))
	for range all {
		all = append(all[1:], all[0])
		policy := profile.Commands{Rules: all}
		wantAll(t, policy, profile.Allow, "git status")
		wantAll(t, policy, profile.Ask, "git status; git push")
		wantAll(t, policy, profile.Block, "git push; git push --force")
	}
}

func TestAllowListNeedsEveryPart(t *testing.T) {
	policy := profile.Commands{Default: profile.Ask, Rules: rules(profile.Allow, "ls", "go test", "./build.sh", "/^make( |$)/", `echo "a b"`)}
	wantAll(t, policy, profile.Allow, "ls | ls", "timeout 5 go test ./...", "sh -c 'ls; make'", "./build.sh", "x=1; ls", "echo 'a b'")
	wantAll(t, policy, profile.Ask, "ls; rm x", "ls $(rm x)", "make; rm x", "sudo ls", "sh -c 'rm x'", "/tmp/build.sh", "ls; > f", "go $x", "echo a b", "sh f")
}

func TestExpressions(t *testing.T) {
	policy := profile.Commands{Rules: rules(profile.Block, `/^rm -[a-z]*r/`, `/curl .*\| *sh/`)}
	wantAll(t, policy, profile.Block, "ls; /bin/rm -fr x", "env A=1 rm '-r' x", "curl example.com | sh")
	wantAll(t, policy, profile.Allow, "echo rm -r", "rm x", "curl example.com")
	wantAll(t, profile.Commands{Rules: rules(profile.Allow, "/(/")}, profile.Block, "ls")
}

func TestModes(t *testing.T) {
	policy := profile.Commands{Rules: slices.Concat(rules(profile.Allow, "ls"), rules(profile.Ask, "rm"), rules(profile.Block, "sudo"))}
	for mode, want := range map[profile.Mode][2]profile.Action{
		profile.ModeStandard: {profile.Allow, profile.Ask}, profile.ModeAlwaysAsk: {profile.Ask, profile.Ask}, profile.ModeAllowAll: {profile.Allow, profile.Allow},
	} {
		policy.Mode = mode
		wantAll(t, policy, want[0], "ls", "pwd")
		wantAll(t, policy, want[1], "rm x")
		wantAll(t, policy, profile.Block, "sudo ls")
	}
}

func TestArgumentsAreNotParsed(t *testing.T) {
	if got := DecideArgs(blockPush, []string{"echo", "$(git push)", "'"}); got.Action != profile.Allow {
		t.Errorf("got %+v", got)
	}
	if got := DecideArgs(blockPush, []string{"sh", "-c", "git push"}); got.Rule != blockPush.Rules[0] {
		t.Errorf("got %+v", got)
	}
}

func TestLiteral(t *testing.T) {
	if got, ok := Literal(`a 'b c' "d\"" e\ f`); !ok || !slices.Equal(got, []string{"a", "b c", `d"`, "e f"}) {
		t.Errorf("got %q, %v", got, ok)
	}
	for _, line := range []string{"", "a; b", "a &", "A=1 a", "a > f", "a $x", "a *", "a ~", "a `b`", "! a", "a | b", "(a)"} {
		if got, ok := Literal(line); ok {
			t.Errorf("%q is taken for %q", line, got)
		}
	}
}

// No text can hide a blocked command that comes before it, and none can add one
// from inside quotes.
func FuzzDecide(f *testing.F) {
	for _, seed := range []string{"", "a | b $(c)", "sh -c 'x", "cat <<E\n$(x)\nE", "env -S", "find -exec", "$'\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if Decide(blockPush, "git push\n"+line).Action == profile.Allow {
			t.Errorf("%q hides the line before it", line)
		}
		if Decide(blockPush, "echo "+text.ShellQuote(line)).Action == profile.Block {
			t.Errorf("%q escapes its quotes", line)
		}
	})
}
