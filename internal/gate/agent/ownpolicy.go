package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/tools/policyimport"
	"github.com/sbx-run/sbx/profile"
)

// OwnPolicy is what an agent's settings say about files, hosts and variables, in
// sbx's words. The agent's own sandbox enforced it on commands, and sbx replaces that.
type OwnPolicy struct {
	// Settings have the agent's file as their origin.
	Settings []profile.Setting
	// Lost describes each rule that has no translation.
	Lost []string
}

// policyFormat says where an agent keeps such settings, as globs, and how to read them.
type policyFormat struct {
	user, project []string
	format        policyimport.Format
	// respell, if set, returns the part that matters, in Claude Code's format.
	respell func(content []byte) (claudeSettings, error)
}

func (a Agent) policyFormats() []policyFormat {
	rules := a.ruleFormats()
	switch a {
	case Claude:
		return []policyFormat{{rules[0].user, rules[0].project, policyimport.Claude, respellClaude}}
	case VSCode:
		return []policyFormat{{rules[0].user, rules[0].project, policyimport.VSCode, nil}}
	case Cursor:
		return []policyFormat{
			{rules[0].user, rules[0].project, policyimport.Claude, respellCursor},
			{[]string{"sandbox.json"}, []string{".cursor/sandbox.json"}, policyimport.Cursor, nil},
		}
	case Gemini:
		return []policyFormat{{rules[1].user, rules[1].project, policyimport.Gemini, nil}}
	case Codex:
		return []policyFormat{{[]string{"config.toml"}, []string{".codex/config.toml"}, policyimport.Codex, nil}}
	case OpenCode:
		return []policyFormat{{rules[0].user, rules[0].project, policyimport.Claude, respellOpenCode}}
	}
	return []policyFormat{{[]string{"config.json", "settings.json"}, []string{".github/copilot/settings.json", ".github/copilot/settings.local.json"}, policyimport.Claude, respellCopilot}}
}

// UserPolicy reads the user's settings. The translation must hold for every project,
// so it is made for one in home that does not exist.
func (a Agent) UserPolicy(dirs profile.Dirs) (OwnPolicy, error) {
	return a.ownPolicy(dirs, filepath.Join(dirs.Home, ".sbx-any-project"), a.ruleDirs(dirs.Home), nil, false)
}

// ProjectPolicy reads a project's settings.
func (a Agent) ProjectPolicy(dirs profile.Dirs, workspace string) (OwnPolicy, error) {
	return a.ownPolicy(dirs, workspace, nil, []string{workspace}, false)
}

func (a Agent) ownPolicy(dirs profile.Dirs, workspace string, userDirs, projects []string, onlyDenies bool) (found OwnPolicy, err error) {
	resolver := safefile.NewResolver(dirs.State, dirs.Cache)
	for _, format := range a.policyFormats() {
		for _, file := range filesIn(userDirs, format.user, projects, format.project) {
			content, _, err := ReadSettings(resolver, file)
			if err == nil && (hasNoValue(content) || onlyDenies && !mayDeny(content)) {
				continue
			}
			if err == nil {
				options := policyimport.Options{Path: file, Format: format.format, GOOS: runtime.GOOS, Home: dirs.Home, Workspace: workspace, AllNotes: true, Replacing: true}
				err = withoutQuotes(found.read(content, format, options), resolver, file, projects)
			}
			if err != nil {
				return OwnPolicy{}, fmt.Errorf("cannot read the agent's rules in %s: %w; repair that file", file, err)
			}
		}
	}
	return found, nil
}

// mayDeny spares the hook the translation of a file that has none of the formats'
// words for a deny.
func mayDeny(content []byte) bool {
	content = bytes.ToLower(content)
	return slices.ContainsFunc([]string{"deny", "denied", "none", "mask", "readonly", `"read"`}, func(part string) bool { return bytes.Contains(content, []byte(part)) })
}

