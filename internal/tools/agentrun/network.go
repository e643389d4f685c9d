package agentrun

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/profile"
)

// value returns a variable as the user has it: exported, or in the agent's settings.
func (l *Launch) value(name string) string {
	if name == "" || l.written.Env.Denies(name) {
		return ""
	}
	return cmp.Or(os.Getenv(name), l.found[name])
}

// baseURL prefers the policy's value, which the agent would get.
func (l *Launch) baseURL(provider api) string {
	if provider.address != "" {
		return provider.address
	}
	for _, entry := range l.written.Env.Set {
		if value, ok := strings.CutPrefix(entry, provider.baseURL+"="); ok {
			return value
		}
	}
	return l.value(provider.baseURL)
}

// keysOf returns the provider's variables that have a value, here or through the policy's secrets.
func (l *Launch) keysOf(provider api) []string {
	return slices.DeleteFunc(slices.Clone(provider.keys), func(name string) bool {
		return l.value(name) == "" && !slices.ContainsFunc(l.written.Secrets, func(s profile.Secret) bool { return s.Name == name })
	})
}

// planNetwork opens each provider that has a key or a base URL, or else the login's hosts.
func (l *Launch) planNetwork() error {
	usable := len(l.apis) == 0
	for _, provider := range l.apis {
		if err := l.checkNotDenied(provider); err != nil {
			return err
		}
		keys, address := l.keysOf(provider), l.baseURL(provider)
		hosts := provider.hosts
		if address != "" {
			host, err := l.customHost(address, provider, len(keys) > 0)
			if err != nil {
				return err
			}
			hosts = []reasoned{{host, "the base URL that you set"}}
		}
		if len(keys) == 0 {
			usable = usable || address != "" && provider.keyOptional
			continue
		}
		for _, spare := range keys[1:] { // only the first is brokered
			delete(l.found, spare)
		}
		if provider.narrow != "" && usable { // such a token is for more than the model, and another provider serves
			continue
		}
		if !provider.extra {
			usable, l.brokered = true, append(l.brokered, keys[0])
		}
		if err := l.broker(keys[0], hosts, provider); err != nil {
			return err
		}
	}
	if err := l.planLogin(usable); err != nil {
		return err
	}
	return errors.Join(l.allow(l.hosts), l.passVariables())
}

// checkNotDenied keeps env.deny, which an untrusted file may add to, from widening
// anything. Without its key the agent would get the user's login, and without its
// base URL the key would go to another host.
func (l *Launch) checkNotDenied(provider api) error {
	for _, name := range append(slices.Clone(provider.keys), provider.baseURL) {
		if name != "" && cmp.Or(os.Getenv(name), l.found[name]) != "" && l.written.Env.Denies(name) {
			return fmt.Errorf("env.deny withholds %s, which %s would use; remove that rule, or the variable", name, l.name)
		}
	}
	return nil
}

func (l *Launch) broker(key string, hosts []reasoned, provider api) (err error) {
	for _, host := range hosts {
		err = errors.Join(err, l.layer.Add(profile.KeySecrets, key+"@"+host.value, host.why))
	}
	if host, port, bad := profile.ParseTarget("https://" + provider.narrow); bad == nil && !l.allows(host, port) {
		for _, request := range provider.requests {
			err = errors.Join(err, l.layer.Add(profile.KeyRequests, provider.narrow+" allow "+request, "the token could do much more there"))
		}
	}
	return err
}

func (l *Launch) allow(hosts []reasoned) (err error) {
	for _, host := range hosts {
		err = errors.Join(err, l.layer.Add(profile.KeyAllowedDomains, strings.TrimPrefix(host.value, "http://"), host.why))
	}
	return err
}

func (l *Launch) allows(host profile.Host, port uint16) bool {
	verdict := l.written.DecideTarget(host, port)
	return verdict.Allowed && !verdict.Observed
}

