package gitrepo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// site is a scratch home whose layouts real git makes.
type site struct {
	*testing.T
	home string
}

func newSite(t *testing.T) site {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := site{t, home}
	s.sh(`git config --global user.name Dev; git config --global user.email dev@example.com
		git config --global protocol.file.allow always
		git init -q -b main app; git -C app commit -q --allow-empty -m first`)
	return s
}

func (s site) sh(script string) string {
	s.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = s.home, []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (s site) options(workspace string) Site {
	workspace = filepath.Join(s.home, workspace)
	return Site{Workspace: workspace, Dir: workspace, Home: s.home, Env: map[string]string{"GIT_CONFIG_SYSTEM": "/dev/null"}}
}

// view is a repository as one run sees it.
type view struct {
	site
	*Repo
	files *access.Rules
}

func (s site) inspect(workspace string) view { return s.inspectWith(s.options(workspace)) }

func (s site) inspectWith(options Site) view {
	s.Helper()
	repo, err := Inspect(options, safefile.NewResolver("", options.Workspace))
	if err != nil {
		s.Fatal(err)
	}
	rules := []access.Rule{{Path: options.Workspace, Effect: access.AllowWrite, Class: access.Named}}
	for _, rule := range repo.Rules {
		rule.Path = filepath.Clean(rule.Path)
		rules = append(rules, rule)
		if rule.Path, err = filepath.EvalSymlinks(rule.Path); err == nil {
			rules = append(rules, rule)
		}
	}
	return view{s, repo, access.NewRules(rules, false)}
}

func (v view) want(op access.Op, allowed bool, paths string) {
	v.Helper()
	for path := range strings.FieldsSeq(paths) {
		if verdict := v.files.Decide(op, filepath.Join(v.home, path)); verdict.Allowed != allowed {
			v.Errorf("%s %s: allowed = %v, by %s", op, path, verdict.Allowed, verdict.Rule)
		}
	}
}

func TestGuardsOfAPlainRepository(t *testing.T) {
	s := newSite(t)
	s.sh(`cd app; mkdir scripts; touch scripts/check; ln -s ../../scripts/check .git/hooks/pre-push
		git config include.path ../shared.cfg; git config 'includeIf.onbranch:x.path' ../absent.cfg
		printf '[core]\nhooksPath = .husky/_\n[include]\npath = deeper.cfg\npath = shared.cfg\n' >shared.cfg`)
	v := s.inspect("app")
	v.want(access.Write, false, `app/.git/config app/.git/config.worktree app/.git/commondir app/.git/hooks/pre-commit app/HEAD
		app/scripts/check app/shared.cfg app/absent.cfg app/deeper.cfg app/.husky/_/pre-commit app/.husky/pre-commit`)
	v.want(access.Write, true, "app/.git/index app/.git/HEAD app/.git/config.lock app/scripts/other app/config app/sub/.git/config app/.git/worktrees/new")
}

func TestHooksPathAtTheRootGuardsEachHook(t *testing.T) {
	s := newSite(t)
	s.sh(`git -C app config core.hooksPath .`)
	v := s.inspect("app")
	v.want(access.Write, false, "app/pre-commit app/post-checkout")
	v.want(access.Write, true, "app/main.go app/.git/index")
}

func TestRepositoryConfigGrantsNothing(t *testing.T) {
	s := newSite(t)
	s.sh(`touch notes; mkdir docs; cd app; git config include.path ~/notes; git config core.excludesFile ~/notes; git config core.hooksPath ~/docs`)
	s.inspect("app").want(access.Read, false, "notes docs")
}

func TestUserConfig(t *testing.T) {
	s := newSite(t)
	s.sh(`mkdir -p .config/git hooks; touch notes ignore .git-credentials .config/git/credentials .config/git/ignore .config/git/config
		printf '[include]\npath = deep\n' >work; printf '[core]\nexcludesFile = ~/ignore\nhooksPath = ~/hooks\n' >deep
		git config --global 'includeIf.gitdir:~/app/.path' '~/work'
		git config --global include.path '~/app/dotfile'; printf '[include]\npath = ~/notes\n' >app/dotfile
		git config --global init.templateDir '~'`)
	v := s.inspect("app")
	v.want(access.Read, true, ".gitconfig .config/git/config .config/git/ignore work deep ignore hooks/pre-commit")
	v.want(access.Read, false, "notes .git-credentials .config/git/credentials")
	v.want(access.Write, false, "app/dotfile")
	if got := v.ExcludesFile(); got != s.home+"/ignore" {
		t.Errorf("ExcludesFile() = %q", got)
	}
}

func TestLinkedWorktree(t *testing.T) {
	s := newSite(t)
	s.sh(`cd app; git worktree add -q ../one; git worktree add -q ../two; git worktree add -q inner`)
	v := s.inspect("one")
	v.want(access.Write, true, "app/.git/objects/x app/.git/packed-refs.lock app/.git/worktrees/one/index.lock")
	v.want(access.Write, false, `one/.git app/.git/config app/.git/hooks/x app/.git/index app/.git/HEAD app/.git/worktrees/one/commondir
		app/.git/worktrees/one/gitdir app/.git/worktrees/one/config.worktree app/.git/worktrees/two/commondir`)
	v.want(access.Read, false, "app/file two/file")
	s.inspect("app").want(access.Write, false, "app/.git/worktrees/two/config.worktree")
	inner := s.options("app")
	inner.Dir += "/inner"
	s.inspectWith(inner).want(access.Write, false, "app/inner/.git app/.git/worktrees/inner/commondir")

	options := s.options("one")
	options.ReadOnly = true
	v = s.inspectWith(options)
	v.want(access.Read, true, "app/.git/objects")
	v.want(access.Write, false, "app/.git/objects")
}

func TestWorktreesInsideABareRepository(t *testing.T) {
	s := newSite(t)
	s.sh(`git clone -q --bare app bare.git; cd bare.git; git worktree add -q one; git worktree add -q two`)
	v := s.inspect("bare.git/one")
	v.want(access.Write, true, "bare.git/objects/x bare.git/one/file")
	v.want(access.Write, false, "bare.git/config bare.git/hooks/x")
	v.want(access.Read, false, "bare.git/two/file")
	s.inspect("bare.git").want(access.Write, false, "bare.git/config bare.git/hooks/x bare.git/.git")
}

func TestForgedPointersOpenNothing(t *testing.T) {
	for name, forge := range map[string]string{
		"to a repository":          `echo "gitdir: $HOME/app/.git" >evil/.git`,
		"to another's worktree":    `git -C app worktree add -q ../one; cp one/.git evil/.git`,
		"as a link":                `ln -s ../app/.git evil/.git`,
		"through its own git dir":  `mkdir evil/g; echo 'gitdir: g' >evil/.git; echo ../../app/.git >evil/g/commondir; echo "$HOME/evil/.git" >evil/g/gitdir; cp app/.git/HEAD evil/g`,
		"by commondir":             `git init -q evil; echo "$HOME/app/.git" >evil/.git/commondir`,
		"through a link it placed": `git -C app worktree add -q ../evil/one; cp evil/one/.git evil; rm -r evil/one; ln -s . evil/one`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.sh("mkdir evil; " + forge)
			s.inspect("evil").want(access.Read, false, "app/.git/objects app/.git/config")
		})
	}
}

