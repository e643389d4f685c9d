package run

import (
	"bytes"
	"context"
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

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run/limits"
	"github.com/sbx-run/sbx/internal/run/warden"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// LoadPolicy loads the policy for one run that starts in dir, which may be "" for
// the current directory, with any further built-in rules. Inside a sandbox it
// loads only what was written: the outer run has dealt with git and the
// toolchains, and the user's own files are out of reach.
func LoadPolicy(flags profile.Flags, dir string, builtin ...access.Rule) (_ *effective.Policy, err error) {
	if !Inside() {
		return effective.Load(flags, effective.Options{Dir: dir, Run: true, Rules: builtin})
	}
	if flags.Workspace, _, err = Locate(flags, dir); err != nil {
		return nil, err
	}
	p, err := profile.Load(profile.Options{Flags: flags, Dir: dir, Confined: true})
	return &effective.Policy{Profile: p}, err
}

// Locate finds the workspace as LoadPolicy does.
func Locate(flags profile.Flags, dir string) (workspace string, dirs profile.Dirs, err error) {
	workspace, dirs, err = profile.Locate(profile.Options{Flags: flags, Dir: dir})
	if errors.Is(err, profile.ErrNoWorkspace) && Inside() { // nothing gets granted, so any directory will do
		flags.Workspace = "."
		return profile.Locate(profile.Options{Flags: flags, Dir: dir})
	}
	return workspace, dirs, err
}

// checkAgainstOuter refuses a run inside a sandbox if it asks for confinement
// that it would not get.
func (r *Run) checkAgainstOuter() error {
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
			wanted[i].Key, strings.ReplaceAll(wanted[i].Value, "\n", " "), wanted[i].origin, cause)
	}
	r.outerVariables, r.OuterBlocks = reply.Provided, reply.Blocked
	return nil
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

// OuterSandbox describes a nested run, which adds no confinement of its own.
func OuterSandbox() sandbox.Description {
	return sandbox.Description{
		Backend: "outer sandbox", Mechanisms: []string{}, Missing: []sandbox.Missing{},
		Guarantees: []sandbox.Guarantee{}, Gaps: []sandbox.Gap{},
	}
}

// underOuter runs the command with no sandbox of its own, below a warden that
// ends its processes and no others.
func (r *Run) underOuter(ctx context.Context) error {
	r.outcome.Sandbox = OuterSandbox()
	bounds, err := limits.Prepare(profile.Limits{Timeout: r.profile.Limits.Timeout}, false)
	if err != nil {
		return err
	}
	r.outcome.Limits = bounds.Limits
	files, err := r.sandboxOptions().Descriptors()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("cannot find this program: %w", err)
	}
	process, err := warden.Spawn(warden.Config{Args: []string{self, wardenArg}, CommandFiles: files, Detached: r.Detached})
	if err != nil {
		return err
	}
	defer process.Dismiss()
	r.catchSignals()
	start := func(command sandbox.Command) (sandbox.Process, error) { return process, process.Start(command) }
	return r.supervise(ctx, start, sandbox.Command{Env: r.nestedEnvironment()})
}

// nestedEnvironment applies only a filter that someone wrote. The outer run has
// applied the default one, and what it let through on purpose must stay.
func (r *Run) nestedEnvironment() (env []string) {
	narrowed := *r.profile
	narrowed.Secrets = nil // the outer run has confirmed that these variables hold its placeholders
	if !slices.ContainsFunc(narrowed.Settings, func(s profile.Setting) bool { return s.Key == profile.KeyEnvInherit }) {
		narrowed.Env.Inherit = "all"
	}
	narrowed.Env.Allow = slices.Concat(narrowed.Env.Allow, r.outerVariables, []string{outerVariable, "TMPDIR"})
	// The sandbox's own variables, such as the proxy's, hold whatever Environ is.
	needed := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name != outerVariable && name != "TMPDIR" && !slices.Contains(r.outerVariables, name)
	})
	env, r.outcome.Withheld = narrowed.FilterEnv(override(needed, r.Environ))
	return override(env, r.Env)
}
