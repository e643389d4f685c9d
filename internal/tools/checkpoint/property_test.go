package checkpoint

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

var seeds = flag.Int("seeds", 50, "how many random trees the property tests try")

// vandal makes random changes. It draws on few names, so that files,
// directories and links keep taking each other's places.
type vandal struct {
	*rand.Rand
	root, outside string
}

func newVandal(f *fixture, seed int) vandal {
	outside := f.home + "/outside"
	must(f.t, os.MkdirAll(outside+"/a", 0o755))
	must(f.t, os.WriteFile(outside+"/b", []byte("outside"), 0o644))
	return vandal{rand.New(rand.NewPCG(uint64(seed), 0)), f.root, outside}
}

func pick[T any](v vandal, choices ...T) T { return choices[v.IntN(len(choices))] }

// path never leads through a link, or the vandal itself would reach outside.
func (v vandal) path() string {
	path := v.root
	for {
		path += "/" + pick(v, "a", "b", "c", "a b", "-x\n", "é", "a.txt")
		if info, err := os.Lstat(path); err != nil || !info.IsDir() || v.IntN(4) == 0 {
			return path
		}
	}
}

// act makes up to n changes; those that the tree does not allow just fail.
func (v vandal) act(n int) {
	for range n {
		path := v.path()
		info, err := os.Lstat(path)
		regular := err == nil && info.Mode().IsRegular()
		content := strings.Repeat(pick(v, "one\n", "two\n", "\x00"), pick(v, 0, 1, 1, 2, 40000))
		switch v.IntN(14) {
		case 0, 1, 2, 3:
			if regular || err != nil {
				_ = os.WriteFile(path, []byte(content), pick[fs.FileMode](v, 0o644, 0o755))
			}
		case 4, 5, 6:
			_ = os.Remove(path)
			_ = os.Mkdir(path, 0o755)
		case 7:
			_ = os.RemoveAll(path)
		case 8:
			_ = os.RemoveAll(path)
			_ = os.Symlink(pick(v, v.outside, v.outside+"/b", "a", "..", "missing"), path)
		case 9:
			_ = os.Rename(path, v.path())
		case 10:
			if err == nil && info.Mode()&fs.ModeSymlink == 0 {
				_ = syscall.Chmod(pick(v, path, path, path, v.root), pick[uint32](v, 0, 0o400, 0o555, 0o700, 0o755, 0o1777, 0o311))
			}
		case 11:
			if canMakeFIFO {
				_ = syscall.Mkfifo(path, 0o640)
			}
		case 12:
			if regular {
				_ = os.Link(path, v.path())
			}
		case 13:
			if regular && os.WriteFile(path, []byte(strings.Repeat("x", int(info.Size()))), 0) == nil {
				_ = os.Chtimes(path, info.ModTime(), info.ModTime())
			}
		}
	}
}

func TestUndoRestoresARandomTreeExactly(t *testing.T) {
	asUser(t)
	changed := 0
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			f := newFixture(t)
			v := newVandal(f, seed)
			outside := describe(t, v.outside, true)
			v.act(60)
			must(t, os.Chmod(f.root, 0o755))
			before := f.picture()
			f.around(func() { v.act(30) })
			after := f.picture()
			if !maps.Equal(before, after) {
				changed++
			}
			if reported := f.changes(Latest).Changed > 0; reported == maps.Equal(before, after) {
				t.Errorf("reported changes: %v", reported)
			}
			f.undo(Latest)
			f.wantPicture("after undo", before)
			f.undo(Latest)
			f.wantPicture("after undoing the undo", after)

			// Forced over later changes, an undo must still lose none of them.
			v.act(15)
			later := f.picture()
			if _, err := f.tryUndo(1, false); errors.Is(err, ErrConflict) {
				f.wantPicture("after a refused undo", later)
				_, err = f.tryUndo(1, true)
				must(t, err)
			} else {
				must(t, err)
			}
			f.undo(Latest)
			f.wantPicture("after undoing a forced undo", later)
			if !maps.Equal(outside, describe(t, v.outside, true)) {
				t.Error("files outside the workspace changed")
			}
		})
	}
	if changed < *seeds/2 {
		t.Errorf("only %d of %d trees were damaged", changed, *seeds)
	}
}

