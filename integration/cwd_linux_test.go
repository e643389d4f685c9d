package integration

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The supervisor remembers where a process is that creates file after file.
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
