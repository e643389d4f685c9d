package audit

import (
	"bytes"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
)

// Records that leave the log's two files go to an archive, which has a file for
// each event. So a flood of denials only ever pushes out older denials.

// maxArchiveSize is how much of each event's newest records is kept.
const maxArchiveSize = 4 << 20

// otherEvent is the archive of events that this sbx does not know.
const otherEvent Event = "other"

// archivedEvents are in the order in which one run writes them.
var archivedEvents = []Event{Grant, Approval, Elevation, Run, Denial, Observed, Warning, otherEvent}

func archivePath(dirs profile.Dirs, event Event) string {
	return filepath.Join(dirs.State, "audit."+string(event)+".jsonl")
}

// archiveOlder copies the older file's records to the archive. If it fails halfway,
// doing it again adds no record twice.
func archiveOlder(dirs profile.Dirs, limit int) error {
	older, err := openFile(dirs, olderPath(dirs))
	if older == nil {
		return err
	}
	defer older.close()
	byEvent := map[Event][]byte{}
	for older.scan() {
		record, err := older.record()
		if err != nil && record.Version <= Version {
			continue // damaged
		}
		event := record.Event
		if !slices.Contains(allEvents, event) {
			event = otherEvent
		}
		byEvent[event] = append(append(byEvent[event], older.line...), '\n')
		if len(byEvent[event]) > 2*limit {
			byEvent[event] = lastLines(byEvent[event], limit+limit/2)
		}
	}
	if older.err != nil {
		return older.err
	}
	for event, lines := range byEvent {
		if err := addToArchive(archivePath(dirs, event), lines, limit); err != nil {
			return err
		}
	}
	return nil
}

func addToArchive(path string, lines []byte, limit int) error {
	kept, err := safefile.ReadFollowing(path, 2*maxFileSize)
	if err != nil && !safefile.Absent(err) {
		return err
	}
	if bytes.HasSuffix(kept, lines) {
		return nil
	}
	if len(lines) < limit {
		lines = slices.Concat(kept, lines)
	}
	return safefile.WriteState(path, lastLines(lines, limit))
}

// lastLines returns as many whole lines from the end as fit in limit bytes.
func lastLines(lines []byte, limit int) []byte {
	if len(lines) > limit {
		_, lines, _ = bytes.Cut(lines[len(lines)-limit-1:], []byte("\n"))
	}
	return lines
}
