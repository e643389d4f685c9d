package tempdir

import "os"

// clearFlags does nothing: the flags that stop removal on Linux take a
// capability that no command has.
func clearFlags(*os.File) {}
