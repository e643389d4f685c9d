package execute

import (
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// appleBash is version 3.2 on macOS.
const appleBash = "/bin/bash"

// shells finds a shell by its full path: $SHELL may be sbx itself, and PATH may
// lead into the workspace.
type shells struct {
	darwin    bool
	installed func(path string) bool
}

var systemShells = shells{runtime.GOOS == "darwin", func(path string) bool { return unix.Access(path, unix.X_OK) == nil }}

// ShellArgs returns the arguments that run a shell line: with bash, which is
// what agents and most people write, and with sh where the system has none.
func ShellArgs(line string) []string { return systemShells.forLine(line) }

// BashArgs is like ShellArgs, for a script that no other shell may stand in for.
func BashArgs(script string) []string { return systemShells.bash(script) }

func (s shells) bash(line string) []string {
	paths := []string{"/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash"}
	if s.darwin { // Homebrew's, MacPorts' and Nix's are newer than Apple's
		paths = []string{"/opt/homebrew/bin/bash", "/usr/local/bin/bash", "/opt/local/bin/bash", "/run/current-system/sw/bin/bash", appleBash}
	}
	if i := slices.IndexFunc(paths, s.installed); i >= 0 {
		// bash reads ~/.bashrc if its input is a socket, as that of many agents is.
		return []string{paths[i], "--norc", "-c", "--", line}
	}
	return []string{"/bin/sh", "-c", "--", line}
}

// forLine spares Apple's bash the lines that it misreads. It looks for quotes and
// parentheses in a here-document inside $(…), which is how agents pass commit
// messages. zsh then runs the line, set to split words and index arrays as bash does.
func (s shells) forLine(line string) []string {
	args := s.bash(line)
	_, substituted, _ := strings.Cut(line, "$(")
	if s.darwin && args[0] == appleBash && strings.Contains(strings.ReplaceAll(substituted, "<<<", ""), "<<") && s.installed("/bin/zsh") {
		return []string{"/bin/zsh", "--emulate", "ksh", "--no-rcs", "--bash-rematch", "--bsd-echo", "-c", "--", line}
	}
	return args
}
