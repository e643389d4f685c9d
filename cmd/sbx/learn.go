package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/learn"
	"github.com/sbx-run/sbx/profile"
)

func newLearnCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "learn [flags] -- CMD [ARG...]",
		Short: "Run a command in the sandbox and propose the policy it needs",
		Long: `Run a command in the sandbox, then propose the smallest policy that lifts what was
denied. Credentials and written denies are left out, and no policy is changed.
On a terminal, sbx offers each grant and then a rerun with those you accept.

Without --output the proposal goes to standard output, and the command's own
output to standard error.`,
		Example: `  sbx learn -- npm ci
  sbx learn --output proposal.yaml -- make test
  sbx exec --policy proposal.yaml -- make test`,
	}
	flags := addRunFlags(cmd, addPolicyFlags(cmd))
	commandLine := addCommandLine(cmd)
	output := cmd.Flags().StringP("output", "o", "", "write the proposal to `FILE`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		request, err := commandLine(args)
		if err != nil {
			return err
		}
		if run.Inside() {
			return errors.New("sbx learn cannot see denials inside another sbx sandbox; run it outside")
		}
		return learnPolicy(flags, request, *output)
	}
	return cmd
}

func learnPolicy(flags *runFlags, request execute.Request, output string) error {
	var ask learn.Asker
	if isTerminal(os.Stdin) && isTerminal(os.Stderr) {
		ask = func(question string) bool {
			discardInput()
			return confirm("sbx: " + text.Escape(question))
		}
	}
	write, err := proposalWriter(*flags.policy, output)
	if err != nil {
		return err
	}
	var last execute.Result
	request.Explain = true
	p, proposal, err := learn.Learn(*flags.policy, func(policy profile.Flags) (*profile.Profile, []denial.Entry, error) {
		var err error
		if request.Policy, err = run.LoadPolicy(policy, ""); err != nil {
			return nil, nil, err
		}
		last, err = flags.execute(request)
		return request.Policy.Profile, last.Denials, err
	}, ask)
	if err != nil {
		return err
	}
	if len(proposal.Rules)+len(proposal.Requests) == 0 && last.Failure != "" && !last.TimedOut {
		return flags.exit(last) // it never ran, so an empty proposal would mislead
	}
	content, err := proposal.YAML(p, cmp.Or(request.Line, text.ShellJoin(request.Args)))
	if err != nil {
		return err
	}
	if len(proposal.Rules)+len(proposal.Requests) == 0 {
		flags.notice("there is no rule to propose")
	}
	return write(content)
}

// discardInput drops what was typed ahead, or what the command made the
// terminal send, so that neither can answer a question.
func discardInput() {
	waiting := []unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}
	for buffer := make([]byte, 4096); ; {
		if n, _ := unix.Poll(waiting, 0); n <= 0 {
			return
		}
		if n, _ := unix.Read(unix.Stdin, buffer); n <= 0 {
			return
		}
	}
}

// proposalWriter settles where the proposal goes before the command runs.
func proposalWriter(flags profile.Flags, output string) (func([]byte) error, error) {
	if output == "" {
		return takeStdout()
	}
	p, err := profile.Load(profile.Options{Flags: flags})
	if err != nil {
		return nil, err
	}
	if err := learn.CheckReplaceable(p, output); err != nil {
		return nil, fmt.Errorf("--output: %w", err)
	}
	file, err := effective.Paths(p).Reserve(output)
	if err != nil {
		return nil, fmt.Errorf("--output: %w", err)
	}
	return file.Write, nil
}

// takeStdout sends the command's output to standard error, so that it cannot
// add rules of its own to a redirected proposal.
func takeStdout() (func([]byte) error, error) {
	fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
	if err != nil {
		return nil, fmt.Errorf("standard output: %w", err)
	}
	stdout := os.NewFile(uintptr(fd), "standard output")
	return func(content []byte) error {
		_, err := stdout.Write(content)
		return err
	}, unix.Dup2(unix.Stderr, unix.Stdout)
}
