package run

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run/limits"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// LoadPolicy loads the policy for a run, with any further built-in rules.
// Inside a sandbox those would have no effect, the outer run has
// dealt with toolchains and git, and the user's own files are out of reach.
func LoadPolicy(flags profile.Flags, builtin ...access.Rule) (*effective.Policy, error) {
	if !Inside() {
		return effective.Load(flags, effective.Options{Run: true, Rules: builtin})
	}
	options := profile.Options{Flags: flags, Confined: true}
	p, err := profile.Load(options)
	if errors.Is(err, profile.ErrNoWorkspace) { // nothing gets granted, so any directory will do
		options.Flags.Workspace = "."
		p, err = profile.Load(options)
	}
	return &effective.Policy{Profile: p}, err
}

// checkAgainstOuter refuses a run inside a sandbox if it asks for confinement
// that it would not get, or if the outer policy blocks its command.
func (r *run) checkAgainstOuter() error {
	wanted := restrictionsOf(r.profile, r.ChosenWorkspace)
	reply, err := askOuter(wanted)
	if err != nil {
		reply = answerFromVariable(wanted, os.Getenv(outerVariable))
	}
	if i := slices.Index(reply.Enforced, false); i >= 0 {
		cause := "the outer policy does not have this restriction"
		if err != nil {
			cause = "the outer run could not confirm that it has this restriction: " + err.Error()
		}
		return fmt.Errorf("%s %s (%s) cannot be enforced inside another sbx sandbox\n%s\nadd it to the outer run's policy, or leave it out here",
			wanted[i].Key, wanted[i].Value, wanted[i].origin, cause)
	}
	r.provided = reply.Provided

	blocks := *r.profile
	blocks.Commands = profile.Commands{Default: profile.Allow, Mode: profile.ModeAllowAll}
	for _, pattern := range reply.Blocked {
		blocks.Commands.Rules = append(blocks.Commands.Rules, profile.CommandRule{Pattern: pattern, Action: profile.Block, Origin: "the outer policy"})
	}
	return approval.Check(approval.Request{Profile: &blocks, Line: r.Line, Args: r.Args, Caller: r.Caller})
}

func askOuter(restrictions []restriction) (reply answer, err error) {
	if os.Getenv(outerVariable) != "" {
		return reply, errors.New("with an unrestricted network, only an identical rule counts")
	}
	proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil || !isLoopback(proxy.Hostname()) {
		return reply, errors.New("HTTP_PROXY does not name its proxy")
	}
	body, err := json.Marshal(question{Version: outerVersion, Restrictions: restrictions})
	if err != nil {
		return reply, err
	}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}}
	response, err := client.Post("http://"+outerHost+"/", "application/json", bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, maxMessageBytes)).Decode(&reply)
	if err != nil || response.StatusCode != http.StatusOK || len(reply.Enforced) != len(restrictions) {
		return reply, errors.New("its answer was not understood; use the same version of sbx inside and outside")
	}
	return reply, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// answerFromVariable confirms nothing if the variable is absent or damaged.
func answerFromVariable(restrictions []restriction, value string) answer {
	var standing standingAnswer
	_ = json.Unmarshal([]byte(value), &standing)
	standing.Enforced = nil
	for _, r := range restrictions {
		standing.Enforced = append(standing.Enforced, slices.Contains(standing.Fingerprints, r.fingerprint()))
	}
	return standing.answer
}

// underOuter runs the command with no sandbox of its own.
func (r *run) underOuter() error {
	box := &direct{keepFDs: r.KeepFDs}
	r.result.Sandbox = box.Description()
	bounds, err := limits.Prepare(profile.Limits{Timeout: r.profile.Limits.Timeout}, false)
	if err != nil {
		return err
	}
	r.result.Limits = bounds.Limits

	// The outer run has applied the default filter, and what it let through on
	// purpose must stay. So only a filter that was written applies again.
	narrowed := *r.profile
	if !slices.ContainsFunc(narrowed.Settings, func(s profile.Setting) bool { return s.Key == profile.KeyEnvInherit }) {
		narrowed.Env.Inherit = "all"
	}
	narrowed.Env.Allow = slices.Concat(narrowed.Env.Allow, r.provided, []string{outerVariable, "TMPDIR"})
	var env []string
	env, r.withheld = narrowed.FilterEnv(os.Environ())
	return r.supervise(box, sandbox.Command{Env: override(env, r.Env)})
}

// override returns env with the entries of changes in place of its own.
func override(env, changes []string) []string {
	for _, change := range changes {
		name, _, _ := strings.Cut(change, "=")
		env = append(slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }), change)
	}
	return env
}
