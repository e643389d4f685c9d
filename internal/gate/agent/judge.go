package agent

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/grants"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// standing is how the policy regards a use. A greater one is stricter.
type standing uint8

const (
	granted standing = iota
	// notGranted is what no rule speaks of, such as home. A person may allow it once.
	notGranted
	// denied is a written or a built-in deny, which no prompt lifts.
	denied
)

// finding is a standing, with the reason for any but granted.
type finding struct {
	standing standing
	reason   string
}

func stricter(a, b finding) finding {
	if b.standing > a.standing {
		return b
	}
	return a
}

// judge decides about a call to a file, search or fetch tool. These run in the
// agent's own process, outside the sandbox, so this check is all that binds them.
type judge struct {
	call   call
	policy *profile.Profile
	// cwd is where the call's relative paths start.
	cwd    string
	files  *safefile.Resolver
	advise Adviser
	own    []ownDir
	// session is what the hook's lines give to --session.
	session string
	// skipped are the denied paths that a search must leave out.
	skipped []skippedPath
	// liftable are the denials that a grant would lift, for "sbx allow" to offer.
	liftable []audit.Record
	// observed are the hosts that only network.observe lets a fetch reach.
	observed []audit.Record
}

// Adviser returns what "sbx policy why KIND TARGET" offers for a denial: a flag
// that would allow it, and a note.
type Adviser func(p *profile.Profile, kind, target string) (fix, note string)

// answerUses never says "allow": where the policy has no objection, the agent's
// own permission checks decide as they would without sbx.
func (h Hook) answerUses(c call, policy *profile.Profile, caller approval.Caller) (answer, error) {
	j := judge{call: c, policy: policy, cwd: cmp.Or(c.cwd, policy.Dir), files: safefile.NewResolver(policy.Dirs.State, policy.Workspace, policy.Dirs.Cache), advise: h.Advise, session: caller.Session}
	j.own = c.ownDirs(policy, j.files)
	var worst finding
	for _, u := range c.uses {
		found, err := j.use(u)
		if err != nil {
			return answer{}, fmt.Errorf("%s of %.1000q: %w", c.tool, u.target, err)
		}
		worst = stricter(worst, found)
	}
	var result answer
	if worst.standing != denied && len(j.skipped) > 0 {
		var found finding
		result, found = j.narrowSearch()
		worst = stricter(worst, found)
	}
	log := func(decision audit.Decision, by string) {
		approval.Request{Profile: policy, Line: c.describe(), Caller: caller}.Log(decision, by, command.Verdict{Reason: worst.reason})
		j.log(j.liftable, caller)
	}
	if worst.standing == granted {
		j.log(j.observed, caller)
	}
	switch {
	case worst.standing == denied:
		log(audit.Blocked, "policy")
		return refuse(worst.reason), nil
	case worst.standing == notGranted && !c.canAsk():
		log(audit.Refused, "nobody to ask")
		return refuse(worst.reason), nil
	case worst.standing == notGranted:
		log(audit.Asked, "agent's prompt")
		result.permission, result.reason = ask, "sbx: "+text.Escape(worst.reason)
	}
	return result, nil
}

// log ignores failure, which stops no run either.
func (j *judge) log(records []audit.Record, caller approval.Caller) {
	for _, record := range slices.Compact(records[:min(len(records), 10)]) {
		record.Command, record.Workspace, record.Agent, record.Session = j.call.describe(), j.policy.Workspace, caller.Agent, caller.SessionID()
		_ = audit.Append(j.policy.Dirs, record)
	}
}

// describe is the call as the audit log shows it. A URL's path and query may
// hold a secret.
func (c call) describe() string {
	words := []string{c.tool}
	for _, u := range c.uses[:min(len(c.uses), 10)] {
		if u.kind != fetching {
			words = append(words, u.target)
		}
	}
	return text.ShellJoin(words)
}

func (j *judge) use(u use) (worst finding, err error) {
	if u.kind == fetching {
		return j.fetch(u.target), nil
	}
	if j.call.mayGuessPath(u, j.cwd) {
		return finding{denied, fmt.Sprintf("cannot tell which file the tool would take %s for; give its absolute path", u.target)}, nil
	}
	all, err := spellings(u.target, j.cwd, j.policy.Dirs.Home, j.policy.ResolvePath)
	op := access.Read
	if u.kind == writing {
		op = access.Write
	}
	for _, path := range all {
		found := j.path(op, path)
		if u.kind == searching && found.standing != denied {
			found = stricter(found, j.below(path))
		}
		worst = stricter(worst, found)
	}
	return worst, err
}