func TestSubmodules(t *testing.T) {
	s := newSite(t)
	s.sh(`git clone -q app leaf; git clone -q app lib; git -C lib submodule -q add ../leaf; git -C lib commit -qm leaf
		cd app; git submodule -q add ~/lib libs/hooks; git submodule -q update --init --recursive
		git clone -q ../leaf embedded; git submodule -q add ../leaf embedded
		git config -f .gitmodules submodule.later.path later`)
	guarded := `app/libs/hooks/.git app/libs/hooks/leaf/.git app/.git/modules/libs/hooks/config app/.git/modules/libs/hooks/hooks/x
		app/.git/modules/libs/hooks/modules/leaf/config`
	v := s.inspect("app")
	v.want(access.Write, false, guarded+" app/embedded/.git/config")
	v.want(access.Write, true, "app/later/.git app/.git/modules/later app/libs/hooks/file app/.git/modules/libs/hooks/index app/embedded/.git/index")

	v = s.inspect("app/libs/hooks")
	v.want(access.Write, true, "app/.git/modules/libs/hooks/index")
	v.want(access.Write, false, "app/.git/modules/libs/hooks/config app/.git/index")

	s.sh(`cd app; rm .gitmodules .git/modules/libs/hooks/HEAD`)
	s.inspect("app").want(access.Write, false, guarded)
}

