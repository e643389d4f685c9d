package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/allow"
)

func newElevateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "elevate [flags] --reason TEXT -- CMD [ARG...]",
		Short: "Run one command with less confinement, after a person's yes",
		Long: `Run one command with no sandbox, or with --network in a sandbox whose network is
unrestricted. sbx shows the command and the reason, waits for a yes, and logs it.

Elevation is off until the user's or the system's policy enables it:

  elevation: {network: true, unsandboxed: true}`,
		Example: `  sbx elevate --network --reason 'the installer uses UDP' -- ./install.sh
  sbx elevate --reason 'needs the Docker socket' -- docker compose up -d`,
	}
	cmd.Flags().SetInterspersed(false)
	policyFlags := addPolicyFlags(cmd)
	flags := addRunFlags(cmd, policyFlags)
	var elevation approval.Elevation
	cmd.Flags().BoolVar(&elevation.Network, "network", false, "lift only the network rules; files stay confined")
	cmd.Flags().StringVar(&elevation.Reason, "reason", "", "`TEXT` that tells the person who decides why this is needed")
	addCallerFlags(cmd, &elevation.Caller)

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		policy, err := run.LoadPolicy(*policyFlags, "")
		if err != nil {
			return err
		}
		elevation.Profile, elevation.Args, elevation.Sandboxed = policy.Profile, args, run.Inside()
		if err := checkElevateFlags(cmd, elevation); err != nil {
			return err
		}
		if err := elevation.Approve(); err != nil {
			return err
		}
		if !elevation.Network {
			if agent := elevation.Caller.Agent; agent != "" {
				_ = os.Setenv(allow.AgentVariable, agent) // it fails only for a NUL, which no argument holds
			}
			return becomeCommand(args)
		}
		policy.Profile = elevation.OpenNetwork()
		result, err := flags.execute(execute.Request{Request: run.Request{Policy: policy, Args: args}, Caller: elevation.Caller, Approved: true, Exiting: true})
		if err != nil {
			return err
		}
		return flags.exit(result)
	}
	return cmd
}

// checkElevateFlags refuses what only a sandbox could honour, where there will be
// none. A hook repeats its own flags on every line, so those pass.
func checkElevateFlags(cmd *cobra.Command, elevation approval.Elevation) error {
	for _, name := range []string{"deny-read", "deny-write", "deny-name", "mask-name", "deny-domain", "timeout", "checkpoint", "report", "fail-on-denial"} {
		if !elevation.Network && elevation.Caller.Agent == "" && cmd.Flags().Changed(name) {
			return errors.New("--" + name + " needs a sandbox; add --network to keep one")
		}
	}
	return nil
}

// becomeCommand replaces sbx with the command, as env(1) does.
func becomeCommand(args []string) error {
	program, err := exec.LookPath(args[0])
	if err == nil {
		err = syscall.Exec(program, args, os.Environ())
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		say(args[0] + ": command not found")
		return exitStatus(run.StatusNotFound)
	}
	say(args[0] + ": " + err.Error())
	return exitStatus(run.StatusNotExecutable)
}
