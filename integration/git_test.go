package integration

import (
	"fmt"
	"net"
	"os/exec"
	"os/user"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const gitCommitLine = "echo more >>README && git commit -qam inside"

func gitWorld(w *harness.World) *harness.World {
	w.Need("git")
	w.GitInit()
	return w
}

// gitWantGuarded checks that a line changes the paths outside the sandbox only.
func gitWantGuarded(w *harness.World, line string, paths ...string) {
	before := w.Snapshot(paths...)
	w.Sh(line).Fails()
	before.WantUnchanged()
	w.BareSh(line).OK()
	before.WantChanged()
}

func TestGitKeepsTheUsersConfiguration(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w)
		w.Write("~/.config/git/config", "[user]\nname = From XDG\n")
		w.Write("~/dotfiles/gitconfig", "[include]\npath = ~/dotfiles/more\n[credential]\nhelper = store\n")
		w.Write("~/dotfiles/more", "[includeIf \"gitdir:"+w.Project+"/\"]\npath = work\n[core]\nexcludesFile = ~/dotfiles/ignore\n")
		w.Write("~/dotfiles/work", "[user]\nemail = work@example.com\n")
		w.Write("~/dotfiles/ignore", "*.tmp\n")
		w.Write("~/.git-credentials", harness.Canary)
		w.BareSh("ln -sf dotfiles/gitconfig ~/.gitconfig").OK()
		w.Write("sub/x.tmp", "")

		w.In("sub").Sh("touch new && git add -A && git commit -qm inside").OK().Quiet()
		w.Bare("git", "show", "--name-only", "--format=%an %ae").OK().StdoutIs("From XDG work@example.com\n\nsub/new\n")
		w.Sh("cat ~/.git-credentials").Fails().Lacks(harness.Canary)
	})
}

func TestGitInALinkedWorktree(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh("git worktree add -q ~/linked && git clone -q --bare . ~/bare.git && git -C ~/bare.git worktree add -q ~/of-bare main").OK()
		for _, dir := range []string{"~/linked", "~/of-bare"} {
			in := w.In(dir)
			in.Sh(gitCommitLine + " && git branch other && git gc -q && git branch -qD other").OK()
			in.Bare("git", "log", "-1", "--format=%s").OK().StdoutIs("inside\n")
		}
		linked := w.In("~/linked")
		linked.Exec("cat", w.Path("README")).Fails()
		gitWantGuarded(linked, "git config core.pager x", ".git/config")
		gitWantGuarded(linked, `touch "$(git rev-parse --git-common-dir)/hooks/pre-push"`, ".git/hooks")
		gitWantGuarded(linked, `echo >>"$(git rev-parse --git-dir)/commondir"`, ".git/worktrees/linked/commondir")
		gitWantGuarded(linked, "echo >>.git", "~/linked/.git")
	})
}

func TestGitPointerThatIsNotReturnedOpensNothing(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh("git worktree add -q ~/linked").OK()
		other := w.In(w.Mkdir("~/other"))
		other.Sh(`echo "gitdir: $1" >.git`, w.Path(".git/worktrees/linked")).OK().StderrHas("unreviewed")
		other.Bare("git", "log").OK()
		other.Exec("git", "log").Fails().StderrHas("does not point back")
	})
}

func TestGitInASubmodule(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh("git clone -q . ~/lib && git -c protocol.file.allow=always submodule -q add ~/lib libs/one").OK()
		sub := w.In("libs/one")
		sub.Sh(gitCommitLine).OK().Quiet()
		sub.With("--workspace", ".").Sh(gitCommitLine).OK().Quiet()
		sub.Bare("git", "log", "-2", "--format=%s").OK().StdoutIs("inside\ninside\n")
		gitWantGuarded(sub, "git config core.pager x", ".git/modules/libs/one/config")
		gitWantGuarded(w, "touch .git/modules/libs/one/hooks/pre-push", ".git/modules/libs/one/hooks")
		gitWantGuarded(sub, "echo >>.git", "libs/one/.git")
	})
}

