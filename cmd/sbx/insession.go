package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/report/transcript"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/session"
	"github.com/sbx-run/sbx/profile/access"
)

// executeForAgent is like execute, but runs a call of an agent's session in that
// session's holder. The Result then holds only how the command ended.
func (f *runFlags) executeForAgent(request execute.Request) (execute.Result, error) {
	if request.Caller.Agent == "" || request.Caller.Session == "" || run.Inside() {
		return f.execute(request)
	}
	exit, err := f.callHolder(request)
	if unavailable, ok := errors.AsType[*session.UnavailableError](err); ok {
		// Alone it is confined as much, and only shares less.
		f.notice("this command cannot reach the session's servers or leave a process running: " + unavailable.Error())
		return f.execute(request)
	}
	if err == nil && exit.Error != "" {
		err = errors.New(exit.Error)
	}
	return execute.Result{Outcome: run.Outcome{ExitCode: exit.Code, Signal: exit.Signal}}, err
}

func (f *runFlags) callHolder(request execute.Request) (session.Exit, error) {
	call := session.Call{
		Flags: *f.policy, Rules: f.rules, Caller: request.Caller, Args: request.Args, Line: request.Line,
		Explain: request.Explain || f.explain || f.failOnDenial, Quiet: f.quiet, FailOnDenial: f.failOnDenial,
	}
	inherited, err := execute.InheritedDescriptors(f.keepFDs, request.Args)
	if err != nil {
		return session.Exit{}, err
	}
	call.KeepFDs = slices.Concat(request.KeepFDs, inherited)
	if f.report != "" {
		if call.Report, err = filepath.Abs(f.report); err != nil {
			return session.Exit{}, err
		}
	}
	for _, path := range append([]string{call.Report}, f.policy.Policies...) {
		// In the holder, /dev/stdin or /proc/self would be another file.
		if path, _ := filepath.Abs(path); access.Within(path, "/proc") || access.Within(path, "/dev") && !access.Within(path, "/dev/shm") {
			return session.Exit{}, &session.UnavailableError{Err: fmt.Errorf("only this process can open %s", path)}
		}
	}
	workspace, dirs, err := run.Locate(*f.policy, "")
	if err != nil {
		return session.Exit{}, err
	}
	call.Workspace = workspace
	return session.Run(dirs.State, call)
}

func newHolderCommand() *cobra.Command {
	return &cobra.Command{
		Use:     session.HolderCommand + " SOCKET",
		Short:   "Hold an agent's session; sbx starts this by itself",
		Example: "  sbx sessions",
		Hidden:  true,
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return session.Serve(args[0], performCall) },
	}
}

// performCall is the holder's half of executeForAgent.
func performCall(ctx context.Context, call *session.Call, request execute.Request) (execute.Result, error) {
	f := &runFlags{stderr: request.Stdio[2], quiet: call.Quiet, failOnDenial: call.FailOnDenial, report: call.Report}
	request.Watch = transcript.Both // even if quiet: only a relayed pipe can end while a background process lives
	return f.perform(ctx, request)
}
