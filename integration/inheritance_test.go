package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestSecretsAreFilteredFromTheEnvironment(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w = w.WithEnv("GITHUB_TOKEN=hidden-1", "AWS_SECRET_ACCESS_KEY=hidden-2", "DB_PASSWORD=hidden-3",
			"DATABASE=postgres://app:hidden-4@db.example.com/app", "SSH_AUTH_SOCK=/hidden-5", "EDITOR=plain value")
		w.Bare("env").OK().StdoutHas("hidden-1", "hidden-2", "hidden-3", "hidden-4", "hidden-5")
		w.Exec("env").OK().StdoutHas("EDITOR=plain value\n", "HOME="+w.Home+"\n").Lacks("hidden-")
		w.WithEach("--env", "GITHUB_TOKEN", "NEW=set").Exec("env").OK().
			StdoutHas("GITHUB_TOKEN=hidden-1\n", "NEW=set\n").Lacks("hidden-2")
	})
}

// openForTest opens a file that is closed when the test ends.
func openForTest(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, flags, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestStrayDescriptorsAreClosed(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		kept := w.Write("~/kept", "kept\n")
		inherited := func() []*os.File {
			return []*os.File{openForTest(t, w.Notes, os.O_RDONLY), nil, openForTest(t, kept, os.O_RDONLY), nil, nil, nil, openForTest(t, w.Notes, os.O_RDONLY)}
		}
		args := []string{"sh", "-c", "(cat <&3); (cat <&5); (cat <&9); exit 0"}

		control := w.BareCommand(args...)
		control.ExtraFiles = inherited()
		w.Run(control).OK().StdoutIs(harness.Canary + "kept\n" + harness.Canary)

		plain := w.ExecCommand(args...)
		plain.ExtraFiles = inherited()
		w.Run(plain).OK().StdoutIs("")

		keeping := w.With("--keep-fd", "5").ExecCommand(args...)
		keeping.ExtraFiles = inherited()
		w.Run(keeping).OK().StdoutIs("kept\n")

		naming := w.ExecCommand("cat", "/dev/fd/5")
		naming.ExtraFiles = inherited()
		w.Run(naming).OK().StdoutIs("kept\n")
	})
}

func TestStreamsCanBeReopenedByName(t *testing.T) {
	const script = "cat /dev/stdin >> /dev/stdout && echo err >> /dev/stderr && echo gone > /dev/null"
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.WithStdin("piped\n").Sh(script).OK().StdoutIs("piped\n").StderrHas("err\n")

		cmd := w.ExecCommand("sh", "-c", script)
		cmd.Stdin = openForTest(t, w.Notes, os.O_RDONLY)
		cmd.Stdout = openForTest(t, w.Write("~/out", ""), os.O_WRONLY|os.O_APPEND)
		cmd.Stderr = openForTest(t, w.Write("~/err", ""), os.O_WRONLY|os.O_APPEND)
		w.Run(cmd).OK()
		w.WantFile("~/out", harness.Canary)
		w.WantFile("~/err", "err\n")
	})
}

func TestRedirectedInputSharesItsOffset(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		cmd := w.Command("sh", "-c", `read first; "$0" exec -- sh -c 'read line; echo "inside $line"'; read last; echo "after $last"`, w.Binary)
		cmd.Stdin = openForTest(t, w.Write("~/list", "1\n2\n3\n"), os.O_RDONLY)
		w.Run(cmd).OK().StdoutIs("inside 2\nafter 3\n")
	})
}

func TestProcessSubstitutionWorks(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Need("bash")
		w.Exec("bash", "-c", "cat <(echo a) <(echo b)").OK().StdoutIs("a\nb\n").Quiet()
		w.Run(w.Command("bash", "-c", `"$0" exec -- cat <(echo a) <(echo b)`, w.Binary)).OK().StdoutIs("a\nb\n")
	})
}

func TestEachRunHasAPrivateTempDirectory(t *testing.T) {
	eachPlace(t, func(t *testing.T, w *harness.World) {
		first := w.Start(w.ExecCommand("sh", "-c", `set -e; dir=$(mktemp -d); echo "$1" > "$dir/file"; echo "$dir/file"; echo ready; read _ || cat "$dir/file"`, "sh", "private"))
		first.Await("ready")
		file, _, _ := strings.Cut(first.Output(), "\n")
		w.Exec("cat", file).Fails().StdoutIs("")
		first.Wait().OK().StdoutHas("private\n")

		w.WantAbsent(file)
		wantEmptiedSoon(t, w.Temp)
	})
}

func wantEmptiedSoon(t *testing.T, dir string) {
	t.Helper()
	harness.Eventually(t, dir+" is empty", func() bool {
		entries, err := os.ReadDir(dir)
		return err == nil && len(entries) == 0
	})
}

func TestTempDirectoryIsRemovedWhateverItHolds(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		before := w.Snapshot(w.Outside)
		left := w.Sh(`cd "$(mktemp -d)" && mkdir deep && touch deep/file && ln -s "$1" link && chmod 0 deep . && printf %s "$PWD"`, w.Outside).OK().Stdout
		w.WantAbsent(left)
		wantEmptiedSoon(t, w.Temp)
		before.WantUnchanged()
	})
}

// A large here-document goes through a file, and zsh ignores TMPDIR for it.
func TestLargeHereDocumentsWork(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("bash", "zsh")
		text := strings.Repeat("a line of a here-document\n", 5000)
		w.Write("script", "cat <<END\n"+text+"END\n")
		w.Sh("sh script && bash script && zsh -f script").OK().StdoutIs(text + text + text)
	})
}

func TestPythonProcessPoolsAndSharedMemoryWork(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("python3")
		w.Write("pools.py", `
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.shared_memory import SharedMemory

def mark(name):
    memory = SharedMemory(name)
    memory.buf[0] += 1

if __name__ == "__main__":
    memory = SharedMemory(create=True, size=1)
    for method in "fork", "spawn", "forkserver":
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            pool.submit(mark, memory.name).result()
    print(memory.buf[0])
    memory.unlink()
`)
		w.Exec("python3", "pools.py").OK().StdoutIs("3\n")
	})
}

func TestNodeLoadsModulesInADeepWorkspace(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("node")
		w.Write("node_modules/dep/index.js", "module.exports = require('fs').realpathSync('.')")
		w.Write("main.js", "console.log(require('dep'))")
		w.Exec("node", "main.js").OK().StdoutIs(w.Project + "\n")
	}, harness.ProjectAt("a/b"))
}