func TestManyWorktreesShareOneGuard(t *testing.T) {
	s := newSite(t)
	s.sh(`cd app; git worktree add -q ../own; git worktree add -q inner`)
	for i := range 300 {
		dir := fmt.Sprintf("%s/app/.git/worktrees/w%d", s.home, i)
		if err := os.CopyFS(dir, os.DirFS(s.home+"/app/.git/worktrees/own/logs")); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(dir+"/gitdir", fmt.Appendf(nil, "%s/w%d/.git\n", s.home, i), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	v := s.inspect("own")
	v.want(access.Write, true, "app/.git/worktrees/own/index")
	v.want(access.Write, false, "app/.git/worktrees/w7/commondir app/.git/worktrees/own/commondir")
	if len(v.Rules) > 30 {
		t.Errorf("%d rules", len(v.Rules))
	}
	options := s.options("app")
	options.Dir += "/inner"
	v = s.inspectWith(options)
	v.want(access.Write, true, "app/.git/worktrees/inner/index")
	v.want(access.Write, false, "app/.git/worktrees/own/index app/inner/.git")
}

func TestPartOfACheckout(t *testing.T) {
	s := newSite(t)
	s.sh(`mkdir app/web; git -C app config core.hooksPath web/hooks`)
	v := s.inspect("app/web")
	v.want(access.Write, false, "app/web/hooks/pre-commit")
	v.want(access.Read, false, "app/.git/objects")
}

func TestUnreadableConfigIsRefusedWithoutBlocking(t *testing.T) {
	s := newSite(t)
	if err := syscall.Mkfifo(s.home+"/app/.git/config.worktree", 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Inspect(s.options("app"), safefile.NewResolver("")); err == nil || !strings.Contains(err.Error(), "config.worktree") {
		t.Errorf("error = %v", err)
	}
}

func TestParserAgreesWithGit(t *testing.T) {
	s := newSite(t)
	for _, text := range []string{
		"\ufeff[Core]\r\n\tHooksPath = a b  # comment\r\n bare\r\n",
		"[a \"B\\\"c\\d\"] k = \" x;#\" y\\\n z\\t\\\\ ; c\n[a.B]k=\n[a.b \"C\"]\nk = 1",
		"# only\n; comments\n[a]\n[b] [c] k-1=v\"\"\n",
		"[a]\nk = \"open\n", "[a]\nk = \\x\n", "[a\nk=v", "[a \"b\" ]\nk=v", "[]\nk=v", "[a]\n1k=v", "[a]\nk v",
	} {
		if err := os.WriteFile(s.home+"/sample", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		want := s.sh(`git config -f sample --list >list 2>/dev/null && cat list || echo error`)
		entries, err := parseConfig(text)
		got := ""
		for _, e := range slices.DeleteFunc(entries, func(e entry) bool { return e.key == "" }) {
			got += strings.TrimSuffix(e.section+"."+e.subsection, ".") + "." + e.key
			if !e.bare {
				got += "=" + e.value
			}
			got += "\n"
		}
		if err != nil {
			got = "error\n"
		}
		if got != want {
			t.Errorf("%q:\n got %q\nwant %q", text, got, want)
		}
	}
}
