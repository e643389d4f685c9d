// Package installscript runs a package's install script, inside the sandbox, so
// that being unable to set up git hooks does not fail the install.
//
// Nothing is faked: the write is refused, and the program that tried it sees and
// reports that. Only its exit status is excused, with a line that says so, and
// the script goes on to its next command.
package installscript

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/grants/toolchain"
)

// The variables through which a run sets this up. The helpers that start it, in
// package toolchain, read them too.
const (
	// runningVariable extends the treatment to the scripts that a script runs.
	runningVariable = "SBX_INSTALLING"
)

// Subcommand is the first argument that makes sbx, or a program that embeds it, call Run.
const Subcommand = "__sbx-install-script"

const notice = "git hooks were not set up, since they would run outside the sandbox; the install goes on"

// Run runs one command of an install script, or a shell with a whole script, and
// returns its status. say receives notices, not yet escaped.
func Run(args []string, say func(string)) (int, error) {
	if err := prepareEnvironment(); err != nil {
		return 0, err
	}
	hooks := hookDirs(strings.FieldsFunc(os.Getenv(toolchain.HooksVariable), func(r rune) bool { return r == ':' }))
	shell := filepath.Base(args[0])
	if len(args) > 2 && args[1] == "-c" && slices.Contains([]string{"sh", "bash", "dash", "ash"}, shell) {
		if script, ok := rewrite(args[2], hooks); ok {
			args[2] = script
			return 0, syscall.Exec(systemShell, throughShell(args), os.Environ())
		}
		args[2] = marker + args[2]
	}
	status, complaint, err := watch(args)
	if err == nil && status > 0 && status < 126 && hooks.refusedIn(complaint) {
		say(fmt.Sprintf("%s stopped there: %s without anything else that it would have done", filepath.Base(args[0]), notice))
		return 0, nil
	}
	return status, err
}

// prepareEnvironment asks the installers that can be asked to skip their work.
// No other command may get these: HUSKY=0 also turns off the hooks that exist.
func prepareEnvironment() error {
	env := map[string]string{runningVariable: "1", "HUSKY": "0", "HUSKY_SKIP_INSTALL": "1", "SKIP_INSTALL_SIMPLE_GIT_HOOKS": "1"}
	if helpers, path := os.Getenv(toolchain.HelpersVariable), os.Getenv("PATH"); helpers != "" && !strings.HasPrefix(path, helpers+"/shims:") {
		env["PATH"] = helpers + "/shims:" + path
	}
	for name, value := range env {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

const systemShell = "/bin/sh"

// throughShell leaves finding and starting a program to the shell, whose rules,
// messages and statuses the script expects.
func throughShell(args []string) []string {
	return append([]string{"sh", "-c", `exec "$@"`, "sh"}, args...)
}
