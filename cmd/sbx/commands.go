package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// buildOnlyCommands are added by files behind a build tag.
var buildOnlyCommands []func() *cobra.Command

// commandsUpTo builds the subcommands as far as the named one, or all for any other
// name. Building all of them takes milliseconds, so those that run most often come first.
func commandsUpTo(name string) (commands []*cobra.Command) {
	for _, newCommand := range append([]func() *cobra.Command{
		newHookCommand, newRunHookCommand, newExecCommand, newPrefixCommand, newStepCommand, newConnectCommand,
		newHolderCommand, newElevateCommand, newLearnCommand, newShellCommand, newRunCommand, newSessionsCommand,
		newInitCommand, newTrustCommand, newAllowCommand, newPolicyCommand, newProbeCommand, newDoctorCommand,
		newSetupCommand, newApprovalsCommand, newLogCommand, newChangesCommand, newUndoCommand, newCacheCommand,
		newVersionCommand, newInstallScriptCommand, newProbeHelperCommand,
	}, buildOnlyCommands...) {
		command := newCommand()
		if commands = append(commands, command); command.Name() == name {
			break
		}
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
