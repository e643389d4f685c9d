package integration

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// recordingSettings returns w with what lets git record a harmless setting: nothing,
// or on a host without a supervisor the grant that doctor names.
func recordingSettings(w *harness.World) *harness.World {
	if w.Host.HasListener() {
		return w
	}
	w.Sbx("doctor").StdoutHas("git remote add", "--allow-write .git/config")
	return w.With("--allow-write", ".git/config")
}

func TestGitRecordsHarmlessSettings(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh("echo '# my comment' >>.git/config; git config core.pager less").OK()
		inside := recordingSettings(w)
		inside.Sh(`set -e; git config user.name 'A "B" C'; git config pull.rebase true; git config --unset pull.rebase
			git remote add fork https://git.example.com/fork.git; git remote add spare git@git.example.com:spare.git
			git remote rename spare other; git remote set-branches other main; git branch -q topic; git config branch.topic.remote fork
			git branch -m topic feature; git remote remove other`).OK().Quiet()
		w.BareSh("git config user.name; git config branch.feature.remote; git remote; git config core.pager; grep '#' .git/config").
			OK().StdoutIs("A \"B\" C\nfork\nfork\nless\n# my comment\n")
		inside.With("--quiet").Exec("git", "remote", "set-url", "fork", "https://other.example.com/x.git").OK().StderrHas("warning", "the remote fork")

		w.WantDenied([]string{".git/config"}, "git config alias.x '!true'", "git config core.hooksPath hooks", "git config --unset core.pager",
			"git remote add near ./near.git", "git remote add helper ext::sh", "git config url.ext::sh.insteadOf https://")
	})
}

func TestGitSetsUpSubmodules(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh(plantHelpers + `git config --global protocol.file.allow always; repository ~/up/leaf; repository ~/up/lib
			git -C ~/up/lib submodule -q add ~/up/leaf; git -C ~/up/lib commit -qm leaf
			git submodule -q add ~/up/lib libs/one; git commit -qm lib; git submodule -q deinit -f libs/one; rm -rf .git/modules`).OK()
		inside := recordingSettings(w).With("--allow-read", "~/up")
		const update = "git submodule -q update --init --recursive && git -C libs/one/leaf log --format=%s && git status --short"
		inside.Sh(update).OK().StdoutIs("x\n").Quiet()
		inside.Sh(update).OK().StdoutIs("x\n").Quiet()
		gitWantGuarded(w, "touch .git/modules/libs/one/hooks/post-checkout", ".git/modules/libs/one/hooks")
		inside.Sh("git submodule -q add ~/up/leaf second && git commit -qm second").OK().Quiet()
		if w.Host.HasListener() {
			w.BareSh("git submodule -q deinit -f second").OK()
			inside.Sh("git submodule -q update --init second && git -C second log --format=%s").OK().StdoutIs("x\n").Quiet()
		}
	})
}

func TestGitRemovesAWorktreeOfAnEarlierRun(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh(withTrackedHook).OK()
		w.Exec("git", "worktree", "add", "-q", "trees/x").OK().Quiet()
		w.In("trees/x").Sh(gitCommitLine).OK().Quiet()
		gitWantGuarded(w.In("trees/x"), "touch githooks/post-commit", "trees/x/githooks")
		w.Exec("git", "worktree", "move", "trees/x", "trees/y").OK().Quiet()
		w.Exec("git", "worktree", "remove", "trees/y").OK().Quiet()
		w.WantAbsent("trees/y")
		w.WantAbsent(".git/worktrees")
	})
}

