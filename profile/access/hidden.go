package access

import "time"

// HiddenFile is how a file that may not be read should look to stat.
type HiddenFile struct {
	Path             string
	Size             int64
	Modified         time.Time
	Executable, Link bool
}
