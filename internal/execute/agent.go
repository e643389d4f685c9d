package execute

import (
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/report/transcript"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// maxSteps bounds the tool calls that are followed at once. A call that the agent
// drops is never ended.
const maxSteps = 64

// Agent follows a coding agent that runs whole in one sandbox. It tells the
// denials of the agent's tool calls, which its model must hear of, from those of
// its housekeeping, which nobody needs to. All that it is told comes from inside
// the sandbox, and leads to hints and to nothing else. Call its methods one at a time.
type Agent struct {
	Name string
	// Hooked says that the agent's tool calls will be announced.
	Hooked bool
	// Routine are what it tries and does without: hosts with their subdomains, and
	// paths that start with ~/.
	// An entry that ends in a dot stands for the hosts that start with it.
	Routine []string
	// Policy is a second copy of the run's, which is not safe for concurrent use.
	Policy *effective.Policy
	// Prepare is called before the start, once the secrets have their placeholders.
	Prepare func(*run.Run) error

	whole *execution
	mu    sync.Mutex // guards steps
	steps []*step    // oldest first
}

// step is a tool call under way.
type step struct {
	*execution
	key string
	// routine holds the refusals of Routine hosts, by name.
	routine map[string]netproxy.Denial
}

func (a *Agent) attach(e *execution) error {
	if a == nil {
		return nil
	}
	a.whole = e
	return a.Prepare(e.run)
}

func (a *Agent) name() string {
	if a == nil {
		return ""
	}
	return a.Name
}

// denied returns the denial as the whole run should count it. All but a write in the
// workspace is incidental until a step confirms it.
func (a *Agent) denied(d sandbox.Denial) sandbox.Denial {
	if a == nil || !a.Hooked {
		return d
	}
	short := denial.Abbreviate(d.Target, a.whole.profile.Dirs.Home)
	routine := slices.ContainsFunc(a.Routine, func(path string) bool { return strings.HasPrefix(short+"/", path+"/") })
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.steps {
		if !routine {
			s.denials.Add(d)
		}
	}
	changesProject := d.Kind == sandbox.KindWrite && access.Within(d.Target, a.whole.profile.Workspace)
	d.Incidental = d.Incidental || !a.whole.Explain && !changesProject
	return d
}

// refused is denied for the proxy.
func (a *Agent) refused(d netproxy.Denial) netproxy.Denial {
	if a == nil {
		return d
	}
	host, _, _ := net.SplitHostPort(d.Target)
	matches := func(domain string) bool {
		return strings.HasSuffix("."+host, "."+domain) || strings.HasSuffix(domain, ".") && strings.HasPrefix(host, domain)
	}
	routine := slices.ContainsFunc(a.Routine, matches)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.steps {
		if !routine {
			s.denials.AddRefusal(d)
		} else if len(s.routine) < maxSteps {
			s.routine[host] = d
		}
	}
	d.Uncertain = d.Uncertain || routine && !a.whole.Explain
	return d
}

// tidy leaves the agent's housekeeping out of the run's result.
func (a *Agent) tidy(result *Result) {
	if a == nil || result.Thorough {
		return
	}
	result.Leftovers = 0 // its own servers, mostly
	result.Denials = slices.DeleteFunc(result.Denials, func(entry denial.Entry) bool { return entry.Incidental })
}

func (a *Agent) newStep(key string) *step {
	request := Request{Request: a.whole.run.Request, Caller: approval.Caller{Agent: a.Name}}
	request.Policy, request.Args, request.Explain = a.Policy, nil, false
	e := &execution{Request: request, profile: a.Policy.Profile, run: &run.Run{Request: request.Request}}
	e.result.Outcome = a.whole.run.Surroundings()
	e.result.Started = true
	return &step{e, key, map[string]netproxy.Denial{}}
}

// Begin starts to collect the denials of a tool call. Calls that overlap share theirs.
func (a *Agent) Begin(key string) {
	a.take(key)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.steps = append(a.steps[max(0, len(a.steps)+1-maxSteps):], a.newStep(key))
}

func (a *Agent) take(key string) *step {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.steps, func(s *step) bool { return s.key == key })
	if i < 0 {
		return a.newStep(key)
	}
	found := a.steps[i]
	a.steps = slices.Delete(a.steps, i, i+1)
	return found
}

// End returns the lines for the model about a call that ran line, if any, in dir.
func (a *Agent) End(key, line, dir, output string, failed bool) []string {
	s := a.take(key)
	for _, host := range slices.Sorted(maps.Keys(s.routine)) {
		if strings.Contains(key, host) || strings.Contains(output, host) {
			s.denials.AddRefusal(s.routine[host])
		}
	}
	s.Line, s.Args, s.run.Dir = line, ShellArgs(line), dir
	s.printed = transcript.Text{Content: output, HasErrors: true, HasOutput: true}
	if failed {
		s.result.ExitCode = 1
	}
	s.explain()
	a.confirm(s)
	return append(s.result.Notices, s.result.Hints(s.profile.Dirs.Home)...)
}

// Refuses returns the lines for the model if a file tool is about to fail on an
// absolute path. temp is the sandbox's temp directory.
func (a *Agent) Refuses(op access.Op, path, temp string) []string {
	s := a.newStep("")
	target, err := s.profile.ResolvePath(path)
	verdict := s.profile.DecidePath(op, path)
	within := func(dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return dir != "" && (access.Within(path, dir) || access.Within(target, dir)) })
	}
	ownTmp := slices.Contains(s.result.Sandbox.Mechanisms, sandbox.MechanismEnclosure) && within("/tmp", "/var/tmp") && !within(s.profile.Dirs.Home, s.profile.Workspace)
	_, absent := os.Stat(target)
	switch {
	case err != nil, verdict.Allowed:
		return nil
	case verdict.Rule.Class <= access.Baseline && (ownTmp || within("/proc", "/dev", temp)):
		return nil // the sandbox has its own
	case op == access.Write:
		s.denials.Add(sandbox.Denial{Kind: sandbox.KindWrite, Target: target})
	case absent == nil && verdict.Rule.Purpose != access.MaskedName:
		s.denials.Add(sandbox.Denial{Kind: sandbox.KindRead, Target: target})
	}
	s.result.ForAgent, s.result.Thorough = true, true
	s.result.Denials, _ = s.denials.Explain(s.profile, true)
	a.confirm(s)
	return s.result.Hints(s.profile.Dirs.Home)
}

// confirm makes a step's denials the run's, for the summary and for "sbx allow".
func (a *Agent) confirm(s *step) {
	if len(s.result.Denials) > 0 {
		a.whole.denials.Confirm(&s.denials)
		a.whole.lookSoon()
	}
}
