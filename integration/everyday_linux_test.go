package integration

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestTerminalMultiplexersWork(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("tmux")
		w.Write("~/.tmux.conf", harness.Canary)
		w.WithEnv("LC_ALL=C.UTF-8").Sh(`set -e; tmux new-session -d 'tty > seen; tmux wait-for -S ran; sleep 60'
			tmux wait-for ran; cat seen; tmux kill-server`).OK().StdoutHas("/dev/pts/").Lacks("denied")
		if w.Identity == harness.User { // root's screen insists on a chown that takes a capability
			w.Need("screen")
			w.Sh(nameUser(t, w) + `screen -D -m sh -c 'screen -ls > listed'; cat listed`).OK().StdoutHas("Detached")
		}
	})
}

func TestStateIsKeptForEachWorkspace(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		hosts := w.Write("~/.local/state/tool/history", harness.Canary)
		w.Sh(`mkdir -p "$XDG_STATE_HOME/tool" && echo kept >> "$XDG_STATE_HOME/tool/history"`).OK().Quiet()
		w.Sh(`cat "$XDG_STATE_HOME/tool/history"`).OK().StdoutIs("kept\n")
		w.In(w.Mkdir("~/other")).Sh(`cat "$XDG_STATE_HOME/tool/history"`).Fails()
		w.WantFile(hosts, harness.Canary)
		w.WantDenied([]string{hosts}, "cat ~/.local/state/sbx/audit.jsonl", "touch ~/.local/state/sbx/new", "cat ~/.local/state/tool/history")
	})
}

func TestNeovimWorks(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("nvim")
		for _, file := range []string{"~/.config/nvim/init.vim", "~/.local/share/nvim/shada/main.shada", "~/.local/state/nvim/log"} {
			w.Write(file, harness.Canary)
		}
		w.Exec("nvim", "--headless", "-c", "normal ihello", "-c", "normal yy", "-c", "silent wq", "file").OK().Quiet()
		w.Exec("nvim", "--headless", "-c", "normal p", "-c", "silent wq", "file").OK().Quiet()
		w.WantFile("file", "hello\nhello\n") // the register was kept
	})
}

func TestWhatIsGrantedOfStateAndDataStaysInUse(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Sh(`mkdir -p "$XDG_STATE_HOME/tool" "$XDG_DATA_HOME/tool"`).OK()
		w.WithEach("--allow-write", w.Mkdir("~/.local/state/tool"), w.Mkdir("~/.local/share/tool")).
			Sh(`echo state > "${XDG_STATE_HOME:-$HOME/.local/state}/tool/f"; echo data > "${XDG_DATA_HOME:-$HOME/.local/share}/tool/f"`).OK()
		w.WantFile("~/.local/state/tool/f", "state\n")
		w.WantFile("~/.local/share/tool/f", "data\n")

		w.WriteProgram("~/.local/share/mise/shims/tool", "#!/bin/sh\n")
		w.Write("~/.local/state/mise/trusted-configs/project", "trusted\n")
		w.WithEnv("PATH=" + w.Path("~/.local/share/mise/shims") + ":" + w.Getenv("PATH")).
			Sh(`"$XDG_DATA_HOME/mise/shims/tool" && cat "$XDG_STATE_HOME/mise/trusted-configs/project" && echo "$MISE_DATA_DIR"`).OK().
			StdoutIs("trusted\n" + w.Path("~/.local/share/mise") + "\n")
	})
}

func TestVarTmpIsPrivateWithNamespaces(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		hosts, err := os.MkdirTemp("/var/tmp", "sbx-test")
		if err != nil {
			t.Fatal(err)
		}
		defer os.RemoveAll(hosts)
		w.Own(hosts)
		w.Write(hosts+"/file", harness.Canary)
		result := w.Sh(`cat "$1/file"; mkdir -p "$1" && echo own > "$1/file" && cat "$1/file"`, hosts).Lacks(harness.Canary)
		if w.WantFile(hosts+"/file", harness.Canary); w.Host.HasNamespaces() {
			result.OK().StdoutIs("own\n")
		} else {
			result.Fails()
		}
	})
}

