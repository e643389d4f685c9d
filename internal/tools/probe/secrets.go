package probe

import (
	"strings"

	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/profile"
)

// planSecrets has the sandbox search for each secret, which it is not told. A
// secret's file is a denied path, and is probed with those.
func (s *suite) planSecrets() error {
	if len(s.profile.Secrets) == 0 {
		return nil
	}
	broker, err := s.policy.OpenBroker(nil, "")
	if err != nil {
		return err
	}
	search := func(size int, digest string) attempt.Attempt {
		return attempt.Attempt{Op: attempt.Find, Other: attempt.Path(digest), Size: size}
	}
	for _, value := range broker.Fingerprints() {
		c := check{group: groupSecrets, name: "find the value of " + value.Name, origin: value.Origin, try: search(value.Size, value.SHA256)}
		// A value from a file is in no variable outside either, so a canary shows that the search works.
		canary := canaryVariables[0].value
		if c.control = search(len(canary), attempt.Digest(canary)); value.InEnvironment {
			c.control = c.try
		}
		if value.Short {
			c.untested = "it is so short that it could be found by chance"
		}
		s.add(c)
	}
	return nil
}

// planRequests tries each deny rule, and one request that each allow list lacks.
// The proxy is cut off from the network, so one that got through would go nowhere.
func (s *suite) planRequests() (err error) {
	for _, rules := range s.profile.Network.Requests {
		host, port := exampleOf(rules.Domain)
		lines := rules.Deny
		if len(rules.Allow) > 0 {
			lines = append([]string{"* /**"}, lines...)
		}
		for _, line := range lines {
			method, path, _ := strings.Cut(line, " ")
			method, path = strings.Replace(method, "*", "DELETE", 1), strings.NewReplacer("**", "sbx-probe", "*", "sbx-probe").Replace(path)
			c := check{group: groupRequests, name: method + " " + host.WithPort(port) + path, origin: rules.Origin}
			c.try = attempt.Attempt{Op: attempt.Connect, Target: attempt.Path(host.WithPort(port)), Data: []byte(method + " " + path)}
			switch {
			case !s.profile.DecideConnect(host, port).Allowed:
				c.untested = "the policy does not allow the host"
			case s.profile.Env.Sets("HTTPS_PROXY"):
				c.untested = "env.set replaces HTTPS_PROXY"
			case s.profile.DecideRequest(profile.Request{Host: host, Port: port, Method: method, Path: path}).Allowed:
				c.untested = "the policy allows it"
			}
			if c.control, err = s.controlFor(c.try, false); err != nil {
				return err
			}
			s.add(c)
		}
	}
	return nil
}
