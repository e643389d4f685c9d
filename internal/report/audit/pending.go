package audit

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
)

// A run's denials reach the log when it ends. Until then they are pending: in a file
// of the run's own, so that a user can lift one while the command still waits.

// pendingLife is how long the file of a run that was killed stays.
const pendingLife = 7 * 24 * time.Hour

func pendingDir(dirs profile.Dirs) string { return filepath.Join(dirs.State, "pending") }

// SetPending replaces the pending records of the run with this name. With none, it
// removes them.
func (a Author) SetPending(dirs profile.Dirs, run string, records []Record) error {
	path := filepath.Join(pendingDir(dirs), run+".jsonl")
	if len(records) == 0 {
		safefile.PruneRecords(pendingDir(dirs), pendingLife)
		return os.RemoveAll(path)
	}
	lines, err := a.encode(records)
	if err != nil {
		return err
	}
	return safefile.WriteState(path, lines)
}

// Pending returns the selected records of the runs that have not ended. It leaves
// out what it cannot read, such as the records of a newer sbx.
func Pending(dirs profile.Dirs, filter Filter) (records []Record) {
	for _, name := range safefile.Names(pendingDir(dirs)) {
		content, _ := safefile.ReadFollowing(filepath.Join(pendingDir(dirs), name), maxFileSize)
		for line := range bytes.Lines(content) {
			var record Record
			if json.Unmarshal(line, &record) == nil && record.Version == Version && filter.selects(record) {
				records = append(records, record)
			}
		}
	}
	return records
}
