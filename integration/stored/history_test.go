package stored

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/profile"
)

// history-v1 is the state after two runs in /home/dev/app, the second of them killed.
const history = "testdata/history-v1"

func TestHistoryOfWritableDirectories(t *testing.T) {
	since, ever := safefile.NewResolver(history).FirstWritable(workspace)
	if !ever || since.Format(time.DateOnly) != "2026-12-27" {
		t.Errorf("writable since %v: %v", since, ever)
	}
}

func TestRecordOfAKilledRun(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	state := home + "/.local/state/sbx"
	must(t, os.CopyFS(state, os.DirFS(history)))
	records, _ := filepath.Glob(state + "/running/*")
	content, err := os.ReadFile(records[0])
	must(t, err)
	must(t, os.WriteFile(records[0], []byte(strings.ReplaceAll(string(content), "/home/dev", home)), 0o600))
	must(t, os.MkdirAll(home+"/app/.git/hooks", 0o700))
	must(t, os.MkdirAll(home+"/other", 0o700))
	must(t, os.WriteFile(home+"/app/.envrc", []byte("planted"), 0o600))

	policy, err := effective.Load(profile.Flags{}, effective.Options{Dir: home + "/other", Environ: []string{"HOME=" + home}, Run: true})
	must(t, err)
	if warnings := policy.BeginRun().Finish(true); len(warnings) != 1 || warnings[0].Path != home+"/app/.envrc" {
		t.Errorf("got %v", warnings)
	}
}

// A summary holds for one index file only, so all that matters is that it opens.
func TestSummaryOfAnIndex(t *testing.T) {
	type summary struct{ Key string }
	found, err := safefile.ReadRecord[summary](history + "/indexes/" + safefile.RecordName(workspace+"/.git", workspace))
	if err != nil || len(found.Key) != 64 {
		t.Errorf("%+v, %v", found, err)
	}
}
