package toolchain

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
)

// Tools keep histories, logs and swap files in the XDG state and data directories, and
// complain if they cannot. So each workspace gets its own, in its cache.

const stateDirName, dataDirName = "state", "xdg-data"

func moveStateAndData(s *setup) {
	if !s.usesHosts("XDG_STATE_HOME") {
		s.moveWithLinks("XDG_STATE_HOME", stateDirName)
	}
	// Data also means installs and plugins, which need a cache to be linked into.
	if !s.usesHosts("XDG_DATA_HOME") && s.readable("$XDG_DATA_HOME") == "" && s.Cache != "" {
		s.moveWithLinks("XDG_DATA_HOME", dataDirName)
	}
}

// usesHosts reports whether the policy asks for the host's directory, or for something in it.
func (s *setup) usesHosts(variable string) bool {
	host := s.expand("$" + variable)
	resolved := s.resolve(host)
	return s.Files.Decide(access.Write, host).Allowed || slices.ContainsFunc(s.Files.All(), func(rule access.Rule) bool {
		asked := rule.Effect == access.AllowWrite || rule.Effect.Allows() && rule.Class == access.Named
		return asked && rule.Purpose != access.AgentFiles && (access.Within(rule.Path, host) || resolved != "" && access.Within(rule.Path, resolved))
	})
}

// moveWithLinks points a variable into the cache, where links lead to what the
// command may use of the host's directory.
func (s *setup) moveWithLinks(variable, dir string) {
	if host := s.resolve(s.expand("$" + variable)); host != "" {
		for _, rule := range s.Files.All() {
			// NuGet's is of no use: see supplyNuGetMigrations.
			if below, ok := strings.CutPrefix(rule.Path, host+"/"); ok && rule.Effect.Allows() && rule.Purpose != access.AgentFiles && !access.Within("/"+below, "/NuGet") {
				s.link(rule.Path, dir+"/"+below)
			}
		}
	}
	// What these tools build names their install, and must work outside the sandbox too.
	for _, tc := range s.catalog {
		for _, install := range tc.defaults {
			if strings.HasPrefix(install.value, "$"+variable+"/") && s.env[install.name] == "" && s.readable(install.value) != "" {
				s.env[install.name] = s.expand(install.value)
			}
		}
	}
	s.env[variable] = s.cacheDir(dir)
}
