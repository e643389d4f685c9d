package approval

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/profile"
)

// Elevation is a request to run one command with less confinement.
type Elevation struct {
	Profile *profile.Profile
	// AgentRules are an agent's own ask and deny rules. They apply after the profile's.
	AgentRules []profile.CommandRule
	// Network lifts only the network rules. Without it there is no sandbox at all.
	Network bool
	Reason  string
	Args    []string
	Caller  Caller
	// Sandboxed is set if the request comes from inside a sandbox.
	Sandboxed bool
}

// kind is also the key under "elevation" that enables it.
func (e Elevation) kind() string {
	if e.Network {
		return "network"
	}
	return "unsandboxed"
}

// Effect says what a yes would mean.
func (e Elevation) Effect() string {
	if e.Network {
		return "with an unrestricted network; files stay confined"
	}
	return "with NO sandbox: it can do whatever you can"
}

// OpenNetwork returns the profile under which an approved --network command runs.
func (e Elevation) OpenNetwork() *profile.Profile {
	opened := *e.Profile
	opened.Network = profile.Network{Unrestricted: true, AllowSockets: e.Profile.Network.AllowSockets}
	return &opened
}

// Eligible returns nil if a person may be asked. A refusal is logged.
func (e Elevation) Eligible() error {
	err := e.obstacle()
	// Inside a sandbox the log is out of reach, and trying would show as a denial.
	if err != nil && !e.Sandboxed {
		_ = e.log(audit.Blocked, "policy", err.Error())
	}
	return err
}

func (e Elevation) obstacle() error {
	enabled := e.Profile.Elevation.Unsandboxed
	if e.Network {
		enabled = e.Profile.Elevation.Network
	}
	switch verdict := command.DecideArgs(withRules(e.Profile.Commands, e.AgentRules), e.Args); {
	case e.Sandboxed:
		return errors.New("an elevation cannot be approved from inside a sandbox; run sbx elevate outside it, alone on its line")
	case !enabled:
		return fmt.Errorf("elevation is off; the user can enable it with \"elevation: {%s: true}\" in %s/policy.yaml", e.kind(), e.Profile.Dirs.Config)
	case strings.TrimSpace(e.Reason) == "":
		return errors.New("an elevation needs --reason TEXT, for the person who decides")
	case len(e.Args) == 0:
		return errors.New("an elevation needs a command, after --")
	case verdict.Action == profile.Block:
		return fmt.Errorf("the command is blocked: %s", verdict.Reason)
	}
	return nil
}

// Approve returns nil once a person has said yes and the log has recorded it.
// No mode and no session approval stands in for that yes.
func (e Elevation) Approve() error {
	if err := e.Eligible(); err != nil {
		return err
	}
	by, err := e.seekApproval()
	if err != nil {
		_ = e.log(audit.Refused, by, "")
		return err
	}
	if err := e.log(audit.Approved, by, ""); err != nil {
		return fmt.Errorf("%w\nan elevation that cannot be logged is refused", err)
	}
	return nil
}

func (e Elevation) seekApproval() (by string, err error) {
	if redeem(e.Profile.Dirs, e.Caller.Ticket, e.subject()) {
		return "agent's prompt", nil
	}
	term, err := openTerminal(e.Caller)
	if err != nil {
		return "nobody to ask", fmt.Errorf("an elevation needs a person's yes, and %w", err)
	}
	defer term.close()
	term.say("elevation requested, to run a command " + e.Effect())
	term.show("reason", e.Reason)
	term.show("workspace", e.Profile.Workspace)
	term.show("command", text.ShellJoin(e.Args))
	if answer := term.ask("run it? [y] once, [n] no:"); answer != "y" && answer != "yes" {
		return "terminal", errors.New("the elevation was not approved")
	}
	return "terminal", nil
}

// Unanswered logs that there was nobody to ask.
func (e Elevation) Unanswered() { _ = e.log(audit.Refused, "nobody to ask", "") }

// IssueTicket logs that an agent's prompt will ask, and returns a ticket that
// stands for the yes.
func (e Elevation) IssueTicket() (string, error) {
	if err := e.log(audit.Asked, "agent's prompt", ""); err != nil {
		return "", err
	}
	return issue(e.Profile.Dirs, e.subject())
}

func (e Elevation) subject() []string {
	return append([]string{"elevate", strconv.FormatBool(e.Network), e.Profile.Workspace, e.Reason}, e.Args...)
}

func (e Elevation) log(decision audit.Decision, by, rule string) error {
	return audit.Append(e.Profile.Dirs, audit.Record{
		Event: audit.Elevation, Kind: e.kind(), Decision: decision, By: by, Rule: rule, Reason: e.Reason,
		Command: text.ShellJoin(e.Args), Workspace: e.Profile.Workspace, Agent: e.Caller.Agent, Session: e.Caller.SessionID(),
	})
}
