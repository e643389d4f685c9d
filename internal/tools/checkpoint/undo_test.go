package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile/access"
)

func TestUndoRefusesFilesThatChangedAgain(t *testing.T) {
	for later, conflict := range map[string]string{
		"echo mine >edited":       "edited has changed since",
		"chmod +x edited":         "edited has changed since",
		"rm edited":               "edited has been deleted since",
		"echo mine >added":        "added has changed since",
		"echo mine >deleted":      "deleted has changed since",
		"mkdir deleted":           "deleted has changed since",
		"rm -r dir; ln -s .. dir": "dir has changed since",
	} {
		t.Run(later, func(t *testing.T) {
			f := newFixture(t)
			f.sh("mkdir dir; echo old | tee edited deleted dir/file")
			before := f.picture()
			f.run("echo new | tee edited added dir/file; rm deleted")
			f.sh(later)
			mine := f.picture()
			_, err := f.tryUndo(Latest, false)
			if !errors.Is(err, ErrConflict) {
				t.Fatalf("got %v, want a conflict", err)
			}
			wantText(t, err.Error(), conflict)
			f.wantPicture("after the refusal", mine)
			_, err = f.tryUndo(Latest, true)
			must(t, err)
			f.wantPicture("after --force", before)
			f.undo(Latest)
			f.wantPicture("after undoing that", mine)
		})
	}
}

func TestUndoLeavesUnrelatedLaterWork(t *testing.T) {
	f := newFixture(t)
	f.sh("echo old | tee a b")
	f.run("echo new >a; mkdir made; echo new >made/theirs")
	f.sh("echo mine | tee b made/mine")
	f.undo(Latest)
	if got := f.sh("grep -r . * | sort"); got != "a:old\nb:mine\nmade/mine:mine\n" {
		t.Errorf("left %q", got)
	}
}

func TestUndoStopsIfAFileChangesWhileItAsks(t *testing.T) {
	f := newFixture(t)
	f.run("echo new >a")
	plan, err := f.PlanUndo(Latest, nil)
	must(t, err)
	f.sh("echo mine >a")
	for _, force := range []bool{false, true} {
		if _, err := f.Undo(plan, force); !errors.Is(err, ErrConflict) {
			t.Errorf("force %v: got %v, want a conflict", force, err)
		}
	}
	f.wantFile("a", "mine\n")
}

func TestUndoStopsAtAFileThatChangesWhileItWrites(t *testing.T) {
	for _, damage := range []string{"echo new >z", "rm z"} {
		f := newFixture(t)
		f.sh("echo old | tee a z")
		f.run("echo new >a; " + damage)
		f.beforeWrite = func() { f.sh("echo own >z") }
		_, err := f.tryUndo(Latest, false)
		wantText(t, fmt.Sprint(err), "z: changed while the undo was at work")
		f.wantFile("z", "own\n")
	}
}

func TestUndoOfSomePaths(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir -p src/gone; echo old | tee src/a src/ab src/gone/x src/gone/y b")
	f.run("echo new | tee src/a src/ab b; rm -r src/gone")
	f.sh("echo mine >b")
	f.undo(1, "src/a", "src/gone/x")
	if got := f.sh("grep -r . * | sort"); got != "b:mine\nsrc/a:old\nsrc/ab:new\nsrc/gone/x:old\n" {
		t.Errorf("left %q", got)
	}
	f.undo(1, "src")
	f.wantFile("src/gone/y", "old\n")
	for path, want := range map[string]string{"typo": "holds no change to typo", "../x": "outside the workspace"} {
		_, err := f.tryUndo(1, false, path)
		wantText(t, fmt.Sprint(err), want)
	}
}

func TestUndoFollowsNoLinkOutOfTheWorkspace(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir dir ../outside; echo secret >../outside/file; chmod 600 ../outside/file; echo old | tee dir/file link hard")
	before, outside := f.picture(), describe(t, f.home+"/outside", true)
	f.run("rm -r dir link hard; ln -s ../outside dir; ln -s ../outside/file link; ln -s ../outside/file .gitignore")
	if patch := f.changes(Latest).PatchText(false); strings.Contains(patch, "secret") {
		t.Errorf("the patch shows a file outside:\n%s", patch)
	}
	f.sh("ln ../outside/file hard")
	_, err := f.tryUndo(Latest, true)
	must(t, err)
	f.wantPicture("after undo", before)
	if !maps.Equal(outside, describe(t, f.home+"/outside", true)) {
		t.Error("files outside the workspace changed")
	}
}

