package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/sbx-run/sbx/profile"
)

// Read returns the selected records, oldest first, and how many lines were damaged.
func Read(dirs profile.Dirs, filter Filter) (records []Record, damaged int, err error) {
	for _, path := range []string{olderPath(dirs), Path(dirs)} {
		content, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, 0, fmt.Errorf("cannot read the audit log: %w", err)
		}
		number := 0
		for line := range bytes.Lines(content) {
			number++
			var record Record
			err := json.Unmarshal(line, &record)
			switch {
			case record.Version > Version:
				return nil, 0, fmt.Errorf("%s:%d: the record has version %d and this sbx reads version %d; upgrade sbx", path, number, record.Version, Version)
			case err != nil || record.Version < 1:
				damaged++
			case filter.selects(record):
				records = append(records, record)
			}
		}
	}
	return records, damaged, nil
}