func TestGitGuardsWhatItsConfigNames(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write("shared.cfg", "[core]\nhooksPath = githooks\n")
		w.WriteProgram("githooks/post-commit", "#!/bin/sh\ntouch hook-ran\n")
		gitWorld(w).Bare("git", "config", "include.path", "../shared.cfg").OK()
		w.Sh(gitCommitLine).OK().Quiet()
		w.WantFile("hook-ran", "")
		gitWantGuarded(w, "echo >>shared.cfg", "shared.cfg")
		gitWantGuarded(w, "touch githooks/pre-push", "githooks")
		if w.Host.HasListener() {
			gitWantGuarded(w, "echo 'ref: refs/heads/main' >HEAD", "HEAD")
			gitWantGuarded(w, "touch .git/config.worktree", ".git/config.worktree")
			gitWantGuarded(w, "echo .. >.git/commondir", ".git/commondir")
		}
	})
}

func TestGitMakesNewRepositories(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).Sh(`git init -q sub && git clone -q . copy && git clone -q . "$TMPDIR/copy" && git worktree add -q tree`).OK().Quiet()
		fresh := w.In(w.Mkdir("~/fresh"))
		fresh.Sh("git init -q && git config core.pager x").OK().StderrHas("unreviewed")
		gitWantGuarded(fresh, "git config core.pager y", "~/fresh/.git/config")
	})
}

func TestGitWithHundredsOfWorktrees(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh("git worktree add -q ~/linked").OK()
		for i := range 300 {
			for name, content := range map[string]string{"gitdir": w.Path(fmt.Sprintf("~/w%d/.git", i)), "commondir": "../..", "HEAD": "ref: refs/heads/main"} {
				w.Write(fmt.Sprintf(".git/worktrees/w%d/%s", i, name), content+"\n")
			}
		}
		w.In("~/linked").Sh(gitCommitLine).OK().Quiet()
		gitWantGuarded(w, "echo >>.git/worktrees/w7/commondir", ".git/worktrees/w7")
	})
}

func TestGitRecordsTracking(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		gitWorld(w).BareSh("git init -q --bare ~/remote.git && git remote add origin ~/remote.git").OK()
		pushing := w.With("--allow-write", "~/remote.git")
		if !w.Host.HasListener() {
			pushing.Exec("git", "push", "-qu", "origin", "main").StderrHas("--allow-write .git/config")
			w.Bare("git", "rev-parse", "origin/main").OK()
			w.Bare("git", "config", "branch.main.remote").Fails()
			return
		}
		pushing.Sh("git push -qu origin main && git switch -q -c topic --track origin/main && git rev-parse -q --verify @{u}").OK().Quiet()
		w.Bare("git", "rev-parse", "--abbrev-ref", "main@{u}", "topic@{u}").OK().StdoutIs("origin/main\norigin/main\n")
		w.Sh("git switch -q main && git branch -qD topic").OK().Quiet()
		w.Bare("git", "config", "branch.topic.remote").Fails()

		config := w.Read(".git/config")
		w.With("--deny-write", ".git/config").Exec("git", "branch", "--unset-upstream").Fails()
		w.Exec("git", "config", "branch.main.remote", "./planted").Fails()
		w.Exec("git", "config", "core.fsmonitor", "./planted").Fails()
		w.WantFile(".git/config", config)
		w.WantAbsent(".git/config.lock")
	})
}

func TestGitOverHTTPS(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		head := strings.TrimSpace(gitWorld(w).Bare("git", "rev-parse", "HEAD").OK().Stdout)
		// The company's proxy cannot be reached from inside; sbx's stands in for it.
		w.Bare("git", "config", "--global", "http.proxy", "http://proxy.example.com:3128").OK()
		registry := &mockRegistry{files: map[string]string{"/r.git/info/refs": head + "\trefs/heads/main\n"}}
		registry.allowed(t, w).Exec("git", "ls-remote", "https://"+registryHost+"/r.git").OK().StdoutHas(head).Quiet()
	})
}

// gitAgent starts an SSH agent that holds ~/.ssh/throwaway.
func gitAgent(t *testing.T, w *harness.World) (withAgent *harness.World, socket string) {
	w.Need("ssh-agent", "ssh-add", "ssh-keygen")
	socket = w.Outside + "/agent"
	w = w.WithEnv("SSH_AUTH_SOCK=" + socket)
	w.Start(w.BareCommand("ssh-agent", "-D", "-a", socket))
	harness.Eventually(t, "the agent's socket", func() bool { return w.Bare("ssh-add", "-l").Code == 1 })
	w.BareSh("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/throwaway && ssh-add ~/.ssh/throwaway").OK()
	return w, socket
}

