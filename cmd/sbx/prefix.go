package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
)

// prefixCommand is what "sbx LINE" means; see asShell.
const prefixCommand = "shell-prefix"

func newPrefixCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     prefixCommand + " [flags] -- LINE",
		Short:   "Run a line that Claude Code handed to its shell prefix",
		Example: "  " + agent.PrefixVariable + `="$(command -v sbx)" claude`,
		Args:    cobra.ExactArgs(1),
		Hidden:  true,
	}
	policyFlags := addPolicyFlags(cmd)
	flags := addRunFlags(cmd, policyFlags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if words, ok := agent.OwnHookLine(args[0]); ok && !run.Inside() {
			hook := newHookCommand()
			hook.SilenceErrors, hook.SilenceUsage = true, true
			hook.SetArgs(words)
			return hook.Execute()
		}
		dirs, err := profile.UserDirs(os.Environ())
		if err != nil {
			return err
		}
		line := agent.ReadPrefixLine(args[0], dirs.Home)
		if !run.Inside() {
			if err := line.CompleteFlags(policyFlags, dirs); err != nil {
				return err
			}
			if err := agent.Claude.AddOwnDenies(policyFlags, dirs); err != nil {
				return err
			}
			flags.rules = line.Rules(dirs.Home)
		}
		var result execute.Result
		err = line.Run(func(script string, keepFDs []int) (err error) {
			request := execute.Request{
				Request: run.Request{Args: line.Shell(script, execute.BashArgs(script)), KeepFDs: keepFDs},
				Line:    line.Command,
				Caller:  approval.Caller{Agent: string(agent.Claude), Session: line.Session},
			}
			if line.IsToolCall() {
				result, err = flags.executeForAgent(request)
			} else {
				result, err = flags.execute(request)
			}
			return err
		})
		if err != nil {
			return err
		}
		return flags.exit(result)
	}
	return cmd
}
