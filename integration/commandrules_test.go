package integration

import (
	"fmt"
	"os"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The programs are stand-ins that leave a file behind, so that a run shows.
func TestCommandRulesMatchAsMeant(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for _, program := range []string{"kubectl", "rm", "npx", "uv", "pnpm", "git"} {
			if err := os.Chmod(w.Write("bin/"+program, "#!/bin/sh\necho >> ran\n"), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		w.Write(".sbx.yaml", "commands:\n  block: [kubectl delete, rm -rf, prisma migrate, git push]\n")
		runs := ""
		ran := func() {
			t.Helper()
			runs += "\n"
			w.WantFile("ran", runs)
		}
		for _, line := range []string{"git commit -m push", "git log --grep push", "git stash push", "rm -- -rf", "kubectl -n delete get pods", "npx prisma generate"} {
			w.Sbx("exec", "-c", "bin/"+line).OK()
			ran()
		}
		for _, line := range []string{
			"kubectl -n prod delete pod a", "rm -fr x", "rm -r -f x", "rm x -rf", "npx prisma migrate dev", "uv run prisma migrate", "pnpm exec prisma@5 migrate",
		} {
			w.Sbx("exec", "-c", "bin/"+line).Refused("blocked", ".sbx.yaml:2")
			w.Sbx("policy", "why", "run", line).StdoutHas("matches the block rule")
			w.BareSh("bin/" + line).OK()
			ran()
		}
		w.Sbx("exec", "-c", "bin/kubectl --unheard-of x delete pod").Refused("needs approval", "may match")
		w.WantFile("ran", runs)
	})
}

func TestAgentsRulesMatchAsMeant(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write(".claude/settings.json", `{"permissions": {"deny": ["Bash(rm -rf:*)", "Bash(kubectl delete*)", "Bash(prisma migrate *)"]}}`)
		w.Write(".codex/rules/a.rules", `prefix_rule(pattern = ["rm", ["-rf", "-d"]], decision = "forbidden")
			prefix_rule(pattern = [["kubectl", "oc"], "delete"], decision = "forbidden")
			prefix_rule(pattern = ["prisma", "migrate"], decision = "forbidden")`)
		for _, agent := range []string{"claude", "codex"} {
			for line, decision := range map[string]string{"rm x -fr": "deny", "kubectl -n prod delete pod a": "deny", "npx prisma migrate": "deny", "rm -- -rf": "allow"} {
				payload := fmt.Sprintf(`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":%q},"cwd":%q}`, line, w.Project)
				w.WithStdin(payload).Sbx("hook", agent).OK().StdoutHas(`"permissionDecision":"` + decision + `"`)
			}
		}
	})
}