func TestClosedFilesInHomeLookAbsent(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Need("bash", "python3", "git")
		for _, name := range []string{".profile", ".bash_profile", ".bashrc", ".netrc", ".aws/config"} {
			w.Write("~/"+name, "echo "+harness.Canary)
		}
		const look = `for f in ~/.netrc ~/.aws/config; do if [ -e $f ] || [ -r $f ]; then echo $f is there; fi; done
			python3 -c 'import os; print(os.path.exists(os.path.expanduser("~/.netrc")))'`
		w.BareSh(look).OK().StdoutHas(".netrc is there", "config is there", "True")
		w.Sh(look).OK().StdoutIs("False\n").Quiet()
		w.Exec("bash", "-lc", "true").OK().Quiet()
		w.Exec("sh", "-lc", "true").OK().Quiet()
		w.Exec("bash", "-ic", "true").OK().Lacks("denied", harness.Canary)
		w.With("--explain").Exec("cat", w.Path("~/.netrc")).Fails().StderrHas("No such file")

		// A wide grant leaves the credentials closed.
		w = w.With("--allow-read", w.Home)
		w.Sh(`[ -e ~/.aws/config ] || echo absent`).OK().StdoutIs("absent\n")
		if w.Host.HasListener() {
			w.Sh(look).OK().StdoutIs("False\n").Quiet()
		}
	})
}

// These ask for their settings without looking first, and do without them only if they are absent.
func TestRuntimesDoWithoutClosedSettings(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Need("python3", "node", "perl")
		w.Write("~/.toolrc", harness.Canary)
		w.Write("tool.py", "import pathlib\ntry: print((pathlib.Path.home() / '.toolrc').read_text())\nexcept FileNotFoundError: print('defaults')\n")
		w.Write("tool.js", `const fs = require("fs"), path = process.env.HOME + "/.toolrc"
			const fallBack = error => { if (error.code != "ENOENT") throw error; console.log("defaults") }
			try { console.log(fs.readFileSync(path, "utf8")) } catch (error) { fallBack(error) }
			fs.promises.readFile(path, "utf8").then(console.log, fallBack)`)
		w.Write("tool.pl", `if (open my $f, "<", "$ENV{HOME}/.toolrc") { print <$f> } elsif ($!{ENOENT}) { print "defaults\n" } else { die $! }`)
		const tools = "python3 tool.py && node tool.js && perl tool.pl"
		w.BareSh(tools).OK().StdoutHas(harness.Canary).Lacks("defaults")
		w.Sh(tools).OK().StdoutIs(strings.Repeat("defaults\n", 4)).Quiet()

		// Beside a search the file is as closed, but may not look absent.
		if searching := w.Sh(": rg; " + tools).Lacks(harness.Canary); !w.Host.HasNamespaces() {
			searching.Fails().StderrHas("PermissionError", "--allow-read ~/.toolrc")
		}
	})
}

// git saves a config by renaming a new file onto it.
func TestStartingWhileGitRewritesItsConfig(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.GitInit()
		w.Write(".env", harness.Canary)
		w.Write("~/granted", "")
		const replace = `import os, sys
print("replacing", flush=True)
files = {path: open(path).read() for path in sys.argv[1:]}
while True:
    for path, content in files.items():
        with open(path + ".lock", "w") as new:
            new.write(content)
        os.rename(path + ".lock", path)
    __import__("time").sleep(0.001)`
		w.Need("python3")
		w.Start(w.BareCommand("python3", "-c", replace, ".git/config", ".env", w.Path("~/granted"))).Await("replacing")
		for range 40 {
			w.With("--deny-read", ".env", "--allow-read", w.Path("~/granted")).Exec("true").OK()
		}
	})
}

// callDenials runs a command, and returns the targets of the denials of the kind "call".
func callDenials(t *testing.T, w *harness.World, args ...string) (harness.Result, string) {
	t.Helper()
	result := w.With("--report", w.Path("~/report.json")).Exec(args...)
	var report struct {
		Denials []struct{ Kind, Target string }
	}
	if err := json.Unmarshal([]byte(w.Read("~/report.json")), &report); err != nil {
		t.Fatal(err)
	}
	var targets []string
	for _, denial := range report.Denials {
		if denial.Kind == "call" {
			targets = append(targets, denial.Target)
		}
	}
	return result, strings.Join(targets, ",")
}

func TestARefusedSystemCallIsReported(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		for name, program := range map[string]string{
			"chroot": `import os; os.chroot("/")`,
			"socket": `import socket; socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)`,
		} {
			if result, got := callDenials(t, w, "python3", "-c", program); got != name {
				t.Errorf("want a denial of %s, got %q\n%s", name, got, result.Fails())
			}
		}
	}, harness.On(harness.Full, harness.Ubuntu, harness.Docker))
}