func TestALinkSwappedInDuringAnUndoIsNotFollowed(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir z ../outside; echo old | tee a z/file")
	f.run("echo new | tee a z/file")
	f.beforeWrite = func() { f.sh("test -L z || { rm -r z; ln -s ../outside z; }") }
	_, err := f.tryUndo(Latest, false)
	wantText(t, fmt.Sprint(err), "stopped midway")
	if got := f.sh("ls -A ../outside"); got != "" {
		t.Errorf("wrote %q outside the workspace", got)
	}
}

func TestAWorkspaceReplacedByALinkIsRefused(t *testing.T) {
	f := newFixture(t)
	f.run("touch a")
	f.sh("cd ..; mv project moved; ln -s moved project")
	_, err := f.tryUndo(Latest, true)
	wantText(t, fmt.Sprint(err), "replaced by a link")
}

func TestUndoLeavesProtectedPathsUnlessNamed(t *testing.T) {
	f := newFixture(t)
	f.sh("echo loose >policy; echo old >a")
	f.deny(access.DenyWrite, "policy")
	f.run("echo tight >policy; echo new >a")
	plan, err := f.tryUndo(1, true, ".")
	must(t, err)
	wantText(t, plan.Text(), "policy: the policy protects it")
	f.wantFile("a", "old\n")
	f.wantFile("policy", "tight\n")
	f.undo(1, "policy")
	f.wantFile("policy", "loose\n")
}

func TestUndoAndIgnoredFiles(t *testing.T) {
	f := newFixture(t)
	f.sh(`printf '*.log\nbuild/\n' >.gitignore; echo old | tee build kept.log`)
	f.run("rm build; mkdir build new; echo new | tee build/out.log new/a new/a.log kept.log")
	plan := f.undo(Latest)
	wantText(t, plan.Text(), "new: it holds files that the checkpoint does not cover", "network requests, commits, or changes to ignored files")
	if got := f.sh("grep -r . * | sort"); got != "build:old\nkept.log:new\nnew/a.log:new\n" {
		t.Errorf("left %q", got)
	}
	f.undo(Latest)
	f.wantFile("build/out.log", "new\n")
}

func TestUndoTouchesNothingOfGitsAndRunsNothing(t *testing.T) {
	f := newFixture(t)
	f.sh("git init -qb main; echo old >a; git add a; git commit -qm one; echo stashed >a; git stash -q; echo staged >a; git add a; echo old >a")
	var gitDir picture
	f.around(func() {
		f.sh(`echo new >a; git commit -qam two; printf '#!/bin/sh\ntouch %s/ran\n' "$HOME" >../trap; chmod +x ../trap
			for key in core.fsmonitor filter.x.clean filter.x.smudge diff.external; do git config $key "$HOME/trap"; done
			mkdir -p .git/hooks; cp ../trap .git/hooks/post-checkout; echo '* filter=x' >.gitattributes`)
		gitDir = describe(t, f.root+"/.git", true)
	})
	wantText(t, f.changes(Latest).Text(), "HEAD moved from main (")
	wantText(t, f.undo(Latest).Text(), "is not moved back")
	f.wantFile("a", "old\n")
	if !maps.Equal(gitDir, describe(t, f.root+"/.git", true)) {
		t.Error(".git changed")
	}
	f.sh("test ! -e ../ran; git status >/dev/null 2>&1 || true; test -e ../ran")
}

