package run

import (
	"os"

	"github.com/sbx-run/sbx/internal/run/warden"
)

// wardenArg is the only argument of the helper process of a nested run.
const wardenArg = "__sbx-warden"

// Init must be called first in main. In one of a run's helper processes it never
// returns; in any other process it returns at once.
func Init() {
	initBackend()
	if len(os.Args) == 2 && os.Args[1] == wardenArg {
		os.Exit(warden.Serve(descendants, adoptOrphans()))
	}
}
