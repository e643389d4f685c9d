package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

func newExecCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- CMD [ARG...]",
		Short: "Run a command in the sandbox",
		Long: `Run a command in the sandbox. It can write the workspace and read the system. It
cannot read home or reach the network unless the policy says so.

sbx ends as the command did. Its own statuses are 124 (timed out), 125 (sbx
refused or failed), 126 (not executable) and 127 (not found).`,
		Example: `  sbx exec -- make test
  sbx exec --allow-domain packages.example.com -- npm ci
  sbx exec --explain -c 'make 2>&1 | tail'
  sbx exec --timeout 10m --report report.json --fail-on-denial -- ./build.sh`,
	}
	policyFlags := addPolicyFlags(cmd)
	flags := addRunFlags(cmd, policyFlags)
	commandLine := addCommandLine(cmd)

	var caller approval.Caller
	addCallerFlags(cmd, &caller)

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		request, err := commandLine(args)
		if err != nil {
			return err
		}
		request.Caller, request.Exiting = caller, true
		result, err := flags.executeHooked(request)
		if err != nil {
			return err
		}
		return flags.exit(result)
	}
	return cmd
}

// addCommandLine lets cmd take a command, either as its arguments or as -c LINE.
func addCommandLine(cmd *cobra.Command) func(args []string) (execute.Request, error) {
	cmd.Flags().SetInterspersed(false) // flags after the program's name are the program's
	line := cmd.Flags().StringP("command", "c", "", "run `LINE` with bash, or sh where there is none")
	return func(args []string) (execute.Request, error) {
		switch hasLine := cmd.Flags().Changed("command"); {
		case hasLine && len(args) > 0:
			return execute.Request{}, fmt.Errorf("-c takes the whole line as one argument, but %q follows it; quote the line", args[0])
		case hasLine:
			return execute.Request{Request: run.Request{Args: execute.ShellArgs(*line)}, Line: *line}, nil
		case len(args) == 0:
			return execute.Request{}, fmt.Errorf("no command given; use %[1]s -- CMD [ARG...] or %[1]s -c 'LINE'", cmd.CommandPath())
		}
		return execute.Request{Request: run.Request{Args: args}}, nil
	}
}

// runFlags are the flags of every command that runs something as exec does.
type runFlags struct {
	cmd    *cobra.Command
	policy *profile.Flags
	// rules are further built-in rules.
	rules []access.Rule
	// stderr, if set, is where sbx's own lines go.
	stderr io.Writer

	explain, quiet, failOnDenial bool
	report                       string
	keepFDs                      []int
}

func addRunFlags(cmd *cobra.Command, policy *profile.Flags) *runFlags {
	f := &runFlags{cmd: cmd, policy: policy}
	set := cmd.Flags()
	set.BoolVar(&f.explain, "explain", false, "observe and report every file denial, at some cost in speed")
	set.StringVar(&f.report, "report", "", "write the outcome and the denials to `FILE` as JSON")
	set.BoolVarP(&f.quiet, "quiet", "q", false, "print no denials or notices, only errors and warnings")
	set.IntSliceVar(&f.keepFDs, "keep-fd", nil, "let the command inherit descriptor `N`")
	set.BoolVar(&f.failOnDenial, "fail-on-denial", false, "exit 125 if the command succeeds but something was denied; implies --explain")
	set.StringVar(&policy.Timeout, "timeout", "", "end the command after `DURATION`, such as 90s or 10m, and exit 124")
	set.StringVar(&policy.Mode, "mode", "", "when to ask before running, a `MODE` of standard, always-ask or allow-all")
	set.BoolVar(&policy.Checkpoint, "checkpoint", false, `record the workspace first, for "sbx changes" and "sbx undo"`)
	return f
}

// execute runs the request, prints its summary and writes its report. It loads
// the policy unless the request has one.
func (f *runFlags) execute(request execute.Request) (result execute.Result, err error) {
	if err := f.complete(&request); err != nil {
		return result, err
	}
	return f.perform(f.cmd.Context(), request)
}

// perform is the part of execute that a session's holder does too.
func (f *runFlags) perform(ctx context.Context, request execute.Request) (result execute.Result, err error) {
	request.Say, request.Warn = f.notice, f.warn
	var report *safefile.Output
	if f.report != "" {
		if report, err = effective.Paths(request.Policy.Profile).Reserve(f.report); err != nil {
			return result, fmt.Errorf("--report: %w", err)
		}
		defer report.Close()
	}

	if result, err = execute.Run(ctx, request); err == nil {
		if f.failOnDenial && result.ExitCode == 0 && result.SawDenial() {
			result.ExitCode, result.Failure = run.StatusRefused, "the command succeeded, but something was denied and --fail-on-denial is set"
		}
		f.summarize(result, request.Policy.Profile.Dirs.Home)
		if result.Failure != "" {
			f.warn(result.Failure)
		}
	}
	if report != nil {
		err = errors.Join(err, writeReport(report, result))
	}
	return result, err
}

func (f *runFlags) complete(request *execute.Request) error {
	inherited, err := execute.InheritedDescriptors(f.keepFDs, request.Args)
	if err != nil {
		return err
	}
	request.KeepFDs = append(request.KeepFDs, inherited...)
	request.Explain = request.Explain || f.explain || f.failOnDenial
	request.Watch = f.streamsToWatch(*request)
	request.ChosenWorkspace = f.cmd.Flags().Changed("workspace")
	request.StandIn = true
	if run.Inside() {
		if err := f.checkNested(); err != nil {
			return err
		}
	}
	if request.Policy == nil {
		request.Policy, err = run.LoadPolicy(*f.policy, "", f.rules...)
	}
	return err
}

// checkNested deals with the flags that cannot work inside another sandbox.
func (f *runFlags) checkNested() error {
	if f.failOnDenial {
		return errors.New("--fail-on-denial cannot work inside another sbx sandbox; give it to the outer run")
	}
	notices, err := execute.CheckNested(*f.policy)
	for _, line := range notices {
		f.notice(line)
	}
	return err
}

func (f *runFlags) notice(line string) {
	if !f.quiet {
		f.warn(line)
	}
}

func (f *runFlags) warn(line string) { sayTo(f.errorOutput(), line) }

func (f *runFlags) errorOutput() io.Writer {
	if f.stderr != nil {
		return f.stderr
	}
	signal.Ignore(syscall.SIGPIPE) // as in sayRegardless
	return os.Stderr
}

// sayRegardless keeps a closed standard error from deciding how sbx ends.
func sayRegardless(line string) {
	signal.Ignore(syscall.SIGPIPE)
	say(line)
}

func writeReport(file *safefile.Output, result execute.Result) error {
	content, err := result.Report()
	if err != nil {
		return err
	}
	return file.Write(content)
}

// exit ends sbx as the command ended.
func (f *runFlags) exit(result execute.Result) error {
	result.MirrorDeath()
	if result.ExitCode == 0 {
		return nil
	}
	return exitStatus(result.ExitCode)
}
