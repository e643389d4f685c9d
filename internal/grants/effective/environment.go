package effective

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants"
	"github.com/sbx-run/sbx/internal/grants/gitrepo"
	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// extendedVariables are those that sbx adds to. A policy's value for any other,
// or an empty one, stands as written.
var extendedVariables = []string{"PATH", "NODE_OPTIONS", "JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "GOPROXY", "GEM_PATH", "GIT_SSH_COMMAND", "GIT_CONFIG_PARAMETERS"}

// Environment returns the command's whole environment, and the sorted names of
// the variables that were withheld. proxy is the host:port that the command
// dials, or "" if the network is unrestricted; tempDir is as the command sees it.
func (p *Policy) Environment(proxy, tempDir string) (environ, withheld []string) {
	return p.EnvironmentFrom(p.options.Environ, proxy, tempDir)
}

// EnvironmentFrom is like Environment, but filters inherited, which had no say
// in the policy, in place of the environment that the policy was loaded with.
func (p *Policy) EnvironmentFrom(inherited []string, proxy, tempDir string) (environ, withheld []string) {
	kept, withheld := p.Profile.FilterEnv(inherited)
	if p.options.Nested {
		return p.nestedEnvironment(kept, proxy, tempDir), withheld
	}
	env := toMap(kept)
	binary, _ := os.Executable() // without it there is no connector, and install scripts run as they are
	var brokered []string
	for _, secret := range p.Profile.Secrets {
		brokered = append(brokered, secret.Name)
	}
	p.derived.Tools.Configure(env, toolchain.Run{
		Brokered: brokered,
		Files:    p.Profile.Files, Cache: p.cache, TempDir: tempDir,
		Proxy: proxy, Direct: p.directHosts(), Reachable: p.reachable, Offline: p.offline(),
		ProtectedHooks: p.derived.Repo.ProtectedHooks(p.Profile.Files), Binary: binary, Browser: p.Profile.Uses(profile.PresetBrowser),
		Darwin: runtime.GOOS == "darwin", Verifier: p.Profile.MacOS.Trustd || p.Profile.Network.Unrestricted,
	})
	p.configureGit(env, proxy, binary)
	env[grants.CacheVariable] = string(p.cache)
	for _, entry := range p.Profile.Env.Set {
		name, _, _ := strings.Cut(entry, "=")
		if value, _ := lookup(p.Profile.Env.Set, name); value == "" || !slices.Contains(extendedVariables, name) {
			env[name] = value
		}
	}
	// A proxy variable that held a password has been replaced, not lost.
	withheld = slices.DeleteFunc(withheld, func(name string) bool {
		return strings.HasSuffix(strings.ToLower(name), "_proxy") && env[name] != ""
	})
	return toList(env), withheld
}

// nestedEnvironment keeps what the outer run set up.
func (p *Policy) nestedEnvironment(kept []string, proxy, tempDir string) []string {
	env := toMap(kept)
	if tempDir != "" {
		toolchain.SetTemp(env, tempDir)
	}
	if outer, ok := strings.CutPrefix(toMap(p.options.Environ)["https_proxy"], "http://"); ok {
		p.derived.Tools.MoveProxy(env, outer, cmp.Or(proxy, outer))
	}
	return toList(env)
}

// lookup returns the last value of a variable.
func lookup(environ []string, name string) (string, bool) {
	for _, entry := range slices.Backward(environ) {
		if len(entry) > len(name) && entry[len(name)] == '=' && entry[:len(name)] == name {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

func toList(env map[string]string) []string {
	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

func (p *Policy) configureGit(env map[string]string, proxy, binary string) {
	ssh := gitrepo.SSH{
		Command:    env["GIT_SSH_COMMAND"],
		Config:     p.ifReadable(p.Profile.Dirs.Home + "/.ssh/config"),
		KnownHosts: p.ifReadable(grants.KnownHosts(p.Profile.Dirs.Home)),
	}
	if proxy != "" {
		ssh.Connector = binary
	}
	env["GIT_SSH_COMMAND"] = ssh.GitSSHCommand()
	env["GIT_CONFIG_PARAMETERS"] = strings.TrimSpace(env["GIT_CONFIG_PARAMETERS"] + " " + p.derived.Repo.ConfigParameters(proxy, len(p.HiddenFiles()) > 0))
}

func (p *Policy) ifReadable(path string) string {
	if safefile.Exists(path) && p.Profile.DecidePath(access.Read, path).Allowed {
		return path
	}
	return ""
}

// directHosts lists the named services of allowPorts, which the proxy would refuse.
func (p *Policy) directHosts() []string {
	var hosts []string
	for _, service := range p.Profile.Network.AllowPorts {
		if host := service.Host; host != "" && !slices.Contains(hosts, host) && !p.allowsDomain(host, "443") && !p.allowsDomain(host, "80") {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func (p *Policy) allowsDomain(name, port string) bool {
	verdict := p.decideDomain(name, port)
	return verdict.Allowed && !verdict.Observed
}

func (p *Policy) decideDomain(name, port string) profile.ConnectVerdict {
	host, number, err := profile.ParseHostPort(net.JoinHostPort(name, port))
	if err != nil {
		return profile.ConnectVerdict{}
	}
	return p.Profile.DecideConnect(host, number)
}

// reachable reports whether the command could fetch a URL.
func (p *Policy) reachable(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80"}[u.Scheme], "443")
	return p.Profile.Network.Unrestricted || p.decideDomain(u.Hostname(), port).Allowed ||
		slices.ContainsFunc(p.Profile.Network.AllowPorts, func(s profile.Service) bool {
			return strconv.Itoa(int(s.Port)) == port && (s.Host == u.Hostname() || s.Host == "" && isLoopback(u.Hostname()))
		})
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (p *Policy) offline() bool {
	network := p.Profile.Network
	return !network.Unrestricted && !network.Observe && len(network.AllowPorts) == 0 &&
		!slices.ContainsFunc(network.Domains, func(rule profile.DomainRule) bool { return rule.Allow })
}
