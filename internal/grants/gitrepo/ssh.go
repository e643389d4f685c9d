package gitrepo

import (
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
)

// ConnectArg, as its first argument, makes the Connector do what "sbx connect" does.
const ConnectArg = "__sbx-connect"

// SSH describes how git's ssh gets out of the sandbox.
type SSH struct {
	// Command is the user's GIT_SSH_COMMAND, if any.
	Command string
	// Connector is the path of sbx, or "" if ssh may connect by itself.
	Connector string
	// Config and KnownHosts are the user's files, or "" if they are unreadable.
	// ssh has to be told, since it finds home through passwd and not $HOME.
	Config, KnownHosts string
}

// pickSSH is a shell script that runs the command git would have run. Only git
// can evaluate core.sshCommand, with its conditional includes, so it is asked
// inside the sandbox. In a user namespace root's files seem to be nobody's, and
// ssh refuses the ones that its system configuration includes: -F skips them.
const pickSSH = `f=$1; shift; if c=$(git config core.sshCommand); then exec sh -c "$c \"\$@\"" ssh "$@"; fi; ` +
	`[ -z "$GIT_SSH" ] || exec "$GIT_SSH" "$@"; ` +
	`ssh -G localhost >/dev/null 2>&1 || set -- -F "$f" "$@"; exec ssh "$@"`

// GitSSHCommand returns the value for GIT_SSH_COMMAND. The options come after
// the user's, and ssh keeps the first value it gets for each.
func (s SSH) GitSSHCommand() string {
	command := s.Command
	if command == "" {
		config := s.Config
		if config == "" {
			config = "/dev/null"
		}
		command = text.ShellJoin([]string{"sh", "-c", pickSSH, "ssh", config})
	}
	// A shared connection would need a socket outside the sandbox.
	options := []string{"ControlMaster=no", "ControlPath=none"}
	if s.Connector != "" {
		options = append(options, "ProxyCommand="+escapeTokens(text.ShellQuote(s.Connector))+" "+ConnectArg+" %h %p")
	}
	if s.KnownHosts != "" {
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s.KnownHosts)
		options = append(options, `UserKnownHostsFile="`+escapeTokens(quoted)+`"`, "UpdateHostKeys=no")
	}
	for _, option := range options {
		command += " -o " + text.ShellQuote(option)
	}
	return command
}

func escapeTokens(s string) string { return strings.ReplaceAll(s, "%", "%%") }
