package run

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// An sbx inside a sandbox asks the outer run which of its restrictions already
// hold, by sending a question to outerHost through the proxy. An unrestricted
// network has no proxy, so there outerVariable lists fingerprints instead.
//
// Neither channel needs to be trustworthy: a process that forges an answer
// gains only what it could have had by not calling sbx.
const (
	outerHost     = "outer.sbx.invalid"
	outerVariable = "SBX_OUTER"
	outerVersion  = 1

	maxMessageBytes  = 4 << 20
	maxVariableBytes = 120 << 10 // Linux takes at most 128 KiB
)

// keyWorkspace stands for --workspace, which has no key in a policy.
const keyWorkspace profile.Key = "--workspace"

// restriction is a written rule that only a sandbox can enforce, such as
// --deny-read .env. A nested run adds no sandbox, so the outer one must have it.
type restriction struct {
	Key    profile.Key `json:"key"`
	Value  string      `json:"value"`
	origin string
}

type question struct {
	Version      int           `json:"version"`
	Restrictions []restriction `json:"restrictions"`
}

type answer struct {
	// Enforced has an element for each restriction in the question.
	Enforced []bool `json:"enforced,omitempty"`
	// Blocked are the outer policy's patterns for blocked commands.
	Blocked []string `json:"blocked,omitempty"`
	// Provided names the variables that the sandbox needs in order to work.
	Provided []string `json:"provided"`
}

func restrictionsOf(p *profile.Profile, withWorkspace bool) (list []restriction) {
	if withWorkspace {
		list = append(list, restriction{keyWorkspace, p.Workspace, "command line"})
	}
	for _, rule := range p.Files.All() {
		if rule.Effect.Allows() || rule.Class != access.Named && rule.Purpose != access.Preset {
			continue
		}
		key := profile.KeyDenyRead
		if rule.Effect == access.DenyWrite {
			key = profile.KeyDenyWrite
		}
		list = append(list, restriction{key, rule.Path, rule.Origin})
	}
	list = append(list, nameRestrictions(p)...)
	for _, rule := range p.Network.Domains {
		if !rule.Allow {
			list = append(list, restriction{profile.KeyDeniedDomains, rule.Domain.String(), rule.Origin})
		}
	}
	for _, rules := range p.Network.Requests {
		list = append(list, restriction{profile.KeyRequests, fmt.Sprintf("%s allow %q deny %q", rules.Domain, rules.Allow, rules.Deny), rules.Origin})
	}
	for _, s := range p.Settings {
		switch {
		case s.Key == profile.KeySecrets: // it promises that the command will not hold the value
			list = append(list, restriction{s.Key, s.Text(), s.Origin})
		case s.Key == profile.KeyMemory && p.Limits.Memory > 0:
			list = append(list, restriction{s.Key, fmt.Sprint(p.Limits.Memory), s.Origin})
		case s.Key == profile.KeyProcesses && p.Limits.Processes > 0:
			list = append(list, restriction{s.Key, fmt.Sprint(p.Limits.Processes), s.Origin})
		case s.Key == profile.KeyProtect && p.ProtectAbsent, s.Key == profile.KeyUnrestricted && !p.Network.Unrestricted,
			s.Key == profile.KeyObserve && !p.Network.Observe:
			list = append(list, restriction{s.Key, s.Value, s.Origin})
		}
	}
	return list
}

func (r restriction) fingerprint() string {
	sum := sha256.Sum256([]byte(string(r.Key) + "\x00" + r.Value))
	return fmt.Sprintf("%x", sum[:8])
}

// outer answers the questions of the sbx processes in one sandbox.
type outer struct {
	profile *profile.Profile
	tempDir string
	gaps    []sandbox.Gap
	// provided names the variables that sbx set for the command.
	provided []string
	// current, if set, returns profile with the domains that are in force by now.
	current func() *profile.Profile
}

// standingAnswer is the content of outerVariable.
type standingAnswer struct {
	answer
	Fingerprints []string `json:"fingerprints"`
}

// variable returns the entry for outerVariable. What does not fit is left out,
// which makes an inner run refuse more.
func (o *outer) variable() string {
	standing := standingAnswer{answer: o.answer(nil)}
	for _, r := range restrictionsOf(o.profile, true) {
		standing.Fingerprints = append(standing.Fingerprints, r.fingerprint())
	}
	content, _ := json.Marshal(standing)
	for len(content) > maxVariableBytes && len(standing.Fingerprints) > 0 {
		standing.Fingerprints = standing.Fingerprints[:len(standing.Fingerprints)/2]
		content, _ = json.Marshal(standing)
	}
	return outerVariable + "=" + string(content[:min(len(content), maxVariableBytes)])
}