// mayGuessPath reports whether a relative path may not start at cwd. Gemini searches
// the project for a file to edit that is not there, and in an editor it starts at
// the repository of the open file.
func (c call) mayGuessPath(u use, cwd string) bool {
	if c.agent != Gemini || filepath.IsAbs(u.target) || u.kind != reading && u.kind != writing {
		return false
	}
	return os.Getenv("GEMINI_CLI_IDE_SERVER_PORT") != "" || c.input.text("old_string") != "" && !safefile.Exists(filepath.Join(cwd, u.target))
}

func (j *judge) path(op access.Op, path string) finding {
	to, err := j.files.Follow(path)
	if err != nil {
		return finding{denied, fmt.Sprintf("cannot tell where %s leads: %v", path, err)}
	}
	if slices.ContainsFunc(append(to.Aliases, to.Path), isOwnView) || slices.ContainsFunc(to.Links, func(l safefile.Link) bool { return isOwnView(l.Path) }) {
		return finding{denied, fmt.Sprintf("%s %s is denied: outside the sandbox it shows the agent's own processes and devices; use a shell command", op, path)}
	}
	verdict := j.policy.DecidePath(op, path)
	found := standingOf(verdict)
	isOwn := slices.ContainsFunc(j.own, func(d ownDir) bool { return d.opens(op, to.Path) })
	switch {
	case found == denied && op == access.Read && verdict.Rule.Purpose == access.MaskedName:
		return finding{denied, fmt.Sprintf("read %s is denied: %s; a shell command such as cat shows it with placeholders for the secrets", to.Path, verdict.Rule)}
	case found == denied:
	case op == access.Write && j.inGitDir(to.Path):
		return finding{denied, fmt.Sprintf("write %s is denied: git may run what is in .git, and sbx checks that only after a command; use a shell command", to.Path)}
	case found == granted || isOwn:
		return finding{}
	default:
		return j.ungranted(op, to.Path, verdict.Rule)
	}
	return j.explain(found, op.String(), to.Path, verdict.Rule.String())
}

// ungranted judges a resolved path that the policy's rules leave closed.
func (j *judge) ungranted(op access.Op, path string, rule access.Rule) finding {
	if protecting, ok := j.protectedOutside(path); ok && op == access.Write {
		return j.explain(denied, op.String(), path, protecting.String())
	}
	for _, dir := range []string{hostTemp(), "/tmp"} {
		temp, _ := j.files.Follow(dir)
		home := j.policy.Dirs.Home
		if j.session == "" || !access.Within(path, temp.Path) || access.Within(path, home) && access.Within(home, temp.Path) {
			continue
		}
		own, err := run.AgentTemp(j.session, j.policy.Workspace)
		switch name := strings.TrimPrefix(path, temp.Path); {
		case err != nil:
		case access.Within(path, own):
			return finding{}
		default:
			return finding{notGranted, fmt.Sprintf("%s %s is not granted: commands have a temp directory of their own; use %s, which they see as $TMPDIR%s", op, path, own+name, name)}
		}
	}
	return j.explain(notGranted, op.String(), path, rule.String())
}

func (j *judge) inGitDir(path string) bool {
	return slices.Contains(strings.Split(strings.ToLower(strings.TrimPrefix(path, j.policy.Workspace+"/")), "/"), ".git")
}

// protectedOutside finds the deny of a file such as ~/.bashrc or the agent's own
// settings. The policy holds it only where a grant would open the file.
func (j *judge) protectedOutside(path string) (access.Rule, bool) {
	for _, rule := range grants.Of(j.policy).IfWritable {
		if to, err := j.files.Follow(rule.Path); err == nil && access.Within(j.policy.Files.Key(path), j.policy.Files.Key(to.Path)) {
			return rule, true
		}
	}
	return access.Rule{}, false
}

// isOwnView reports whether a path means something else to each process, so that
// the policy's verdict, which is about a command in the sandbox, does not carry over.
func isOwnView(path string) bool { return access.Within(path, "/proc") || access.Within(path, "/dev") }

func standingOf(verdict access.Verdict) standing {
	switch {
	case verdict.Allowed:
		return granted
	case verdict.Rule.Class > access.Baseline:
		return denied
	}
	return notGranted
}

func (j *judge) explain(found standing, kind, target, rule string) finding {
	reason := fmt.Sprintf("%s %s is %s: %s", kind, target, map[standing]string{notGranted: "not granted", denied: "denied"}[found], rule)
	fix, note := j.advise(j.policy, kind, target)
	if fix != "" {
		reason += "; only the user can allow it, with " + fix
	}
	if note != "" {
		reason += "; " + note
	} else if fix != "" {
		j.liftable = append(j.liftable, audit.Record{Event: audit.Denial, Kind: kind, Target: target, Rule: rule, Count: 1, Fix: fix})
	}
	return finding{found, reason}
}
