package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/session"
	"github.com/sbx-run/sbx/profile"
)

const sessionsSubject = "sessions are"

func newSessionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sessions [flags]",
		Short: "List the live agent sessions, with their processes and ports",
		Long: `The commands of one agent session in one workspace share their loopback, temp
directory and background processes. This lists the sessions that are alive.`,
		Example: `  sbx sessions
  sbx sessions end 3f9a1c2e`,
		Args: cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		dirs, err := stateDirs(sessionsSubject)
		if err != nil {
			return err
		}
		live, listErr := session.List(dirs.State)
		sessions := []session.Status{}
		for _, s := range live {
			for i, member := range s.Processes {
				s.Processes[i].Command, s.Processes[i].Ports = audit.Redact(member.Command), append([]uint16{}, member.Ports...)
			}
			s.Processes = append([]session.Member{}, s.Processes...)
			sessions = append(sessions, s.Status)
		}
		if *asJSON {
			return errors.Join(writeIndentedJSON(cmd.OutOrStdout(), struct {
				Version  int              `json:"version"`
				Sessions []session.Status `json:"sessions"`
			}{1, sessions}), listErr)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), describeSessions(sessions))
		return errors.Join(err, listErr)
	}
	cmd.AddCommand(newSessionsEndCommand())
	return cmd
}

func describeSessions(sessions []session.Status) string {
	if len(sessions) == 0 {
		return "no session is alive\n"
	}
	var out strings.Builder
	for _, s := range sessions {
		state := "idle for " + time.Since(s.LastCall).Round(time.Second).String()
		if s.Calls > 0 {
			state = "running a command"
		}
		out.WriteString(text.Escape(fmt.Sprintf("%s  %s session %s in %s, %s", s.ID, s.Agent, s.Session, s.Workspace, state)) + "\n")
		for _, member := range s.Processes {
			const longest = 100
			line := []rune(member.Command)
			if len(line) > longest {
				line = append(line[:longest], '…')
			}
			fmt.Fprintf(&out, "  %8d  %s", member.PID, text.Escape(string(line)))
			for _, port := range member.Ports {
				fmt.Fprintf(&out, "  (port %d)", port)
			}
			out.WriteString("\n")
		}
	}
	return out.String()
}

func newSessionsEndCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "end [ID...|--all]",
		Short: "End sessions and their processes: those named, or else this workspace's",
		Long: `Kill every process of a session. The agent can go on: its next command starts a
new one. ID is the first word of a line of "sbx sessions", or the agent's own ID.`,
		Example: `  sbx sessions end
  sbx sessions end --all`,
	}
	all := cmd.Flags().Bool("all", false, "end the sessions of every workspace")
	var flags profile.Flags
	addWorkspaceFlag(cmd, &flags)
	cmd.RunE = func(_ *cobra.Command, ids []string) error {
		dirs, err := stateDirs(sessionsSubject)
		if err != nil {
			return err
		}
		sessions, listErr := session.List(dirs.State)
		if sessions, err = chooseSessions(sessions, ids, *all, flags); err != nil {
			return errors.Join(listErr, err)
		}
		var out strings.Builder
		if len(sessions) == 0 && listErr == nil {
			out.WriteString("no session to end\n")
		}
		for _, s := range sessions {
			warnings, err := s.End()
			for _, warning := range warnings {
				say(warning)
			}
			if listErr = errors.Join(listErr, err); err == nil {
				out.WriteString(text.Escape(fmt.Sprintf("ended %s, %s session %s in %s", s.ID, s.Agent, s.Session, s.Workspace)) + "\n")
			}
		}
		_, err = io.WriteString(cmd.OutOrStdout(), out.String())
		return errors.Join(err, listErr)
	}
	return cmd
}

func chooseSessions(sessions []session.Live, ids []string, all bool, flags profile.Flags) ([]session.Live, error) {
	switch {
	case all && (len(ids) > 0 || flags.Workspace != ""), len(ids) > 0 && flags.Workspace != "":
		return nil, errors.New("give only one of IDs, --all and --workspace")
	case all:
		return sessions, nil
	case len(ids) == 0:
		workspace, _, err := run.Locate(flags, "")
		if err != nil {
			return nil, fmt.Errorf("%w\nor name a session, or give --all", err)
		}
		return slices.DeleteFunc(sessions, func(s session.Live) bool { return s.Workspace != workspace }), nil
	}
	for _, id := range ids {
		if !slices.ContainsFunc(sessions, func(s session.Live) bool { return id == s.ID || id == s.Session }) {
			return nil, fmt.Errorf("no session %q is alive; \"sbx sessions\" lists them", id)
		}
	}
	return slices.DeleteFunc(sessions, func(s session.Live) bool { return !slices.Contains(ids, s.ID) && !slices.Contains(ids, s.Session) }), nil
}