func (o *outer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked question
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxMessageBytes)).Decode(&asked); err != nil || asked.Version != outerVersion {
		http.Error(w, "this sbx does not understand the question", http.StatusBadRequest)
		return
	}
	now := *o
	if o.current != nil {
		now.profile = o.current()
	}
	_ = json.NewEncoder(w).Encode(now.answer(asked.Restrictions))
}

func (o *outer) answer(restrictions []restriction) (reply answer) {
	for _, rule := range o.profile.Commands.Rules {
		if rule.Action == profile.Block {
			reply.Blocked = append(reply.Blocked, rule.Pattern)
		}
	}
	reply.Provided = o.provided
	reply.Enforced = o.enforces(restrictions)
	return reply
}

func (o *outer) enforces(restrictions []restriction) (enforced []bool) {
	own := map[string]bool{}
	for _, r := range restrictionsOf(o.profile, true) {
		own[r.fingerprint()] = true
	}
	files := o.enforcedRules()
	for _, r := range restrictions {
		enforced = append(enforced, own[r.fingerprint()] || o.implies(r, files))
	}
	return enforced
}

// enforcedRules adds what the backend grants by itself, and leaves out the
// built-in denies of absent files where it cannot enforce those.
func (o *outer) enforcedRules() *access.Rules {
	rules := slices.Clone(o.profile.Files.All())
	if slices.ContainsFunc(o.gaps, func(gap sandbox.Gap) bool { return gap.ID == sandbox.GapAbsentAutoRun }) {
		rules = slices.DeleteFunc(rules, func(rule access.Rule) bool {
			_, err := os.Lstat(rule.Path)
			return rule.Class == access.Builtin && err != nil
		})
	}
	for _, path := range []string{o.tempDir, "/dev/pts"} {
		rules = append(rules, access.Rule{Path: path, Effect: access.AllowWrite, Class: access.Named})
	}
	return access.NewRules(rules, o.profile.Files.FoldsCase())
}

// implies reports whether the outer policy is at least as strict as r.
func (o *outer) implies(r restriction, files *access.Rules) bool {
	number, _ := strconv.ParseUint(r.Value, 10, 64)
	switch limits := o.profile.Limits; r.Key {
	case keyWorkspace:
		return access.Within(o.profile.Workspace, r.Value)
	case profile.KeyDenyRead:
		return deniesTree(files, access.Read, r.Value)
	case profile.KeyDenyWrite:
		return deniesTree(files, access.Write, r.Value)
	case profile.KeyDenyNames, profile.KeyMaskNames:
		return coversNames(o.profile, r)
	case profile.KeyDeniedDomains:
		denied, err := profile.ParseDomain(r.Value)
		return err == nil && neverAllows(o.profile.Network, denied)
	case profile.KeyMemory:
		return limits.Memory > 0 && limits.Memory <= number
	case profile.KeyProcesses:
		return limits.Processes > 0 && uint64(limits.Processes) <= number
	case profile.KeyProtect:
		return o.profile.ProtectAbsent
	case profile.KeyUnrestricted:
		return !o.profile.Network.Unrestricted
	case profile.KeyObserve:
		return !o.profile.Network.Unrestricted && !o.profile.Network.Observe
	}
	return false
}

// deniesTree reports whether op is denied on path and on all below it.
func deniesTree(files *access.Rules, op access.Op, path string) bool {
	return strings.HasPrefix(path, "/") && !files.Decide(op, path).Allowed &&
		!slices.ContainsFunc(files.All(), func(rule access.Rule) bool {
			return rule.Effect.Allows() && access.Within(rule.Path, path) && files.Decide(op, rule.Path).Allowed
		})
}

// neverAllows errs towards false: it ignores the ports of grants.
func neverAllows(network profile.Network, denied profile.Domain) bool {
	reachable := network.Unrestricted || network.Observe
	for _, rule := range network.Domains {
		if !rule.Allow && covers(rule.Domain, denied) && (rule.Port == 0 || rule.Port == denied.Port) {
			return !network.Unrestricted
		}
		reachable = reachable || rule.Allow && (covers(rule.Domain, denied) || covers(denied, rule.Domain))
	}
	return !reachable && !slices.ContainsFunc(network.AllowPorts, func(service profile.Service) bool {
		host, err := profile.ParseHost(service.Host)
		return err == nil && covers(denied, profile.Domain{Host: host})
	})
}

// covers reports whether every host of inner is one of wide.
func covers(wide, inner profile.Domain) bool {
	if wide.Host == inner.Host {
		return wide.Wildcard == inner.Wildcard
	}
	return wide.Wildcard && (wide.Host.Name == "" || strings.HasSuffix(inner.Host.Name, "."+wide.Host.Name))
}
