// Package policylint finds rules that load but probably do not do what their
// author meant: those without effect, and those that open far more than it seems.
package policylint

import (
	"fmt"

	"github.com/sbx-run/sbx/profile"
)

// Warning is one finding. Its text is not yet escaped.
type Warning struct {
	// Check names the kind of finding, for scripts.
	Check string `json:"check"`
	// Origin is the rule or the file that the finding is about.
	Origin  string `json:"origin"`
	Message string `json:"message"`
}

type linter struct {
	*profile.Profile
	warnings []Warning
}

// Check returns the warnings about a policy. searchPath is the value of PATH.
func Check(p *profile.Profile, searchPath string) []Warning {
	l := &linter{Profile: p, warnings: []Warning{}}
	l.ignoredSettings()
	l.shadowedPaths()
	l.shadowedDomains()
	l.shadowedVariables()
	l.uselessSecrets()
	l.idleRequestRules()
	l.shadowedCommands()
	l.misspeltCommands()
	l.missingPaths()
	l.wideGrants()
	l.wideDomains()
	l.hostSockets()
	l.writableSearchPath(searchPath)
	l.exposedEnvFiles()
	l.unsearchedDirectories()
	l.idleExceptions()
	l.trackedSecrets()
	l.gitTokens()
	return l.warnings
}

func (l *linter) warn(check, origin, format string, args ...any) {
	l.warnings = append(l.warnings, Warning{check, origin, fmt.Sprintf(format, args...)})
}

func (l *linter) ignoredSettings() {
	for _, s := range l.Ignored {
		l.warn("ignored", s.Origin, "%s is ignored: a file that is not trusted, or lies below the workspace root, can only tighten; see sbx trust", s)
	}
}

func (l *linter) shadowedVariables() {
	for _, s := range l.Settings {
		if s.Key == profile.KeyEnvAllow && l.Env.Denies(s.Value) {
			l.warn("shadowed", s.Origin, "%s has no effect, since env.deny covers it; remove one of them", s)
		}
	}
}