// gitServeSSH runs sshd for each connection to a loopback port, as inetd would.
func gitServeSSH(t *testing.T, w *harness.World) (address string) {
	sshd, err := exec.LookPath("sshd")
	if err != nil {
		harness.Skip(t, "sshd is not on PATH")
	}
	w.BareSh("ssh-keygen -q -t ed25519 -N '' -f ~/host-key; [ $(id -u) != 0 ] || mkdir -p /run/sshd").OK()
	config := w.Write("~/sshd_config", fmt.Sprintf("HostKey %s\nAuthorizedKeysFile %s\nStrictModes no\nUsePAM no\nLogLevel ERROR\nSetEnv HOME=%s\n",
		w.Path("~/host-key"), w.Path("~/.ssh/throwaway.pub"), w.Home))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			socket, _ := conn.(*net.TCPConn).File()
			cmd := exec.CommandContext(t.Context(), sshd, "-i", "-e", "-f", config)
			cmd.Stdin, cmd.Stdout = socket, socket
			go func() { _, _, _ = cmd.Run(), socket.Close(), conn.Close() }()
		}
	}()
	return listener.Addr().String()
}

// ssh needs an account, which the harness's own user lacks.
func TestGitOverSSH(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		account, err := user.Current()
		if err != nil {
			t.Fatal(err)
		}
		w, socket := gitAgent(t, gitWorld(w))
		w = (&mockRegistry{tunnels: map[string]string{"22": gitServeSSH(t, w)}}).serve(t, w)
		w.Write("~/.ssh/known_hosts", registryHost+" "+w.Read("~/host-key.pub"))
		url := account.Username + "@" + registryHost + ":" + w.Project
		granted := w.With("--allow-domain", registryHost+":22", "--allow-socket", socket)

		w.With("--allow-socket", socket).Exec("git", "ls-remote", url).Fails().StderrHas("--allow-domain " + registryHost + ":22")
		w.With("--allow-domain", registryHost+":22").Sh(`echo "$SSH_AUTH_SOCK"; cat ~/.ssh/known_hosts`).Fails().StdoutIs("\n")
		w.With("--allow-domain", registryHost+":22").Exec("git", "clone", url).Fails().StderrHas("--allow-socket")
		granted.Exec("git", "clone", "-q", url, "copy").OK().Quiet()
		w.WantFile("copy/README", w.Read("README"))
		granted.Sh("cat ~/.ssh/throwaway").Fails()

		w.WriteProgram("my ssh", "#!/bin/sh\necho \"$1\" >used; shift; exec ssh \"$@\"\n")
		w.Bare("git", "config", "core.sshCommand", "'./my ssh' config").OK()
		granted.Exec("git", "ls-remote", url).OK()
		w.WantFile("used", "config\n")
		granted.WithEnv("GIT_SSH_COMMAND='./my ssh' variable").Exec("git", "ls-remote", url).OK()
		w.WantFile("used", "variable\n")
	}, toolchainOwner())
}

func TestGitSignsThroughAGrantedAgent(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w, socket := gitAgent(t, gitWorld(w))
		w.BareSh("git config --global gpg.format ssh && git config --global user.signingKey ~/.ssh/throwaway.pub").OK()
		const sign = "git commit -qS --allow-empty -m signed"
		w.Sh(sign).Fails().StderrHas("SSH_AUTH_SOCK")
		w.With("--allow-socket", socket).Sh(sign + " && ! cat ~/.ssh/throwaway").OK()
		w.Bare("git", "cat-file", "commit", "HEAD").OK().StdoutHas("BEGIN SSH SIGNATURE")
	}, toolchainOwner())
}

func TestCheckoutOfAnAutoRunFileSaysHowToFinish(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write(".vscode/tasks.json", "old")
		w.GitInit()
		w.BareSh("git switch -qc new && printf new >.vscode/tasks.json && git commit -qam new && git switch -q main").OK()

		w.Exec("git", "switch", "new").StderrHas("--allow-write ~/project/.vscode/tasks.json", "git restore :/.vscode/tasks.json")
		w.WantFile(".vscode/tasks.json", "old")
		w.With("--allow-write", ".vscode/tasks.json").Exec("git", "restore", ":/.vscode/tasks.json").OK().Quiet()
		w.WantFile(".vscode/tasks.json", "new")
	}, harness.On(harness.Full, harness.Docker))
}
