package toolchain

import (
	_ "embed" // for the helpers
	"os"

	"github.com/sbx-run/sbx/internal/base/hostfs"
)

// helpersDigest names the helpers' directory after their content, so that runs
// of different versions never disturb each other. A test keeps it current,
// which spares every run the hashing.
const helpersDigest = "e4a90cd5eb616cf68ee2efe2"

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
	if hostfs.Exists(dir + "/" + lastHelper) {
		return dir
	}
	root, err := os.OpenRoot(c.support())
	if err != nil {
		return ""
	}
	defer func() { _ = root.Close() }()
	for _, file := range helpers() {
		if hostfs.Replace(root, helpersDigest+"/"+file.name, []byte(file.content), 0o500) != nil {
			return ""
		}
	}
	return dir
}
