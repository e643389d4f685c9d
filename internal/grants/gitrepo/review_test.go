package gitrepo

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbx-run/sbx/internal/grants/aftermath"
	"github.com/sbx-run/sbx/profile/access"
)

// after runs a script as if it were the command, and returns the review's warnings.
func (v view) after(script string) (texts []string) {
	v.Helper()
	before := v.Baseline()
	time.Sleep(25 * time.Millisecond) // files take their times from a coarse clock
	run := aftermath.Run{Started: time.Now(), Files: v.files, Workspace: v.Repo.site.Workspace, Cache: v.home + "/cache"}
	time.Sleep(25 * time.Millisecond)
	v.sh(script)
	for _, warning := range Review(before, run) {
		texts = append(texts, warning.Text)
	}
	return texts
}

func (v view) wantWarning(script, text string) {
	v.Helper()
	if got := v.after(script); len(got) != min(len(text), 1) || text != "" && !strings.Contains(got[0], text) {
		v.Errorf("after %s\nwant one warning with %q, got %q", script, text, got)
	}
}

func TestNewRepositoryIsJudgedByContent(t *testing.T) {
	for command, config := range map[string]string{"git init -q": ".git/config", "git init -q --bare": "config"} {
		t.Run(command, func(t *testing.T) {
			s := newSite(t)
			s.sh("mkdir new harmless")
			s.inspect("harmless").wantWarning("cd harmless; "+command+"; git config user.name X; git remote add origin https://example.com/x.git", "")
			v := s.inspect("new")
			v.want(access.Write, true, "new/.git/config new/.git/hooks/x new/HEAD")
			v.wantWarning("cd new; "+command+"; git config core.pager x; git config user.name Kept", "unreviewed git settings (core.pager)")
			if got := s.sh("cd new; git config core.pager || git config user.name; git config -f " + config + AsideMark + "* core.pager"); got != "Kept\nx\n" {
				t.Errorf("the configs hold %q", got)
			}
			s.inspect("new").wantWarning("true", "")
		})
	}
}

func TestNewGitlinkIsFoundInEveryKindOfIndex(t *testing.T) {
	for _, kind := range []string{"--index-version 2", "--index-version 3", "--index-version 4", "--split-index"} {
		t.Run(kind, func(t *testing.T) {
			s := newSite(t)
			s.sh(`git clone -q app lib; cd app; git submodule -q add ~/lib known; touch nested; git add nested`)
			v := s.inspect("app")
			v.wantWarning(`cd app; touch a m`+strings.Repeat("x", 200)+`; git add -N .; git update-index `+kind, "")
			// In a split index this replaces a shared entry, and has no path of its own.
			v.wantWarning(`cd app; rm nested; git clone -q ~/lib nested; git -C nested config core.pager x
				git -c splitIndex.maxPercentChange=100 update-index --cacheinfo "160000,$(git rev-parse HEAD),nested"`, "nested/.git/config")
		})
	}
}

func TestPlantedConfigCannotGetOtherFilesSetAside(t *testing.T) {
	s := newSite(t)
	s.sh("mkdir new")
	s.inspect("new").wantWarning(`cd new; git init -q; mkdir src; echo x | tee README src/main src/pre-commit
		git config core.hooksPath src; git config core.fsmonitor src/main; git config include.path ../README`, "core.fsmonitor, core.hookspath, include.path")
	s.sh("cd new; ls README src/main src/pre-commit")
}

func TestLinkedConfigIsNeitherCopiedNorShown(t *testing.T) {
	s := newSite(t)
	s.sh(`mkdir new; printf '[secret]\nname = value\n' >private`)
	got := s.inspect("new").after("cd new; git init -q; ln -sf ~/private .git/config")
	if _, err := os.Lstat(s.home + "/new/.git/config"); len(got) != 1 || strings.Contains(got[0], "secret") || err == nil {
		t.Errorf("warnings %q, error %v", got, err)
	}
}

