package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/allow"
	"github.com/sbx-run/sbx/internal/tools/learn"
	"github.com/sbx-run/sbx/profile"
)

// learnFlags say where a proposal comes from, and where it goes.
type learnFlags struct {
	*runFlags
	output, since string
	reports       []string
	fromLog, save bool
}

func newLearnCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "learn [flags] {-- CMD [ARG...] | --from REPORT... | --from-log}",
		Short: "Run a command in the sandbox and propose the policy it needs",
		Long: `Run a command in the sandbox, then propose the smallest policy that lifts what was
denied. Credentials and written denies are left out, and without --save no policy
is changed. On a terminal, sbx offers each grant and then a rerun with those you
accept. With --observe, one run shows every host.

--from and --from-log run nothing, and merge what earlier runs recorded.

Without --output or --save the proposal goes to standard output, and the
command's own output to standard error.`,
		Example: `  sbx learn --observe --save -- npm ci
  sbx learn --output proposal.yaml -- make test
  sbx learn --from reports/*.json
  sbx learn --from-log --since 7d`,
	}
	flags := &learnFlags{runFlags: addRunFlags(cmd, addPolicyFlags(cmd))}
	commandLine := addCommandLine(cmd)
	cmd.Flags().StringVarP(&flags.output, "output", "o", "", "write the proposal to `FILE`")
	cmd.Flags().BoolVar(&flags.save, "save", false, `add the proposal to .sbx.yaml, as "sbx allow --project" does`)
	cmd.Flags().StringArrayVar(&flags.reports, "from", nil, "learn from a `REPORT` that --report wrote; further arguments are more reports")
	cmd.Flags().BoolVar(&flags.fromLog, "from-log", false, "learn from this workspace's records in the audit log")
	cmd.Flags().StringVar(&flags.since, "since", "", "with --from-log, take the records since `WHEN`, such as 90m or 7d")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if run.Inside() {
			return errors.New("sbx learn cannot see denials inside another sbx sandbox; run it outside")
		}
		if flags.save {
			if err := allow.RequirePerson(isTerminal(os.Stdin)); err != nil {
				return fmt.Errorf("--save: %w", err)
			}
		}
		if flags.since != "" && !flags.fromLog {
			return errors.New("--since is for --from-log; add that, or leave it out")
		}
		if len(flags.reports) > 0 || flags.fromLog {
			return flags.learnFromRecords(args)
		}
		request, err := commandLine(args)
		if err != nil {
			return err
		}
		return flags.learnFromRun(request)
	}
	return cmd
}

func terminalAsker() learn.Asker {
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return nil
	}
	return func(question string) bool {
		discardInput()
		return confirm("sbx: " + text.Escape(question))
	}
}

func (f *learnFlags) learnFromRun(request execute.Request) error {
	write, err := f.proposalWriter()
	if err != nil {
		return err
	}
	var last execute.Result
	request.Explain = true
	p, proposal, err := learn.Learn(*f.policy, func(policy profile.Flags) (*profile.Profile, []denial.Entry, error) {
		var err error
		if request.Policy, err = run.LoadPolicy(policy, ""); err != nil {
			return nil, nil, err
		}
		last, err = f.execute(request)
		return request.Policy.Profile, last.Unnamed(), err
	}, terminalAsker())
	if err != nil {
		return err
	}
	if len(proposal.Rules)+len(proposal.Requests) == 0 && last.Failure != "" && !last.TimedOut {
		return f.exit(last) // it never ran, so an empty proposal would mislead
	}
	return f.deliver(p, proposal, cmp.Or(request.Line, text.ShellJoin(request.Args)), write)
}

func (f *learnFlags) learnFromRecords(args []string) error {
	if f.cmd.Flags().Changed("command") || f.cmd.ArgsLenAtDash() >= 0 || len(args) > 0 && len(f.reports) == 0 {
		return errors.New("--from and --from-log run no command; leave out one or the other")
	}
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			return fmt.Errorf("%s follows the reports; put it before --from", arg)
		}
	}
	since, err := audit.ParseSince(f.since, time.Now())
	if err != nil {
		return fmt.Errorf("--since: %w", err)
	}
	write, err := f.proposalWriter()
	if err != nil {
		return err
	}
	p, err := profile.Load(profile.Options{Flags: *f.policy})
	if err != nil {
		return err
	}
	history, sources := learn.History{Profile: p}, append(f.reports, args...)
	for _, path := range sources {
		if !filepath.IsAbs(path) {
			path = p.Dir + "/" + path
		}
		if err := history.AddReport(path); err != nil {
			return err
		}
	}
	if f.fromLog {
		if err := history.AddLog(since); err != nil {
			return err
		}
		sources = append(sources, "the audit log")
	}
	if history.Omitted > 0 {
		say(fmt.Sprintf("warning: there was no room for %d denials, so the proposal may lack rules", history.Omitted))
	}
	proposal := learn.Propose(p, history.Entries())
	if ask := terminalAsker(); f.save && ask != nil {
		proposal.Review(p, ask)
	}
	return f.deliver(p, proposal, strings.Join(sources, ", "), write)
}

// deliver writes a proposal, and with --save adds it to the project's policy.
func (f *learnFlags) deliver(p *profile.Profile, proposal learn.Proposal, source string, write func([]byte) error) error {
	content, err := proposal.YAML(p, source)
	if err != nil {
		return err
	}
	if len(proposal.Rules)+len(proposal.Requests) == 0 {
		f.notice("there is no rule to propose")
	}
	if !f.save {
		return write(content)
	}
	err = saveProposal(p, proposal)
	if err == nil && len(proposal.Requests) > 0 {
		say("the request rules were not saved, since they replace written ones; merge them from this proposal")
	}
	if err != nil || len(proposal.Requests) > 0 || f.output != "" { // a long run's result is not lost
		err = errors.Join(err, write(content))
	}
	return err
}

func saveProposal(p *profile.Profile, proposal learn.Proposal) error {
	change := allow.Change{Project: true}
	for _, rule := range proposal.Rules {
		change.Grants = append(change.Grants, allow.FromRule(p, rule))
	}
	if len(change.Grants) == 0 {
		return nil
	}
	return applyGrants(os.Stderr, allow.Place{Workspace: p.Workspace, Dirs: p.Dirs, Dir: p.Dir}, change)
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
func (f *learnFlags) proposalWriter() (func([]byte) error, error) {
	flags, output := *f.policy, f.output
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
