package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sbx-run/sbx/profile/access"
)

func TestAFileFromDeepInALargeIgnoredDirectoryIsKnownByItsAge(t *testing.T) {
	f := newFixture(t)
	f.store.limits.itemsPerArea = 3
	f.sh("echo data >.gitignore; mkdir data; for i in 1 2 3 4 5; do echo $i >data/$i; done; echo old >a")
	if cwd.born(f.root+"/data/5") == 0 {
		t.Skip("the temp directory's file system keeps no creation times")
	}
	time.Sleep(2 * clockTick)
	f.run("mv data/5 saved; mv a b; echo more | tee -a saved b new")
	wantText(t, f.changes(Latest).Text(), "too large to watch in full: data/")
	wantText(t, f.undo(Latest).Text(), "saved: it holds a file that was moved here")
	if got := f.sh("cat saved; ls"); got != "5\nmore\na\ndata\nsaved\n" {
		t.Errorf("left %q", got)
	}
}

func TestAnOldFileThatWasPutBackIsNoOnlyCopy(t *testing.T) {
	f := newFixture(t)
	f.sh("echo .env >.gitignore; echo secret >.env")
	time.Sleep(2 * clockTick)
	f.run("mv .env saved")
	f.sh("cp saved .env")
	f.undo(Latest)
	f.sh("test ! -e saved")
}

func TestAnInterruptedRunLosesNoIgnoredFileAndHidesNone(t *testing.T) {
	f := newFixture(t)
	f.sh("printf '.env\\nevil\\n' >.gitignore; echo secret >.env")
	run, err := f.begin(nil)
	must(t, err)
	f.sh("mv .env saved; echo x | tee new evil")
	must(t, run.alive.Close())
	wantText(t, f.changes(Latest).Text(), "git does not track: evil")
	f.undo(Latest)
	f.wantFile("saved", "secret\n")
	f.sh("test ! -e new")
}

func TestTheInventoryHoldsNoContentAndNothingThatThePolicyHides(t *testing.T) {
	f := newFixture(t)
	f.sh("echo data >.gitignore; mkdir data; echo a-long-secret-line | tee data/visible data/private-name")
	f.deny(access.DenyRead, "data/private-name")
	f.run("true")
	f.sh("grep -rq data/visible ../state; ! grep -r a-long-secret-line ../state")
	r, err := readRecord(f.dir, 1)
	must(t, err)
	v, err := f.store.getInventory(r.InventoryBefore)
	must(t, err)
	if _, listed := v.items()["data/private-name"]; listed {
		t.Error("a hidden file was sampled")
	}
}

func TestTooManyIgnoredPathsAreSaidToBeUnwatched(t *testing.T) {
	f := newFixture(t)
	f.store.limits.items = 4
	f.sh("git init -q; echo '*.o' >.gitignore; git add .; echo zz >.git/info/exclude; touch 1.o 2.o 3.o 4.o 5.o")
	f.run("touch zz")
	wantText(t, f.changes(Latest).Text(), "git does not track: zz", "3 were not looked at")
}

func TestPruningKeepsTheInventories(t *testing.T) {
	f := newFixture(t)
	f.sh("echo .env >.gitignore; echo secret >.env")
	f.run("mv .env saved")
	must(t, f.store.prune())
	must(t, f.changes(Latest).Err())
	wantText(t, f.undo(Latest).Text(), "only copy of .env")
}

// rot changes an object as a failing disk would, leaving its size and time.
func (f *fixture) rot(h hash) {
	data, err := os.ReadFile(f.store.objectPath(h))
	must(f.t, err)
	data[0] ^= 1
	must(f.t, f.store.sealed(h, os.WriteFile(f.store.objectPath(h), data, 0o600)))
	f.Workspace = openAt(f.home) // which has no listings in memory
}

func TestDamageToAnyObjectIsNoticedAndSpoilsNoLaterCheckpoint(t *testing.T) {
	for name, pick := range map[string]func(*record) hash{
		"content":   func(*record) hash { return sha256.Sum256([]byte("old\n")) },
		"listing":   func(r *record) hash { return r.Before.hash },
		"scope":     func(r *record) hash { return r.Scope },
		"inventory": func(r *record) hash { return r.InventoryBefore },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.sh("echo .env >.gitignore; echo secret >.env; echo old >a")
			f.run("rm a; mv .env saved")
			r, err := readRecord(f.dir, 1)
			must(t, err)
			f.rot(pick(r))
			report, err := f.Changes(1, true)
			if err == nil {
				err = report.Err()
			}
			if !errors.Is(err, errDamaged) || !strings.Contains(fmt.Sprint(err), afterDamage) {
				t.Errorf("got %v", err)
			}
			if _, err := f.tryUndo(1, true); (err == nil) != (name == "inventory") {
				t.Errorf("undo gave %v", err)
			}
			f.wantFile("saved", "secret\n")

			f.sh("mv saved .env; echo old >a")
			f.run("rm a")
			must(t, f.changes(Latest).Err())
			f.undo(Latest)
			f.wantFile("a", "old\n")
		})
	}
}

func TestALockedDirectoryHidesNoIgnoredFile(t *testing.T) {
	asUser(t)
	f := newFixture(t)
	must(t, os.WriteFile(f.root+"/.gitignore", []byte("evil\n.env\n"), 0o644))
	must(t, os.WriteFile(f.root+"/.env", []byte("A=1\n"), 0o644))
	f.around(func() {
		must(t, os.MkdirAll(f.root+"/a/b", 0o755))
		must(t, os.WriteFile(f.root+"/a/b/evil", nil, 0o644))
		must(t, os.Rename(f.root+"/.env", f.root+"/a/b/saved"))
		must(t, errors.Join(os.Chmod(f.root+"/a/b/saved", 0), os.Chmod(f.root+"/a/b", 0), os.Chmod(f.root+"/a", 0)))
	})
	locked := f.picture()
	wantText(t, f.changes(Latest).Text(), "git does not track: a/b/evil")
	wantText(t, f.undo(Latest).Text(), "a: it may hold the only copy of .env")
	f.wantPicture("after undo", locked)
}
