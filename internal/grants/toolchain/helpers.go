package toolchain

import (
	_ "embed" // for the helpers
	"os"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// The variables through which the helpers, and "sbx install-script", learn about the run.
const (
	// HooksVariable lists the directories of hooks, separated by colons, as an
	// error message would spell them.
	HooksVariable = "SBX_HOOKS_GUARDED"
	// BinaryVariable is the path of sbx.
	BinaryVariable = "SBX_BINARY"
	// HelpersVariable is the directory that holds shims/.
	HelpersVariable = "SBX_HELPERS"
)

// helpersDigest names the helpers' directory after their content, so that runs
// of different versions never disturb each other. A test keeps it current,
// which spares every run the hashing.
const helpersDigest = "13a46140aaf0547e43ccb36d"

var (
	//go:embed support/preload.cjs
	nodePreload string
	//go:embed support/package-manager.cjs
	packageManager string
	//go:embed support/bash-env.sh
	bashEnv string
	//go:embed support/hook-installer.sh
	hookInstaller string
)

// lastHelper is written last: where it exists, all do.
const lastHelper = "preload.cjs"

type helper struct{ name, content string }

// helpers are the files of sbx's own that tools load in the sandbox.
func helpers() []helper {
	files := []helper{{"go-telemetry/mode", "off"}, {"package-manager.cjs", packageManager}, {"bash-env.sh", bashEnv}}
	for _, name := range []string{"lefthook", "pre-commit", "prek", "simple-git-hooks", "cp", "ln", "chmod", "git"} {
		files = append(files, helper{"shims/" + name, hookInstaller})
	}
	return append(files, helper{lastHelper, nodePreload})
}

// installHelpers returns their directory, which the command can read and not
// change, or "" if there is no place for it.
func (c Cache) installHelpers() string {
	if c == "" {
		return ""
	}
	dir := c.support() + "/" + helpersDigest
	if safefile.Exists(dir + "/" + lastHelper) {
		return dir
	}
	root, err := os.OpenRoot(c.support())
	if err != nil {
		return ""
	}
	defer func() { _ = root.Close() }()
	for _, file := range helpers() {
		if safefile.Put(root, helpersDigest+"/"+file.name, []byte(file.content), 0o500) != nil {
			return ""
		}
	}
	return dir
}