func (p *OwnPolicy) read(content []byte, format policyFormat, options policyimport.Options) error {
	// The importer names a file by its last part, and a line of what it was given.
	place := regexp.QuoteMeta(filepath.Base(options.Path))
	if format.respell != nil {
		settings, err := format.respell(content)
		if err != nil {
			return err
		}
		for _, rule := range settings.unspelled {
			p.Lost = append(p.Lost, fmt.Sprintf("%s: the rule %.1000s is not carried over, and binds only the agent's own tools", options.Path, rule))
		}
		if content, err = json.Marshal(settings); err != nil {
			return err
		}
		place += `(?::\d+)?`
	}
	result, err := policyimport.Import(content, options)
	notes := result.Lost
	if format.respell != nil { // nothing in such a file is beside the point
		notes = result.Notes
	}
	for _, note := range notes {
		if note == filepath.Base(options.Path)+": "+policyimport.NothingCarried {
			continue
		}
		p.Lost = append(p.Lost, regexp.MustCompile(`^(?:LOST: )?`+place).ReplaceAllLiteralString(note, options.Path))
	}
	for _, setting := range result.Document.Settings {
		// Rules for commands come from OwnRules, and a way out is the user's to open.
		if section, _ := setting.Key.Split(); section != "commands" && section != "elevation" {
			setting.Origin = options.Path
			p.Settings = append(p.Settings, setting)
		}
	}
	return err
}

// denyFlag returns the flag that applies a setting, and its list, if it is a deny.
func denyFlag(key profile.Key, flags *profile.Flags) (name string, list *[]string) {
	switch key {
	case profile.KeyDenyRead:
		return "--deny-read", &flags.DenyRead
	case profile.KeyDenyWrite:
		return "--deny-write", &flags.DenyWrite
	case profile.KeyDenyNames:
		return "--deny-name", &flags.DenyNames
	case profile.KeyMaskNames:
		return "--mask-name", &flags.MaskNames
	case profile.KeyDeniedDomains:
		return "--deny-domain", &flags.DenyDomains
	}
	return "", nil
}

// HookApplies reports whether the hook applies a setting by itself, on each call.
func HookApplies(setting profile.Setting) bool {
	name, _ := denyFlag(setting.Key, &profile.Flags{})
	return name != ""
}

// ownDenies returns the denies in the agent's settings that the policy lacks, as
// flags and as their words: a project's, and the user's since the last setup.
func (a Agent) ownDenies(dirs profile.Dirs, workspace string, projects []string) (flags profile.Flags, words []string, err error) {
	own, err := a.ownPolicy(dirs, workspace, a.ruleDirs(dirs.Home), projects, true)
	if len(own.Settings) == 0 {
		return flags, nil, err
	}
	// Only setup's copy counts as known. In another file an exception may follow a pattern.
	known, copyPath := map[profile.Grant]bool{}, dirs.AgentRulesFile(string(a))
	content, _ := safefile.ReadFollowing(copyPath, profile.MaxFileSize)
	if copied, err := profile.Parse(copyPath, content); err == nil {
		for _, setting := range copied.Settings {
			known[profile.Grant{Key: setting.Key, Value: setting.Value}] = true
		}
	}
	for _, setting := range own.Settings {
		entry := profile.Grant{Key: setting.Key, Value: setting.Value}
		if name, list := denyFlag(setting.Key, &flags); name != "" && !known[entry] {
			*list, words, known[entry] = append(*list, setting.Value), append(words, name+"="+setting.Value), true
		}
	}
	return flags, words, err
}

// AddOwnDenies does for the shell prefix what the hook does for its lines. The
// flags must name the workspace.
func (a Agent) AddOwnDenies(flags *profile.Flags, dirs profile.Dirs) error {
	workspace, err := filepath.Abs(flags.Workspace)
	if err != nil {
		return err
	}
	denies, _, err := a.ownDenies(dirs, workspace, []string{workspace})
	*flags = WithDenies(*flags, denies)
	return err
}

// WithDenies returns flags with the denies of further added.
func WithDenies(flags, further profile.Flags) profile.Flags {
	for _, key := range profile.Keys() {
		if _, list := denyFlag(key.Key, &flags); list != nil {
			_, more := denyFlag(key.Key, &further)
			*list = slices.Concat(*list, *more)
		}
	}
	return flags
}
