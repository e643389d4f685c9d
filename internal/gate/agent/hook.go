package agent

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/profile"
)

// Hook answers one tool call. All of it comes from the user's settings and the
// agent's own process, none from the agent's model.
type Hook struct {
	// Agent is whose settings name this hook.
	Agent Agent
	// Self is the absolute path of sbx.
	Self string
	Dirs profile.Dirs
	// Workspace, if set, overrides the agent's project. Flags are further policy
	// flags. Load applies them, and each wrapped line repeats them.
	Workspace string
	Flags     []string
	// Load returns the policy as seen from dir, with the denies among further flags.
	// An empty workspace is the implicit one.
	Load func(dir, workspace string, further profile.Flags) (*profile.Profile, error)
	// Advise says what would allow something that a file or fetch tool is refused.
	Advise Adviser
	// Sandboxed is set if the hook itself runs in a sandbox.
	Sandboxed bool
}

// Answer reads a payload and returns the line of JSON to print. After an error the
// caller must block the call.
func (h Hook) Answer(payload io.Reader) ([]byte, error) {
	c, err := readCall(h.Agent, payload)
	if err != nil {
		return nil, err
	}
	c.line = h.unmarked(c.line)
	decided, err := h.decide(c)
	if err != nil {
		return nil, err
	}
	if c.agent == Gemini && decided.permission == allow {
		decided.line = h.vouchFor(decided.line)
	}
	return text.JSON(decided.replyTo(c))
}

func (h Hook) decide(c call) (answer, error) {
	switch {
	case c.kind == otherTool || c.kind != directTool && c.agent == Claude && h.isShellPrefix():
		return answer{}, nil
	case c.kind == directTool && h.Sandboxed && !h.isShellPrefix():
		return answer{}, nil // the whole agent is in a sandbox, where the kernel decides
	case c.kind == bypassTool && c.canAsk():
		return answer{permission: ask, reason: "sbx: " + c.tool + " can run commands outside the sandbox"}, nil
	case c.kind == bypassTool:
		return refuse(c.tool + " can run commands outside the sandbox; use the shell tool"), nil
	}
	start, err := h.anchor(c)
	if err != nil {
		return answer{}, err
	}
	policy, ownRules, err := h.policy(c, start.dir)
	if err != nil {
		return answer{}, err
	}
	caller := approval.Caller{Agent: string(c.agent), Session: cmp.Or(os.Getenv("SBX_SESSION"), c.session)}
	if c.kind == directTool {
		return h.answerUses(c, policy, caller)
	}
	wrap := wrapper{self: h.Self, workspace: policy.Workspace, caller: caller, flags: h.Flags}
	if start.firm { // or the workspace would follow the cd
		wrap.state = h.Dirs.State
	}
	request := approval.Request{Profile: policy, AgentRules: ownRules, Line: wrap.unwrap(c.line), Caller: caller}
	if err := checkLength(request.Line); err != nil {
		return answer{}, err
	}
	verdict, err := request.Decide()
	if err != nil {
		return answer{}, err
	}
	if verdict.Action == profile.Block {
		request.Log(audit.Blocked, "policy", verdict)
		return refuse("the command is blocked: " + verdict.Reason), nil
	}
	if elevation, ok := wrap.readElevation(request.Line); ok {
		elevation.Profile, elevation.AgentRules, elevation.Caller, elevation.Sandboxed = policy, ownRules, caller, h.Sandboxed
		return answerElevation(c, wrap, elevation)
	}
	onlyCd := isLoneCd(request.Line)
	if onlyCd && !start.firm && !staysInside(request.Line, cmp.Or(c.cwd, start.dir), policy.Workspace) {
		return refuse("this cd may leave the workspace; write it as \"cd DIR && COMMAND\""), nil
	}
	return answerLine(c, wrap, request, verdict, onlyCd)
}

func (c call) canAsk() bool {
	return c.agent.HasPrompt() && !c.unattended || c.agent == Gemini && geminiWillAsk()
}

func refuse(why string) answer { return answer{permission: deny, reason: "sbx: " + text.Escape(why)} }

func answerLine(c call, wrap wrapper, request approval.Request, verdict command.Verdict, onlyCd bool) (answer, error) {
	result := answer{permission: allow, reason: "sbx: runs in the sandbox"}
	ticket := ""
	if verdict.Action == profile.Ask {
		if !c.canAsk() {
			request.Log(audit.Refused, "nobody to ask", verdict)
			return refuse(fmt.Sprintf("the command needs approval (%s), and this agent shows no prompt for a hook; %s", verdict.Reason, request.Remedy())), nil
		}
		var err error
		if ticket, err = request.IssueTicket(); err != nil {
			return answer{}, err
		}
		request.Log(audit.Asked, "agent's prompt", verdict)
		result = answer{permission: ask, reason: text.Escape("sbx: approval needed: " + verdict.Reason + ": " + request.Line)}
	}
	result.line = wrap.exec(request.Line, ticket)
	if onlyCd {
		result.line = request.Line
		if result.permission == allow {
			result.reason = "sbx: only changes directory"
		}
	}
	return result, nil
}

func answerElevation(c call, wrap wrapper, elevation approval.Elevation) (answer, error) {
	if err := elevation.Eligible(); err != nil {
		return refuse(err.Error()), nil
	}
	if !c.canAsk() {
		elevation.Unanswered()
		return refuse("an elevation needs a person's yes, and this agent shows no prompt for a hook; the user can run the same line in a terminal"), nil
	}
	ticket, err := elevation.IssueTicket()
	if err != nil {
		return answer{}, err
	}
	question := fmt.Sprintf("sbx: elevation requested, to run a command %s. Command: %s. The agent's reason: %s",
		elevation.Effect(), text.ShellJoin(elevation.Args), elevation.Reason)
	return answer{permission: ask, reason: text.Escape(question), line: wrap.elevate(elevation, ticket)}, nil
}

// policy also returns the agent's own ask and deny rules as they stand now, since
// the agent will test them against the wrapped line in vain. Its denies of files and
// hosts join the policy and h.Flags.
func (h *Hook) policy(c call, start string) (*profile.Profile, []profile.CommandRule, error) {
	loaded, err := h.Load(start, h.Workspace, profile.Flags{})
	if err != nil {
		return nil, nil, err
	}
	projects := slices.Compact([]string{start, loaded.Workspace})
	own, err := c.agent.OwnRules(h.Dirs, projects...)
	if err != nil {
		return nil, nil, err
	}
	var denies profile.Flags
	var words []string
	if !h.Sandboxed { // a run inside a sandbox cannot add a deny
		if denies, words, err = c.agent.ownDenies(loaded.Dirs, loaded.Workspace, projects); err != nil {
			return nil, nil, err
		}
	}
	h.Flags = slices.Concat(h.Flags, words)
	dir := start
	if isDirBelow(c.cwd, loaded.Workspace) {
		dir = c.cwd // a .sbx.yaml on the way there may add rules, which the run will apply
	}
	if dir != start || words != nil {
		loaded, err = h.Load(dir, loaded.Workspace, denies)
	}
	return loaded, own.For(c.persona), err
}

// isShellPrefix reports whether Claude Code hands every line to this sbx anyway.
func (h Hook) isShellPrefix() bool {
	prefix := os.Getenv(PrefixVariable)
	if prefix == "" {
		return false
	}
	path, err := exec.LookPath(prefix)
	return err == nil && sameFile(path, h.Self)
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
