// Package approval gets a person's yes: for a command that a rule asks about,
// and for an elevation. The yes comes from the terminal, from an earlier answer
// in the same session, or from an agent's own prompt by way of a ticket.
package approval

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/profile"
)

// Caller says on whose behalf a command runs. It is zero for a person's own.
type Caller struct {
	// Agent names the agent whose hook wrote the command line. An agent owns
	// its terminal and may be able to type in it, so nobody is asked there.
	Agent   string
	Session string
	// Ticket is what the hook issued when it handed the question to the agent.
	Ticket string
}

// SessionID returns the session that approvals belong to, or "" for none.
func (c Caller) SessionID() string { return cmp.Or(c.Session, os.Getenv("SBX_SESSION")) }

// Request is a command that is about to run.
type Request struct {
	Profile *profile.Profile
	// AgentRules are an agent's own ask and deny rules. They apply after the profile's.
	AgentRules []profile.CommandRule
	// Line is the shell line to judge. If it is empty, Args are judged.
	Line   string
	Args   []string
	Caller Caller
	// Ask, if set, is a host program's way to get a yes. The terminal is then left alone.
	Ask func(reason string) bool
	// Author is whose records Log writes.
	Author audit.Author
}

// The refusals that Check's errors wrap.
var (
	ErrBlocked       = errors.New("the command is blocked")
	ErrNeedsApproval = errors.New("the command needs approval")
)

func (r Request) line() string { return cmp.Or(r.Line, text.ShellJoin(r.Args)) }

// Decide applies the rules, the mode and the session's approvals. It asks
// nobody and writes nothing.
func (r Request) Decide() (command.Verdict, error) {
	verdict := r.byRules()
	if verdict.Action != profile.Ask {
		return verdict, nil
	}
	granted, err := r.granted()
	if granted {
		verdict = command.Verdict{Action: profile.Allow, Reason: "it was approved for this session"}
	}
	return verdict, err
}

func (r Request) byRules() command.Verdict {
	if r.Line != "" {
		return command.Decide(withRules(r.Profile.Commands, r.AgentRules), r.Line)
	}
	return command.DecideArgs(withRules(r.Profile.Commands, r.AgentRules), r.Args)
}

func withRules(commands profile.Commands, more []profile.CommandRule) profile.Commands {
	commands.Rules = append(slices.Clip(commands.Rules), more...)
	return commands
}

// Log records what became of the request. As for any run, a log that cannot be
// written stops nothing.
func (r Request) Log(decision audit.Decision, by string, verdict command.Verdict) {
	_ = r.Author.Append(r.Profile.Dirs, audit.Record{
		Event: audit.Approval, Decision: decision, By: by, Rule: verdict.Reason,
		Command: r.line(), Workspace: r.Profile.Workspace, Agent: r.Caller.Agent, Session: r.Caller.SessionID(),
	})
}

// Check returns nil if the command may run, asking on the terminal if it must.
func Check(r Request) error {
	verdict := r.byRules()
	switch verdict.Action {
	case profile.Allow:
		return nil
	case profile.Ask:
		by, err := r.seekApproval(verdict)
		if err != nil {
			r.Log(audit.Refused, by, verdict)
			return err
		}
		r.Log(audit.Approved, by, verdict)
		return nil
	}
	r.Log(audit.Blocked, "policy", verdict)
	return fmt.Errorf("%w: %s", ErrBlocked, verdict.Reason)
}

func (r Request) seekApproval(verdict command.Verdict) (by string, err error) {
	if redeem(r.Profile.Dirs, r.Caller.Ticket, r.subject()) {
		return "agent's prompt", nil
	}
	if granted, err := r.granted(); granted || err != nil {
		return "session", err
	}
	if r.Ask != nil {
		if !r.Ask(verdict.Reason) {
			err = fmt.Errorf("%w: %s", ErrNeedsApproval, verdict.Reason)
		}
		return "host program", err
	}
	term, err := openTerminal(r.Caller)
	if err != nil {
		return "nobody to ask", fmt.Errorf("%w: %s\n%w; %s", ErrNeedsApproval, verdict.Reason, err, r.Remedy())
	}
	defer term.close()

	session := r.Caller.SessionID()
	term.say("approval needed: " + verdict.Reason)
	term.show("command", r.line())
	term.show("workspace", r.Profile.Workspace)
	question := "run it? [y] once, [n] no (set SBX_SESSION to approve for a session):"
	if session != "" {
		question = "run it? [y] once, [s] for this session, [n] no:"
	}
	switch answer := term.ask(question); {
	case answer == "y" || answer == "yes" || answer == "o" || answer == "once":
		return "terminal, once", nil
	case session != "" && (answer == "s" || answer == "session"):
		if err := r.grant(); err != nil {
			term.say("approved only once, since the approval cannot be stored: " + err.Error())
			return "terminal, once", nil
		}
		return "terminal, for the session", nil
	}
	return "terminal", errors.New("the command was not approved")
}

// Remedy says how the user can approve a command that nobody was asked about.
func (r Request) Remedy() string {
	session := r.Caller.SessionID()
	if session == "" {
		return "the user can run it from a terminal, or change the rule"
	}
	return "the user can approve it in a terminal: " +
		text.ShellJoin([]string{"sbx", "approvals", "add", "--session", session, "--workspace", r.Profile.Workspace, "--", r.line()})
}

// IssueTicket returns a ticket that lets this command run once without a question.
func (r Request) IssueTicket() (string, error) { return issue(r.Profile.Dirs, r.subject()) }

func (r Request) subject() []string { return []string{"run", r.Profile.Workspace, r.line()} }