func TestNestedRepositories(t *testing.T) {
	t.Run("a new one is removed and can be put back", func(t *testing.T) {
		f := newFixture(t)
		f.sh("echo '*.sample' >.gitignore")
		before := f.picture()
		f.run("git init -q sub; echo x >sub/a")
		after := f.picture()
		f.wantChanged("A:sub/.git A:sub/a")
		f.undo(Latest)
		f.wantPicture("after undo", before)
		f.undo(Latest)
		f.wantPicture("after undoing that", after)
	})
	t.Run("a moved one keeps its history", func(t *testing.T) {
		f := newFixture(t)
		f.sh("git init -q sub; cd sub; echo x >a; git add a; git commit -qm history")
		f.run("mv sub moved")
		wantText(t, f.undo(Latest).Text(), "moved/.git: it may be a repository that was moved", "sub/.git: a checkpoint holds no copy")
		f.wantFile("sub/a", "x\n")
		wantText(t, f.sh("git -C moved log"), "history")
	})
	t.Run("the workspace's own is never removed", func(t *testing.T) {
		f := newFixture(t)
		f.run("git init -q")
		wantText(t, f.undo(Latest).Text(), ".git: sbx never removes")
		f.sh("test -f .git/HEAD")
	})
}

func TestFilesTooLargeToCopy(t *testing.T) {
	f := newFixture(t)
	f.store.limits.file = 10
	f.sh("echo a long line of text | tee big same; echo old >small")
	f.run("echo more >>big; echo a long line of text >small")
	f.wantChanged("M:big M:small")
	plan, err := f.tryUndo(Latest, false)
	wantText(t, fmt.Sprint(err), "small is too large")
	wantText(t, plan.Text(), "big: it was too large")
	_, err = f.tryUndo(Latest, true)
	must(t, err)
	f.wantFile("small", "old\n")
}

func TestADamagedStoreChangesNothing(t *testing.T) {
	for _, content := range []string{"old", "new"} {
		f := newFixture(t)
		f.sh("echo first >a; echo old >z")
		f.run("echo second >a; echo new >z")
		after := f.picture()
		f.sh("echo bad >$(grep -rlx " + content + " ../state/checkpoints/objects)")
		if content == "new" { // still in the workspace, so the store heals
			f.undo(Latest)
			f.wantFile("z", "old\n")
			f.undo(Latest)
			f.wantPicture("after undoing the undo", after)
			continue
		}
		_, err := f.tryUndo(Latest, false)
		wantText(t, fmt.Sprint(err), "damaged", "nothing was changed")
		f.wantPicture("after the refusal", after)
	}
}

func TestACopyThatCannotBeOpenedIsKept(t *testing.T) {
	asUser(t)
	f := newFixture(t)
	must(t, os.WriteFile(f.root+"/a", []byte("old"), 0o644))
	f.around(func() { must(t, os.Remove(f.root+"/a")) })
	only := f.store.objectPath(sha256.Sum256([]byte("old")))
	must(t, os.Chmod(only, 0))
	_, err := f.tryUndo(Latest, false)
	wantText(t, fmt.Sprint(err), "permission denied", "nothing was changed")
	must(t, os.Chmod(only, 0o600))
	f.undo(Latest)
	f.wantFile("a", "old")
}

func TestRunsThatOverlapOrNeverEnd(t *testing.T) {
	f := newFixture(t)
	first, err := f.begin([]string{"server"})
	must(t, err)
	f.run("echo x >a")
	wantText(t, f.changes(2).Text(), "Checkpoint 1 ran at the same time")
	wantText(t, f.changes(1).Text(), "still running", " A a ")
	_, err = f.tryUndo(1, true)
	wantText(t, fmt.Sprint(err), "still running")

	must(t, first.alive.Close()) // as when sbx is killed
	third, err := f.begin([]string{"killed"})
	must(t, err)
	f.sh("echo x >b")
	must(t, third.alive.Close())
	list, err := f.List()
	must(t, err)
	var states []State
	for _, s := range list.Checkpoints {
		states = append(states, s.State)
	}
	if !slices.Equal(states, []State{Interrupted, Complete, Interrupted}) {
		t.Errorf("states %v", states)
	}
	wantText(t, f.undo(Latest).Text(), "did not see the command end", "remove    b")
	f.wantFile("a", "x\n")
}

func TestRootGivesRestoredFilesToTheWorkspacesOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	f := newFixture(t)
	f.sh("mkdir d; touch d/a; ln -s a d/l; chown -hR 4242:4242 .")
	f.run("rm -r d")
	f.undo(Latest)
	if got := f.sh("test -f d/a; find . ! -user 4242"); got != "" {
		t.Errorf("not the owner's: %s", got)
	}
}
