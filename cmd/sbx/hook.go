package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/policyview"
	"github.com/sbx-run/sbx/profile"
)

const (
	// statusBlock is the one failure after which every agent drops the command.
	// It is also the status of a Go program that panics.
	statusBlock = 2
	// hookPatience ends before any agent's own timeout, which lets the command run.
	hookPatience = 20 * time.Second
)

func newHookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hook AGENT [flags]",
		Short: "Answer a coding agent's pre-tool hook",
		Long: `Read an agent's tool call on standard input, and answer with the same shell line
wrapped in "sbx exec". A call to a file, search or fetch tool is checked against
the policy instead. "sbx setup" installs this hook. Policy flags given here apply
to every call. On any error the hook exits 2, which blocks the call.

Agents: ` + strings.Join(agent.Names(), ", ") + ".",
		Example: `  echo '{"tool_name":"Bash","tool_input":{"command":"make"}}' | sbx hook claude
  sbx hook codex --policy /etc/sbx/agents.yaml`,
		ValidArgs: agent.Names(),
	}
	flags := addPolicyFlags(cmd)
	cmd.Flags().StringVar(&flags.Mode, "mode", "", "when to ask before running, a `MODE` of standard, always-ask or allow-all")
	cmd.Flags().StringVar(&flags.Timeout, "timeout", "", "end each command after `DURATION`")
	cmd.Flags().BoolVar(&flags.Checkpoint, "checkpoint", false, "record the workspace before each command")
	cmd.Flags().Bool("explain", false, "observe every file denial of each command, at some cost in speed")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return blockBecause(err) })
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		time.AfterFunc(hookPatience, func() {
			_ = blockBecause(fmt.Errorf("no answer after %v", hookPatience))
			os.Exit(statusBlock)
		})
		if err := answerHook(cmd, args, *flags); err != nil {
			return blockBecause(err)
		}
		return nil
	}
	return cmd
}

func blockBecause(err error) error {
	for line := range strings.SplitSeq("the hook failed, so the command is blocked: "+err.Error(), "\n") {
		sayRegardless(line)
	}
	return exitStatus(statusBlock)
}

func answerHook(cmd *cobra.Command, args []string, flags profile.Flags) (err error) {
	hook := agent.Hook{Workspace: flags.Workspace, Flags: repeatedFlags(cmd), Sandboxed: run.Inside()}
	if hook.Agent, err = agentArgument(args); err != nil {
		return err
	}
	if hook.Sandboxed && os.Getenv(agent.RunVariable) == string(hook.Agent) { // "sbx run" has a hook of its own
		_, _ = io.Copy(io.Discard, cmd.InOrStdin())
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "{}")
		return err
	}
	for _, path := range append(flags.Policies, flags.Workspace) {
		if path != "" && !filepath.IsAbs(path) {
			return fmt.Errorf("%s would depend on where the agent has gone with cd; give the hook an absolute path", path)
		}
	}
	if hook.Self, err = os.Executable(); err != nil {
		return err
	}
	if hook.Dirs, err = profile.UserDirs(os.Environ()); err != nil {
		return err
	}
	hook.Advise = func(p *profile.Profile, kind, target string) (fix, note string) {
		answer, _ := policyview.Why(p, kind, target)
		return answer.Fix, answer.Note
	}
	hook.Load = func(dir, workspace string, further profile.Flags) (*profile.Profile, error) {
		flags := agent.WithDenies(flags, further)
		flags.Workspace = workspace
		return profile.Load(profile.Options{Flags: flags, Dir: dir, Confined: hook.Sandboxed})
	}
	answer, err := hook.Answer(cmd.InOrStdin())
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(answer)
	return err
}

func agentArgument(args []string) (agent.Agent, error) {
	if len(args) != 1 {
		return "", errors.New("name one agent: " + strings.Join(agent.Names(), ", "))
	}
	return agent.Named(args[0])
}

// repeatedFlags returns the hook's flags for the lines that it writes.
func repeatedFlags(cmd *cobra.Command) (words []string) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if flag.Name != "workspace" {
				words = append(words, "--"+flag.Name+"="+value)
			}
		}
	})
	return words
}
