package integration

import (
	"errors"
	"os"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The supervisor creates files by their whole path, so it must know where a process is.
func TestCreatesFollowTheWorkingDirectory(t *testing.T) {
	const script = `import os
def streak():
    for i in range(100):
        os.close(os.open("f%d" % i, os.O_CREAT | os.O_WRONLY))
def mark(name):
    try:
        os.close(os.open(name, os.O_CREAT | os.O_WRONLY))
    except OSError as e:
        print(name, e.errno)
for name in "abcd":
    os.mkdir(name)
os.chdir("a"); streak(); os.chdir("../b"); mark("chdir")
streak(); os.fchdir(os.open("../c", os.O_RDONLY)); mark("fchdir")
streak(); os.rename("../c", "../moved"); os.mkdir("../c"); mark("rename")
os.chdir("../d"); here = os.getcwd(); streak()
for name in os.listdir():
    os.unlink(name)
os.rmdir(here); os.mkdir(here); mark("rmdir")
`
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("python3")
		w.GitInit()
		w.Exec("python3", "-c", script).OK().StdoutIs("rmdir 2\n")
		w.BareSh("find . -name '*dir' -o -name rename | sort").OK().StdoutIs("./b/chdir\n./moved/fchdir\n./moved/rename\n")
	})
}

func TestCreatesFollowADirectoryThatIsMovedFromOutside(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		w.Mkdir("out")
		run := w.Start(w.ExecCommand("sh", "-c", `cd out; for i in $(seq 100); do : >$i; done; echo ready; read _; echo here >last`))
		run.Await("ready")
		if err := errors.Join(os.Rename(w.Path("out"), w.Path("old")), os.Mkdir(w.Path("out"), 0o777)); err != nil {
			t.Fatal(err)
		}
		run.Wait().OK()
		w.WantFile("old/last", "here\n")
	})
}
