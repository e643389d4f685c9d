package command

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
)

func TestRulesMatchAsMeant(t *testing.T) {
	for pattern, lines := range map[string]struct{ match, ambiguous, other []string }{
		"kubectl delete": {
			match: []string{
				"kubectl -n prod delete pod a", "kubectl --namespace=prod delete pod a", "kubectl -nprod --context c delete ns", `kubectl -n "$ns" delete pod`,
				"sudo kubectl --new=x delete pod", "kubectl --insecure-skip-tls-verify delete pod", "mise exec kubectl@1 -- kubectl -n a delete pod",
			},
			ambiguous: []string{"kubectl --new x delete pod", "kubectl --new delete pod", "kubectl -n prod $verb pod"},
			other:     []string{"kubectl -n delete get pods", "kubectl get pod delete", "kubectl -n prod get delete", "kubectl auth can-i delete pods", "kubectl -n prod"},
		},
		"/^kubectl delete/":      {match: []string{"kubectl -n prod delete pod"}, other: []string{"kubectl -n delete get pod"}},
		"kubectl -n prod delete": {match: []string{"kubectl delete pod a --namespace prod", "kubectl delete -n=prod a"}, other: []string{"kubectl -n dev delete prod", "kubectl delete a"}},
		"rm -rf": {
			match: []string{
				"rm -fr x", "rm -r -f x", "rm x -rf", "rm -Rf x", "rm --recursive --force x", "rm -vfr x", "rm -r x -f", `rm -fr "$x"`, "ls | xargs rm -f -r", "rm -rfvvv x",
			},
			ambiguous: []string{"rm x -$flags"},
			other:     []string{"rm -- -rf", "rm -r -- -f", "rm -r x", "rm -f x", "rm -r x; rm -f y", `rm -f "$x"`, "rm ./-rf", "echo rm -fr", "git rm -rf x", "pnpm rm -rf x"},
		},
		"rm -rf /": {match: []string{"rm -fr /", "rm -r -f a /", "rm -rf --no-preserve-root /"}, other: []string{"rm -fr /tmp/x"}},
		"git push": {other: []string{
			"git commit -m push", "git log --grep push", "git stash push", "git -C push status", "git --no-pager stash push", "echo git push", "npx echo git push", "git help push",
		}},
		"git push --force": {
			match: []string{"git push origin main --force", "git push -f", "git -C a push -uf origin"},
			other: []string{"git push --force-with-lease", `git push origin "$branch"`, "git push -o --force", "git fetch --force", "git push origin -- --force"},
		},
		"git commit -n":                 {match: []string{"git commit -anm x", "git commit -m x --no-verify"}, other: []string{"git commit -mnew", "git commit -m -n", "git commit -am n"}},
		"git checkout --":               {match: []string{"git checkout main -- file"}, other: []string{"git checkout main"}},
		"git -c":                        {match: []string{"git -C a -c b=c log"}, other: []string{"git switch -c topic"}},
		"python -c":                     {match: []string{"python -u -c x"}, other: []string{"python app.py -c conf", "python -m tool x -c conf"}},
		"find -delete":                  {match: []string{"find . -name x -delete"}, other: []string{"find . -depth -type l -ls"}},
		"terraform apply -auto-approve": {match: []string{"terraform -chdir=a apply -var x=1 --auto-approve"}, other: []string{"terraform apply -auto-approve=false"}},
		"docker compose down -v":        {match: []string{"docker --context a compose -f b.yml down --volumes"}, other: []string{"docker compose -f down up -v"}},
		"docker run --privileged":       {match: []string{"docker run -it --name a --privileged img"}, other: []string{"docker run img tool --privileged"}},
		"curl -X POST":                  {match: []string{"curl example.com -sXPOST", "curl --request POST example.com"}, other: []string{"curl -X GET POST"}},
		"cargo publish":                 {match: []string{"cargo +nightly -q publish"}},
		"tool deploy": {
			match: []string{"tool --env=prod deploy", "tool --verbose deploy"}, ambiguous: []string{"tool -e prod deploy", "tool -e deploy"},
			other: []string{"tool show deploy", "tool -e prod show deploy"},
		},
		"tool -e prod": {match: []string{"tool run -e prod"}, other: []string{"tool run -e dev"}},
		"tool -ab":     {match: []string{"tool -ba", "tool x -b -a"}, ambiguous: []string{"tool -table"}, other: []string{"tool -a", "tool -auto-build"}},
		"prisma migrate": {
			match: []string{
				"npx prisma migrate dev", "npx -y prisma@5 migrate", "npx -p prisma prisma migrate", "npx -c 'ls && prisma migrate'", "npx --call='prisma migrate'",
				"uv run prisma migrate", "uv --directory a run --with b prisma migrate", "uv tool run prisma migrate", "uvx --from a prisma migrate", "uvx prisma==0.15 migrate",
				"pnpm exec prisma migrate", "pnpm --filter api exec prisma migrate", "pnpm dlx prisma@latest migrate", "pnpm prisma migrate", "bunx --bun prisma migrate",
				"bun x prisma migrate", "yarn prisma migrate", "yarn run prisma migrate", "yarn workspace api prisma migrate", "yarn workspace api run prisma migrate",
				"npm exec -- prisma migrate", "npm exec prisma -- migrate", "npm -w api exec prisma migrate", "poetry run prisma migrate", "bundle exec prisma migrate",
				"bundle exec 'prisma migrate'", "pipx run --spec a prisma migrate", "python -m prisma migrate", "python3.12 -u -mprisma migrate", "uv run python -m prisma migrate",
				"deno run -A npm:prisma migrate", "npx dotenv -e .env -- prisma migrate", "npx cross-env A=1 prisma --schema s migrate", "uv run sh -c 'prisma migrate'",
				`npx prisma@"$v" migrate`, "timeout 5 npx prisma migrate", "cross-env A='b c' prisma migrate", "bundle exec 'A=1 prisma migrate'",
			},
			ambiguous: []string{"npx --new x prisma migrate", "uv run --new prisma migrate", "uv --new x run prisma migrate", "npx $tool migrate"},
			other: []string{
				"npx prisma generate", "npx echo prisma migrate", "npm install prisma migrate", "pnpm add prisma migrate", "yarn add prisma migrate", "uv add prisma migrate",
				"uv run --with prisma migrate", "python app.py -m prisma migrate", "python prisma migrate", "npx -p prisma migrate", "npx", "yarn workspace", "yarn workspace a",
			},
		},
		"format":             {match: []string{"npx format", "yarn format c:"}, ambiguous: []string{"pnpm format", "yarn run format --check"}, other: []string{"npm run format", "go run *.go"}},
		"npx prisma migrate": {match: []string{"npx -y prisma@5 migrate"}},
		"/^prisma migrate/":  {match: []string{"npx prisma@5 migrate"}},
	} {
		t.Run(pattern, func(t *testing.T) {
			block, ask := profile.Commands{Rules: rules(profile.Block, pattern)}, profile.Commands{Rules: rules(profile.Ask, pattern)}
			wantAll(t, block, profile.Block, lines.match...)
			wantAll(t, block, profile.Ask, lines.ambiguous...)
			wantAll(t, block, profile.Allow, lines.other...)
			wantAll(t, ask, profile.Ask, slices.Concat(lines.match, lines.ambiguous)...)
			block.Mode = profile.ModeAllowAll
			wantAll(t, block, profile.Block, lines.match...)
			wantAll(t, block, profile.Ask, lines.ambiguous...)
		})
	}
}

