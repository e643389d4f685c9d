package main

import (
	"errors"
	"os"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/session"
)

// executeHooked is executeForAgent for a line that a hook may have written. One
// of Claude Code's gets the user's aliases and functions, and its cd lasts.
func (f *runFlags) executeHooked(request execute.Request) (result execute.Result, err error) {
	if request.Caller.Agent != string(agent.Claude) || request.Caller.Session == "" || request.Line == "" || run.Inside() {
		return f.executeForAgent(request)
	}
	workspace, dirs, err := run.Locate(*f.policy, "")
	if err != nil {
		return result, err
	}
	parent := append([]string{""}, session.CommandLine(os.Getppid())...)
	outer := agent.ReadPrefixLine(parent[len(parent)-1], dirs.Home)
	f.rules = outer.Rules(dirs.Home)
	err = outer.RunHooked(dirs.State, workspace, func(script string, keepFDs []int) (err error) {
		shell := outer.Shell(script, execute.BashArgs(script))
		request.Args, request.KeepFDs = append(shell, shell[0], request.Line), keepFDs
		result, err = f.executeForAgent(request)
		return err
	})
	if lost, ok := errors.AsType[*agent.DirectoryError](err); ok {
		f.warn(lost.Error())
		return result, nil
	}
	return result, err
}
