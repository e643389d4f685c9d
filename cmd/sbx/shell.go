package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

func newShellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shell [flags]",
		Short: "Start your interactive shell in the sandbox",
		Long: `Start $SHELL in one sandbox, in which servers and background jobs work as usual.
They end when the shell does, and sbx then says what was denied.

The shell's start-up files are in your home and often hold secrets, so it reads
them only if the policy allows that. Command rules do not see what you type.`,
		Example: `  sbx shell
  sbx shell --allow-read ~/.bashrc --allow-domain packages.example.com`,
		Args: cobra.NoArgs,
	}
	policyFlags := addPolicyFlags(cmd)
	flags := addRunFlags(cmd, policyFlags)
	cmd.RunE = func(*cobra.Command, []string) error {
		policy, err := run.LoadPolicy(*policyFlags, "")
		if err != nil {
			return err
		}
		request := execute.Request{Request: interactiveShell(policy.Profile), Exiting: true}
		request.Policy = policy
		result, err := flags.execute(request)
		if err != nil {
			return err
		}
		return flags.exit(result)
	}
	return cmd
}

// interactiveShell marks the prompt, and keeps the shell from trying what the
// sandbox would deny: a history file, and start-up files that it cannot read.
func interactiveShell(p *profile.Profile) run.Request {
	shell := os.Getenv("SHELL")
	if shell == "" || filepath.Base(shell) == "sbx" {
		shell = execute.ShellArgs("")[0]
	}
	request := run.Request{Args: []string{shell}, Env: []string{"SHELL=" + shell, "SBX_SHELL=1", "HISTFILE="}}
	without := func(file, option string) {
		if !p.DecidePath(access.Read, filepath.Join(p.Dirs.Home, file)).Allowed {
			request.Args = append(request.Args, option)
		}
	}
	switch filepath.Base(shell) {
	case "bash":
		without(".bashrc", "--norc")
		request.Env = append(request.Env, `PS1=\w\$ `, `PROMPT_COMMAND=[[ $PS1 == "(sbx) "* ]] || PS1="(sbx) $PS1"`)
	case "zsh":
		without(".zshrc", "--no-rcs")
		request.Env = append(request.Env, "PS1=(sbx) %~%# ")
	case "fish":
		without(".config/fish", "--no-config")
		request.Args = append(request.Args, "--private", "--init-command",
			"functions --copy fish_prompt sbx_prompt; function fish_prompt; printf '(sbx) '; sbx_prompt; end")
	default:
		request.Env = append(request.Env, "PS1=(sbx) $ ")
	}
	return request
}