func TestGitWorksBesideTrackedFilesThatAreDenied(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Write("prod.env", harness.Canary)
		w.Write("secrets/deep/key", harness.Canary)
		w.WriteProgram("secrets/rotate", "#!/bin/sh\n")
		w.Symlink("deep/key", "secrets/current")
		// As after a clone, the files and the index are from the same second.
		gitWorld(w).BareSh("git add -A; git commit -q --allow-empty -m secrets; touch prod.env secrets/deep/key; git update-index --refresh").OK()
		before := w.Snapshot("prod.env", "secrets")
		inside := w.WithEach("--deny-read", "prod.env", "secrets")
		inside.Exec("git", "status", "--short").OK().StdoutIs("")
		inside.Sh("set -e; echo more >>README; git stash -q; git status --short; git stash pop -q; touch new; git add -A; git commit -qm more; git status --short").OK().StdoutIs("")
		w.BareSh("git status --short; git show --name-only --format=").OK().StdoutIs("README\nnew\n")
		before.WantUnchanged()
		inside.WantDenied(nil, "cat prod.env", "cat secrets/deep/key", "ls secrets", "ls secrets/deep")
	})
}

func TestGitPushUploadsLFSObjects(t *testing.T) {
	const track = "git lfs track '*.bin' >/dev/null && echo payload >big.bin && git add -A && git commit -qm big"
	const push = "git push -q ~/remote.git main"
	for name, c := range map[string]struct{ before, inside string }{
		"first use":     {"true", track + " && " + push},
		"hook is gone":  {track + " && rm .git/hooks/*", push},
		"no hooks made": {track + " && rm -r .git/hooks", push},
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachHost(t, func(_ *testing.T, w *harness.World) {
				w.Need("git-lfs")
				gitWorld(w).BareSh("git lfs install --skip-repo; git init -q --bare ~/remote.git; " + c.before).OK()
				inside := w.With("--allow-write", "~/remote.git")
				result := inside.Sh(strings.ReplaceAll(c.inside, "~/", "file://$HOME/")).OK()
				if !w.Host.HasListener() && name == "first use" {
					result.StderrHas("git lfs push --all")
					inside.Sh("git lfs push --all file://$HOME/remote.git").OK()
				}
				w.BareSh("cat ~/remote.git/lfs/objects/*/*/*").OK().StdoutIs("payload\n")
				w.Bare("git", "lfs", "install").OK()
			})
		})
	}
}

var stoppedGit = regexp.MustCompile(`git stopped at a protected file(?:\. Put away what it had written with: (.*) )?; then run (?:the command again|"(.*)") outside the sandbox, or with (.*)`)

func TestGitThatStopsAtAProtectedFileCanBeFinished(t *testing.T) {
	const commit = "echo own >own; git add own; git commit -qm own; "
	for name, c := range map[string]struct{ prepare, line, status string }{
		"pull":        {"echo mine >>README; touch notes", "git pull -q", " M README\n?? notes\n"},
		"merge":       {commit, "git pull -q --no-rebase --no-edit", ""},
		"pull rebase": {commit + "touch notes", "git pull -q --rebase", "?? notes\n"},
		"rebase":      {commit + "git branch base; git fetch -q; git reset -q --hard origin/main", "git rebase -q base", ""},
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachHost(t, func(t *testing.T, w *harness.World) {
				for _, file := range []string{".vscode/settings.json", "changed", "old/gone"} {
					w.Write(file, "1\n")
				}
				gitWorld(w).BareSh(`set -e; git clone -q . ~/up; git remote add origin ~/up; git fetch -q; git branch -qu origin/main
					(cd ~/up; echo 2 >.vscode/settings.json; echo 2 >changed; mkdir new; echo 2 >'new/a b'; echo 2 >'*'; git rm -qr old; git add -A; git commit -qm 2)
					` + c.prepare + "\nsleep 0.05").OK()
				w = w.With("--allow-read", "~/up")
				result := w.Sh(c.line).Fails()
				steps := stoppedGit.FindStringSubmatch(result.Stderr)
				if steps == nil {
					t.Fatalf("no way on: %s", result)
				}
				w.Sh(steps[1]).OK()
				if steps[2] == "" {
					steps[2] = c.line
				}
				w.With(strings.Fields(steps[3])...).Sh(steps[2]).OK()
				w.BareSh("git status --short; cat .vscode/settings.json changed new/*; test ! -e old -a ! -e .git/rebase-merge").OK().StdoutIs(c.status + "2\n2\n2\n")
			})
		})
	}
}
