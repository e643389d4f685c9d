package policyview

import (
	"errors"
	"fmt"
	"io"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// Answer is a verdict and its reason, as "sbx policy why --json" prints it.
type Answer struct {
	Version int    `json:"version"`
	Kind    string `json:"kind"`
	Target  string `json:"target"`
	Allowed bool   `json:"allowed"`
	// Verdict is allowed, denied or masked; for a command, allowed, ask or blocked.
	Verdict string `json:"verdict"`
	Rule    string `json:"rule"`
	// Fix is a flag that would allow the access, if sbx can recommend one.
	Fix string `json:"fix,omitempty"`
	// Note says why there is no fix, or what to know before using it.
	Note string `json:"note,omitempty"`
}

// Why decides one question of the kind read, write, connect, request or run. It changes
// nothing and looks up no name.
func Why(p *profile.Profile, kind, target string) (Answer, error) {
	answer := Answer{Version: 1, Kind: kind, Target: target}
	var err error
	switch {
	case target == "":
		err = errors.New("the target is empty; name a path, a host or a command")
	case kind == "read":
		err = answer.aboutPath(p, access.Read)
	case kind == "write":
		err = answer.aboutPath(p, access.Write)
	case kind == "connect":
		err = answer.aboutConnection(p)
	case kind == "request":
		err = answer.aboutRequest(p)
	case kind == "run":
		answer.aboutCommand(p)
	default:
		err = fmt.Errorf("%q is not a question; ask read, write, connect, request or run", kind)
	}
	return answer, err
}

func (a *Answer) decide(allowed bool, rule string) {
	a.Allowed, a.Verdict, a.Rule = allowed, "denied", rule
	if allowed {
		a.Verdict = "allowed"
	}
}

func (a *Answer) aboutPath(p *profile.Profile, op access.Op) error {
	verdict := p.DecidePath(op, a.Target)
	path, err := p.ResolvePath(a.Target)
	if err != nil {
		return fmt.Errorf("cannot resolve %q: %w", a.Target, err)
	}
	a.Target = path
	a.decide(verdict.Allowed, verdict.Rule.String())
	if op == access.Read && verdict.Rule.Purpose == access.MaskedName {
		a.Allowed, a.Verdict = true, "masked"
		a.Note = "a command reads it with placeholders for its secrets; an agent's file tools are refused"
	} else if !verdict.Allowed {
		var refused denial.Collector
		refused.Add(sandbox.Denial{Kind: sandbox.Kind(op.String()), Target: path, Count: 1})
		a.advise(p, &refused)
	}
	return nil
}

// advise gives the advice that a run would give after the same denial.
func (a *Answer) advise(p *profile.Profile, refused *denial.Collector) {
	if entries, _ := refused.Explain(p, true); len(entries) > 0 {
		a.Fix, a.Note = entries[0].Fix, entries[0].Note
	}
}

func (a *Answer) aboutConnection(p *profile.Profile) error {
	host, port, err := profile.ParseTarget(a.Target)
	if err != nil {
		return err
	}
	verdict := p.DecideTarget(host, port)
	a.Target = host.WithPort(port)
	a.decide(verdict.Allowed, verdict.Rule)
	if !verdict.Allowed {
		var refused denial.Collector
		refused.AddRefusal(netproxy.Denial{Target: a.Target, Rule: verdict.Rule, Grant: verdict.Grant})
		a.advise(p, &refused)
	}
	return nil
}

func (a *Answer) aboutCommand(p *profile.Profile) {
	verdict := command.Decide(p.Commands, a.Target)
	a.Allowed, a.Rule = verdict.Action == profile.Allow, verdict.Reason
	a.Verdict = [...]string{profile.Allow: "allowed", profile.Ask: "ask", profile.Block: "blocked"}[verdict.Action]
}

// WriteText prints the answer for a person.
func (a Answer) WriteText(w io.Writer) error {
	out := fmt.Sprintf("%s: %s %s\n  rule: %s\n", a.Verdict, a.Kind, text.Escape(a.Target), text.Escape(a.Rule))
	if a.Fix != "" {
		out += "  fix:  " + text.Escape(a.Fix) + "\n"
	}
	if a.Note != "" {
		out += "  note: " + text.Escape(a.Note) + "\n"
	}
	_, err := io.WriteString(w, out)
	return err
}
