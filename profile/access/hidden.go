package access

// HiddenFile is how a file that may not be read should look to stat.
type HiddenFile struct {
	Path             string
	Size             int64
	Modified         int64 // in Unix nanoseconds
	Executable, Link bool
	// Object names the content that git has for it.
	Object string
}