// customHost returns a base URL's host as a secret spells it. Whoever can set a
// variable must not thereby open a host, so the policy has to allow it already.
func (l *Launch) customHost(address string, provider api, hasKey bool) (string, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return "", fmt.Errorf("the base URL of %s is not an http or https URL; correct it", l.name)
	}
	host, port, err := profile.ParseTarget(parsed.Scheme + "://" + parsed.Host)
	if err != nil {
		return "", fmt.Errorf("the base URL of %s: %w", l.name, err)
	}
	const https = 443
	entry := host.WithPort(port)
	isOwn := slices.ContainsFunc(slices.Concat(provider.hosts, l.hosts), func(own reasoned) bool {
		return own.value == host.String() && port == https || strings.TrimPrefix(own.value, "http://") == entry
	})
	switch verdict := l.written.DecideTarget(host, port); {
	case isOwn, l.allows(host, port):
	case verdict.Fix != "":
		return "", fmt.Errorf("the base URL of %s leads to %s, which the policy does not allow; allow with %s", l.name, entry, verdict.Fix)
	default:
		return "", fmt.Errorf("the base URL of %s leads to %s, which is denied: %s; change the URL or that rule", l.name, entry, verdict.Rule)
	}
	switch {
	case parsed.Scheme == "http" && hasKey && len(host.Spellings()) == 1:
		return "", fmt.Errorf("the base URL of %s would send its key to %s in the clear; use https", l.name, entry)
	case parsed.Scheme == "http":
		return "http://" + entry, nil
	case port == https:
		return host.String(), nil
	}
	return entry, nil
}

func (l *Launch) planLogin(usable bool) error {
	stored := l.login.file != "" && l.adapter.isLogin(l.readPrivate(l.login.file))
	asksAboutItself := len(l.args) > 0 && slices.Contains([]string{"--help", "-h", "--version", "-v", "-V"}, l.args[len(l.args)-1])
	needsNoModel := len(l.args) > 0 && slices.Contains(l.keyless, l.args[0])
	l.hasLogin = !usable && (stored || l.userLogin != nil)
	if l.hasLogin || stored {
		l.notices = append(l.notices, fmt.Sprintf("the login of %s cannot be brokered, so commands in this sandbox can read it in %s; an API key would stay outside",
			l.name, denial.Abbreviate(l.inPrivate(l.login.file), l.written.Dirs.Home)))
	}
	switch {
	case usable: // a command can write a login, which must not open further hosts
		return nil
	case slices.Contains(l.args[:min(len(l.args), 2)], "login"):
		return l.allow(slices.Concat(l.login.hosts, l.login.signIn))
	case l.hasLogin, needsNoModel:
		return l.allow(l.login.hosts)
	case asksAboutItself:
		return nil
	}
	var keys []string
	for _, provider := range l.apis {
		if provider.hosts != nil && !provider.extra {
			keys = append(keys, provider.keys...)
		}
	}
	message := fmt.Sprintf("%s has no key or login; export %s, or give one a file or command under \"secrets\" in your policy", l.name, strings.Join(keys, " or "))
	if l.login.file != "" {
		message += "\nsbx also copies a login that the agent keeps in a file, but none from a keychain" + prefixed("; to sign in for this workspace alone: ", l.login.how)
	}
	return errors.New(message)
}

// passVariables allows the agent's variables, where the policy would withhold one.
func (l *Launch) passVariables() (err error) {
	patterns := slices.Clone(l.pass)
	for _, provider := range l.apis {
		patterns = append(patterns, provider.baseURL)
	}
	_, withheld := l.written.FilterEnv(os.Environ())
	for _, name := range withheld {
		if slices.ContainsFunc(patterns, func(pattern string) bool { ok, _ := path.Match(pattern, name); return ok }) && !l.written.Env.Denies(name) {
			err = errors.Join(err, l.layer.Add(profile.KeyEnvAllow, name, "the agent reads it"))
		}
	}
	return err
}