// TestMain lets the test binary play an undo that is killed before its Nth write.
func TestMain(m *testing.M) {
	home, writes := os.Getenv("CHECKPOINT_TEST_HOME"), os.Getenv("CHECKPOINT_TEST_WRITES")
	if home == "" {
		os.Exit(m.Run())
	}
	w := openAt(home)
	left, _ := strconv.Atoi(writes)
	w.beforeWrite = func() {
		if left--; left < 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	var err error
	if os.Geteuid() == 0 {
		err = syscall.Seteuid(4242)
	}
	if err == nil {
		_, err = (&fixture{Workspace: w}).tryUndo(1, false)
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// killedUndo reports whether an undo of checkpoint 1 needed more writes than it was given.
func killedUndo(f *fixture, writes int) bool {
	f.t.Helper()
	if euid := os.Geteuid(); euid != os.Getuid() { // only root can reach the test binary
		must(f.t, syscall.Seteuid(0))
		defer func() { must(f.t, syscall.Seteuid(euid)) }()
	}
	cmd := exec.Command(os.Args[0])
	cmd.Env = []string{"CHECKPOINT_TEST_HOME=" + f.home, "CHECKPOINT_TEST_WRITES=" + strconv.Itoa(writes)}
	out, err := cmd.CombinedOutput()
	if err != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		f.t.Fatalf("undo with %d writes: %v\n%s", writes, err, out)
	}
	return err != nil
}

func TestUndoKilledBeforeEachWriteLosesNothingAndCanBeFinished(t *testing.T) {
	asUser(t)
	kills := 0
	for seed := range max(*seeds/25, 1) {
		for writes, killed := 0, true; killed; writes++ {
			passed := t.Run(fmt.Sprint(seed, "/", writes), func(t *testing.T) {
				f := newFixture(t)
				v := newVandal(f, seed)
				v.act(60)
				must(t, os.Chmod(f.root, 0o755))
				before := f.picture()
				f.around(func() { v.act(20) })
				after := f.picture()
				if killed = killedUndo(f, writes); killed {
					kills++
					if writes%2 == 0 || killedUndo(f, 1) { // the attempt to finish can die too
						if plan := f.undo(Latest); !plan.Finishes() {
							t.Error("the plan does not say that it finishes an undo")
						}
					}
				}
				f.wantPicture("after finishing", before)
				f.undo(Latest)
				f.wantPicture("after undoing the undo", after)
			})
			killed = killed && passed
		}
	}
	if kills < 10 {
		t.Errorf("only %d undos were killed", kills)
	}
}

func TestFinishingAnUndoKeepsWorkDoneInBetween(t *testing.T) {
	asUser(t)
	f := newFixture(t)
	write := func(content string, names ...string) {
		for _, name := range names {
			must(t, os.WriteFile(f.root+"/"+name, []byte(content), 0o644))
		}
	}
	write("old", "a", "b")
	f.around(func() { write("damaged", "a", "b") })
	if !killedUndo(f, 3) {
		t.Fatal("the undo was not killed")
	}
	write("mine", "b")
	plan, err := f.tryUndo(Latest, false)
	if !errors.Is(err, ErrConflict) || !slices.Equal(plan.Conflicts, []Conflict{{"b", changedSince}}) {
		t.Fatalf("got %v, want a conflict over b", err)
	}
	_, err = f.tryUndo(Latest, true)
	must(t, err)
	f.wantFile("b", "old")
	if len(f.picture()) != 3 {
		t.Errorf("left behind: %v", f.picture())
	}
	f.undo(Latest)
	f.wantFile("b", "mine")
}
