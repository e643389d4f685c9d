package checkpoint

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func (f *fixture) wantKept(want ...int) {
	f.t.Helper()
	if ids, err := recordIDs(f.dir); err != nil || !slices.Equal(ids, want) {
		f.t.Errorf("kept %v (%v), want %v", ids, err, want)
	}
}

func (f *fixture) copiesOf(line string) int {
	return len(strings.Fields(f.sh("grep -rlx " + line + " ../state || true")))
}

func (f *fixture) age(id int, by time.Duration) {
	r, err := readRecord(f.dir, id)
	must(f.t, err)
	r.Started = r.Started.Add(-by)
	data, err := json.Marshal(r)
	must(f.t, err)
	must(f.t, os.WriteFile(r.path, data, 0o600))
	must(f.t, os.Chtimes(f.store.path("lock"), r.Started, r.Started))
}

func TestEqualContentIsStoredOnceAndPrivately(t *testing.T) {
	f := newFixture(t)
	f.sh("echo same | tee a b")
	f.run("cp a c")
	f.run("cp a d")
	if n := f.copiesOf("same"); n != 1 {
		t.Errorf("%d copies", n)
	}
	if open := f.sh("find ../state -perm -004 -o -perm -040"); open != "" {
		t.Errorf("others can read %s", open)
	}
}

func TestOldCheckpointsGoWithTheirContent(t *testing.T) {
	f := newFixture(t)
	f.sh("echo first >a")
	f.run("echo second >a")
	f.age(1, f.store.limits.age+time.Hour)
	f.run("echo third >a")
	f.wantKept(2)
	if f.copiesOf("first") != 0 {
		t.Error("the old content is still stored")
	}
	f.undo(Latest)
	f.wantFile("a", "second\n")
}

func TestAnAbandonedWorkspaceIsForgotten(t *testing.T) {
	f := newFixture(t)
	f.sh("echo abandoned >a; mkdir ../other")
	f.run("true")
	f.age(1, f.store.limits.age+time.Hour)
	(&fixture{openIn(f.home, f.home+"/other"), t, f.home}).run("true")
	if _, err := os.Stat(f.dir); err == nil || f.copiesOf("abandoned") != 0 {
		t.Error("the workspace is still in the store")
	}
}

func TestTheStoreStaysWithinItsSize(t *testing.T) {
	f := newFixture(t)
	f.store.limits.store = 1 << 20
	for i := range 12 {
		f.run(fmt.Sprintf("yes %d | head -c 200000 >a", i))
		if size := len(f.sh("cat ../state/checkpoints/objects/*/*")); size > 1<<20 {
			t.Fatalf("%d bytes after %d runs", size, i+1)
		}
	}
	f.undo(Latest)
	wantText(t, f.sh("head -1 a"), "10")
}

func TestPruningSparesARunningCommand(t *testing.T) {
	f := newFixture(t)
	f.store.limits.records = 1
	f.sh("echo old >a")
	run, err := f.begin(nil)
	must(t, err)
	f.sh("echo new >a")
	f.run("true")
	f.run("true")
	must(t, f.store.prune())
	f.wantKept(1, 3)
	must(t, run.Finish(0))
	f.undo(1)
	f.wantFile("a", "old\n")
}

func TestConcurrentRunsGetTheirOwnIDs(t *testing.T) {
	f := newFixture(t)
	f.sh("echo old >a")
	var runs sync.WaitGroup
	for range 6 {
		runs.Go(func() {
			w := openAt(f.home)
			w.store.limits.store = 1 << 20
			run, err := w.Begin(nil, "")
			if err == nil {
				err = run.Finish(0)
			}
			if err == nil {
				err = w.store.prune()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	f.wantKept(1, 2, 3, 4, 5, 6)
}

func TestANewerStoreIsRefused(t *testing.T) {
	f := newFixture(t)
	f.run("touch a")
	f.sh("echo 3 >../state/checkpoints/version")
	_, beginErr := f.begin(nil)
	_, listErr := f.List()
	_, undoErr := f.tryUndo(Latest, true)
	for _, err := range []error{beginErr, listErr, undoErr} {
		wantText(t, fmt.Sprint(err), "format 3", "upgrade sbx")
	}
	f.wantKept(1)
}

func TestADamagedRecordSpoilsNoOther(t *testing.T) {
	f := newFixture(t)
	f.run("touch a")
	f.run("touch b")
	must(t, os.WriteFile(recordPath(f.dir, 2), []byte("{"), 0o600))
	_, err := f.tryUndo(Latest, false)
	wantText(t, fmt.Sprint(err), "checkpoint 2 is damaged")
	f.undo(1)
	f.sh("test ! -e a -a -e b")
}