func TestAllowingARunnerOrItsProgramAllowsNotTheOther(t *testing.T) {
	wantAll(t, profile.Commands{Default: profile.Block, Rules: rules(profile.Allow, "prisma", "rm -rf")}, profile.Block, "npx prisma", "rm -fr x")
	policy := profile.Commands{Default: profile.Block, Rules: slices.Concat(rules(profile.Allow, "npx"), rules(profile.Ask, "rm -rf"))}
	wantAll(t, policy, profile.Allow, "npx eslint .")
	wantAll(t, policy, profile.Block, "rm -fr x")
}

// wordForWord is how the first release judged a command of plain words, whose
// only wrappers are nohup and exec.
func wordForWord(policy profile.Commands, words []string) (action profile.Action) {
	for len(words) > 0 {
		for _, rule := range policy.Rules {
			if prefix := strings.Fields(rule.Pattern); len(prefix) <= len(words) && slices.Equal(prefix, words[:len(prefix)]) {
				action = max(action, rule.Action)
			}
		}
		if words[0] != "nohup" && words[0] != "exec" {
			break
		}
		for words = words[1:]; len(words) > 0 && words[0][0] == '-'; {
			last := words[0] == "--"
			if words = words[1:]; last {
				break
			}
		}
	}
	if action == 0 {
		return policy.Default
	}
	return action
}