func TestUsersOwnTemplatesAndChangesStay(t *testing.T) {
	s := newSite(t)
	s.sh(`mkdir -p new template/hooks; echo mine >template/hooks/pre-commit; git config --global init.templateDir '~/template'`)
	s.inspect("new").wantWarning("git init -q new; ls new/.git/hooks/pre-commit", "")
	// As if the user set up husky in another terminal while the command ran.
	s.inspect("app").wantWarning("cd app; git config core.hooksPath githooks; mkdir githooks; touch githooks/pre-push", "review it")
	s.sh("ls app/githooks/pre-push; git -C app config core.hooksPath")
}

func TestHarmlessSettings(t *testing.T) {
	for want, lines := range map[bool][]string{
		true: {
			"user.name=X", "core.bare=false", "core.fsmonitor=false", "remote.o.fetch=+refs/*:refs/*", "branch.a.b.merge=refs/heads/x", "submodule.x.update=none",
			"remote.o.url=https://example.com/x.git", "remote.o.url=git@example.com:a/b.git", "remote.o.url=ssh://example.com/x", "remote.o.url=../x", "remote.o.url=file:///x",
			"filter.lfs.clean=git-lfs clean -- %f", "remote.origin.promisor=true", "extensions.partialclone=origin", "core.commentchar=;",
		},
		false: {
			"core.pager=x", "core.fsmonitor=x", "core.worktree=/", "alias.x=status", "include.path=x", "hook.x.command=y", "submodule.x.update=!y", "unknown.key=1",
			"remote.o.url=ext::sh", "remote.o.url=other://x", "remote.o.url=-oProxyCommand=x", "remote.o.url=ssh://-oProxyCommand=x", "branch.x.remote=ext::sh",
			"remote.o.url=~other/x", "remote.o.vcs=x", "filter.lfs.clean=git-lfs clean -- %f; x", "url.x.insteadof=y", "extensions.refstorage=files:///x", "user.signingkey=x",
			"remote.--all.promisor=true", "remote.other::x.fetch=y", "extensions.partialclone=--all", "extensions.partialclone=other::x", "core.commentchar= x y",
		},
	} {
		for _, line := range lines {
			name, value, _ := strings.Cut(line, "=")
			parts := strings.Split(name, ".")
			if isHarmless(entry{section: parts[0], subsection: strings.Join(parts[1:len(parts)-1], "."), key: parts[len(parts)-1], value: value}) != want {
				t.Errorf("%s: want harmless to be %t", line, want)
			}
		}
	}
	for _, key := range commandKeys {
		section, name, _ := strings.Cut(key, ".")
		if isHarmless(entry{section: section, key: name, value: "x"}) {
			t.Errorf("%s names a command, and counts as harmless", key)
		}
	}
}

func TestScriptsInCommandLines(t *testing.T) {
	for line, want := range map[string][]string{
		"tools/watch --quiet":                          {"tools/watch"},
		`"my tools/a" %f | sed s/a/b/ >out/log`:        {"my tools/a"},
		"env A=1 python3 -u clean.py data/x":           {"clean.py"},
		`sh -c './a && bash b'`:                        {"./a", "b"},
		`"$(git rev-parse --show-toplevel)/tools/x" y`: {"./tools/x"},
		`f() { $HOME/bin/x "$@"; }; f`:                 {"~/bin/x"},
		"git log origin/main":                          nil,
		"python -m tool x":                             nil,
		`sh -c "$1"`:                                   nil,
		`sh ""`:                                        nil,
	} {
		if got := scriptsIn(line, 0); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestSummaryOfALargeIndexFollowsIt(t *testing.T) {
	s := newSite(t)
	s.sh(`cd app; blob=$(git hash-object -w /dev/null); seq -f "100644 $blob	f%g" 1100 | git update-index --index-info; git init -q sub; sleep 0.1`)
	site := s.options("app")
	site.State = s.home + "/state"
	s.inspectWith(site).want(access.Write, true, "app/sub/.git/config")
	s.sh(`ls state/indexes/*; cd app; git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),sub"; sleep 0.1`)
	for range 2 {
		s.inspectWith(site).want(access.Write, false, "app/sub/.git/config")
	}
}
