package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/landlock"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

func init() {
	landlock.Init() // "watch-names" opens a sandbox, whose helper process is this program
	harness.Register("watch-names", func(args []string) int {
		if err := printWatchedNames(args[0]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	})
}

// printWatchedNames runs a shell line and prints each report, relative to the workspace.
func printWatchedNames(line string) error {
	p, err := profile.Load(profile.Options{})
	if err != nil {
		return err
	}
	box, err := landlock.Open(p, sandbox.Options{
		WatchNames:    []string{".git", "HEAD"},
		OnWatchedName: func(path string) { fmt.Printf("%q\n", strings.TrimPrefix(path, p.Workspace+"/")) },
	})
	if err != nil {
		return err
	}
	defer box.Close()
	process, err := box.Start(sandbox.Command{Args: []string{"sh", "-ec", line}, Env: append(os.Environ(), "TMPDIR="+box.TempDir()), Dir: p.Dir})
	if err != nil {
		return err
	}
	if end := <-process.Events(); end.Err != nil || end.Status != 0 {
		return fmt.Errorf("the command ended with %+v", end)
	}
	return nil
}

var hostsWithASupervisor = harness.On(harness.Full, harness.Ubuntu, harness.Docker)

func TestWatchedNamesAreReported(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for _, dir := range []string{"written", "changed", "aliased", "source", "read"} {
			w.Write(dir+"/.git/hooks/x", "")
		}
		got := strings.Fields(w.Run(w.Command(harness.Helper, "watch-names", `
			mkdir -p made/.git file symlink hard renamed deep/a/b plain/.github "$TMPDIR/t/u/.git"
			echo > file/HEAD; echo > file/HEAD; echo > plain/HEADS
			echo >> written/.git/hooks/x; chmod +x changed/.git/hooks/x; cat read/.git/hooks/x
			ln -s aliased/.git/hooks alias; echo > alias/new
			ln -s nowhere symlink/.git; ln plain/HEADS hard/HEAD; ln source/.git/hooks/x second
			mkdir d; mv d renamed/.git
			mkdir deep/a/b/.git; mv deep/a deep/c; mv deep up
			mv "$TMPDIR/t" arrived`)).OK().Stdout)
		got = slices.DeleteFunc(got, func(path string) bool { return strings.HasSuffix(path, `/t/u/.git"`) })
		want := strings.Fields(`"made/.git" "file/HEAD" "written/.git" "changed/.git" "aliased/.git" "symlink/.git" "hard/HEAD"
			"source/.git" "renamed/.git" "deep/a/b/.git" "deep/c/b/.git" "up/c/b/.git" "arrived/u/.git"`)
		if !slices.Equal(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}, hostsWithASupervisor)
}

// A hostile command can hide what it does in the temp directory, where the kernel
// makes its calls. Files that the test puts in a granted directory stand in for that.
func TestWatchedNamesAreFoundInADirectoryThatArrives(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Write("~/out/unseen/a/.git/config", "")
		w.Write("~/.config/sbx/policy.yaml", "filesystem: {allowWrite: [~/out]}")
		w.Run(w.Command(harness.Helper, "watch-names", "mv ~/out/unseen here")).OK().StdoutIs(`"here/a/.git"` + "\n")
	}, hostsWithASupervisor)
}

func TestWatchedNamesAreReportedWhenTheCommandEndsInMidCall(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		// The shell ends as soon as the rename shows, while the directory is being searched.
		const line = `cd "$TMPDIR"; mkdir t; seq 3000 | sed 's|.*|t/&/.git|' | xargs mkdir -p; cd "$OLDPWD"
			mv "$TMPDIR/t" here & until test -d here; do :; done; kill -9 $$`
		got := w.Run(w.Command(harness.Helper, "watch-names", line)).Fails().Stdout
		if n := strings.Count(got, `"here/`); n != 3000 {
			t.Errorf("%d of 3000 were reported", n)
		}
	}, harness.On(harness.Ubuntu, harness.Docker))
}
