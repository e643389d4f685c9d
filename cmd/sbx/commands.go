package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// buildOnlyCommands are added by files behind a build tag.
var buildOnlyCommands []func() *cobra.Command

func allCommands() []*cobra.Command {
	commands := []*cobra.Command{
		newExecCommand(), newStepCommand(), newElevateCommand(), newLearnCommand(),
		newInitCommand(), newTrustCommand(), newAllowCommand(), newPolicyCommand(), newProbeCommand(), newDoctorCommand(),
		newSetupCommand(), newHookCommand(), newApprovalsCommand(), newLogCommand(),
		newShellCommand(), newRunCommand(), newRunHookCommand(), newSessionsCommand(), newHolderCommand(),
		newChangesCommand(), newUndoCommand(), newCacheCommand(), newVersionCommand(),
		newConnectCommand(), newInstallScriptCommand(), newPrefixCommand(), newProbeHelperCommand(),
	}
	for _, newCommand := range buildOnlyCommands {
		commands = append(commands, newCommand())
	}
	return commands
}

// oneArgument is cobra.ExactArgs(1) with a message that says what to give.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one argument: %s", cmd.CommandPath(), what)
		}
		return nil
	}
}