// Allow rules match exactly what they did in the first release, and no mix of
// rules gives a milder verdict than it did.
func TestNoVerdictIsMilderThanWordForWord(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 6))
	programs := strings.Fields("rm kubectl npx prisma uv pnpm python tool nohup")
	others := append(strings.Fields("-rf -fr -r -f -n -m -x --force --x=y -- - delete migrate run exec prisma@5 x"), programs...)
	words := func(most int) []string {
		all := []string{programs[random.IntN(len(programs))]}
		for range random.IntN(most) {
			all = append(all, others[random.IntN(len(others))])
		}
		return all
	}
	allowed, stricter := 0, 0
	for round := range 40_000 {
		policy, onlyAllow := profile.Commands{Default: profile.Action(1 + random.IntN(3))}, round%2 == 0
		for range 8 {
			action := profile.Allow
			if !onlyAllow {
				action = profile.Action(1 + random.IntN(3))
			}
			policy.Rules = append(policy.Rules, rules(action, strings.Join(words(3), " "))...)
		}
		line := words(6)
		got, was := DecideArgs(policy, line).Action, wordForWord(policy, line)
		if got < was || onlyAllow && got != was {
			t.Fatalf("%q under %+v: %s, and was %s", line, policy, actionName(got), actionName(was))
		}
		if got == profile.Allow && policy.Default != profile.Allow {
			allowed++
		}
		if got > was {
			stricter++
		}
	}
	if allowed < 500 || stricter < 100 {
		t.Errorf("only %d lines were allowed by a rule, and %d matched as meant", allowed, stricter)
	}
}

func TestMatchingIsBounded(t *testing.T) {
	costly := profile.Commands{Rules: rules(profile.Ask, slices.Repeat([]string{`/(\pL{1,30}){1,30}[78]/`}, 20)...)}
	wantAll(t, costly, profile.Allow, "make test")
	if got := Decide(costly, "echo "+strings.Repeat("1 ", 50_000)); got.Action != profile.Block || !strings.Contains(got.Reason, "million steps") {
		t.Errorf("got %+v", got)
	}

	// A large policy of ordinary rules, and the longest lines, stay within the limit.
	var ordinary profile.Commands
	for i := range 300 {
		ordinary.Rules = append(ordinary.Rules, rules(profile.Block,
			fmt.Sprintf("git verb%d --force", i), fmt.Sprintf(`/^tool%d\s+(a|b)/`, i), fmt.Sprintf(`/\bcurl%d\b.*\| *sh/`, i), fmt.Sprintf(`/(?i)^drop%d/`, i))...)
	}
	wantAll(t, ordinary, profile.Allow, "cat <<E\n"+strings.Repeat("some text\n", 12_000)+"E", "git add "+strings.Repeat("file ", 20_000), strings.Repeat("git add file; ", 1000))

	// Each unknown option doubles the places where the next runner may start.
	wantAll(t, blockPush, profile.Ask, strings.Repeat("npx --x ", 10_000))
}
