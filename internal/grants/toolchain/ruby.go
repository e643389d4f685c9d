package toolchain

import (
	"slices"
	"strings"
)

const bundlerSettingsFile = "~/.bundle/config"

func configureRuby(s *setup) {
	if kept := keepBundlerSettings(s.copyable(bundlerSettingsFile)); kept != "" && s.env["BUNDLE_USER_CONFIG"] == "" {
		if file := s.supportFile("bundler.yml", "---\n"+kept); file != "" {
			s.env["BUNDLE_USER_CONFIG"] = file
		}
	}
	host := s.readable("$GEM_HOME")
	if host == "" || host == s.env["GEM_HOME"] {
		return
	}
	if s.env["GEM_PATH"] == "" {
		host += ":" // a final colon keeps the default directories
	}
	s.extend("GEM_PATH", ":", host)
}

// keepBundlerSettings goes by known keys, since Bundler names a credential after its host.
func keepBundlerSettings(content string) string {
	var kept strings.Builder
	for line := range strings.Lines(content) {
		isPlain := func(key string) bool { return strings.HasPrefix(line, "BUNDLE_"+key) }
		// Gems cannot be installed into a directory of the host's.
		if path := strings.TrimLeft(yamlValue(line, "BUNDLE_PATH"), `"'`); strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~") {
			continue
		}
		if slices.ContainsFunc([]string{"MIRROR__", "PATH:", "JOBS:", "RETRY:", "WITHOUT:", "FROZEN:", "DEPLOYMENT:"}, isPlain) {
			if line = withoutUserinfo(withoutComment(line)); !holdsCredential(line) {
				kept.WriteString(line + "\n")
			}
		}
	}
	return kept.String()
}
