// Package policyimport translates other sandboxes' settings into an sbx policy.
//
// The same words often mean something else there, so each rule is translated by
// what it does. A rule with no exact translation becomes a stricter one or is
// left out, and a note says so.
package policyimport

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// Format is a tool whose settings can be imported.
type Format string

// The formats.
const (
	VSCode Format = "vscode"
	SRT    Format = "srt" // sandbox-runtime
	Claude Format = "claude"
	Fence  Format = "fence"
)

// Options say how to read a settings file.
type Options struct {
	// Path is the file's absolute path. Messages use its base name.
	Path string
	// Format is found from the content if it is empty.
	Format Format
	// GOOS selects among settings for "linux" and "darwin".
	GOOS string
	// Home and Workspace are where ~ and relative paths lead.
	Home, Workspace string
}

// Result is a translation.
type Result struct {
	Format   Format
	Document profile.Document
	// Notes list what was left out or changed in meaning. They are not yet escaped.
	Notes []string
}

// importer is one translation in progress.
type importer struct {
	Options
	*settings
	result Result
	paths  []pathEntry
	// err is the first value of the wrong type. It stops the import, since the
	// value may have been a deny.
	err error
}

// Import translates a settings file in JSON, with or without comments.
func Import(content []byte, options Options) (Result, error) {
	name := filepath.Base(options.Path)
	parsed, err := parseSettings(content)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", name, err)
	}
	im := &importer{Options: options, settings: parsed}
	if im.Format == "" {
		if im.Format, err = im.detect(); err != nil {
			return Result{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	var tool string
	switch im.Format {
	case VSCode:
		tool = "VS Code"
		im.vscode()
	case SRT:
		tool = "sandbox-runtime"
		im.srt()
	case Claude:
		tool = "Claude Code"
		im.claude()
	case Fence:
		tool = "fence"
		im.fence()
	default:
		return Result{}, fmt.Errorf("%q is not a format; use vscode, srt, claude or fence", im.Format)
	}
	if im.err != nil {
		return Result{}, im.err
	}
	im.result.Format = im.Format
	im.result.Document.Comment = fmt.Sprintf("Imported from %s settings (%s).", tool, name)
	if len(im.result.Document.Settings) == 0 {
		im.result.Notes = append(im.result.Notes, name+": nothing was carried over, so the policy is sbx's default")
	}
	return im.result, nil
}

func (im *importer) detect() (Format, error) {
	switch {
	case im.hasAny("chat.", "github.copilot."):
		return VSCode, nil
	case im.hasAny("sandbox.", "permissions."):
		return Claude, nil
	case strings.Contains(filepath.Base(im.Path), "fence"),
		im.hasAny("extends", "command.", "ssh.", "devices.", "filesystem.defaultDenyRead", "filesystem.strictDenyRead", "filesystem.allowExecute", "network.allowLocalOutbound"):
		return Fence, nil
	case im.hasAny("network.", "filesystem."):
		return SRT, nil
	case im.hasAny("editor.", "workbench.", "files.", "terminal.") || filepath.Base(filepath.Dir(im.Path)) == ".vscode":
		return VSCode, nil
	default:
		return "", errors.New("it holds no settings of VS Code, sandbox-runtime, Claude Code or fence; check the file, or name the tool with --from")
	}
}

// note records something about a value that the user should know.
func (im *importer) note(about value, format string, args ...any) {
	im.result.Notes = append(im.result.Notes, im.locate(about)+": "+fmt.Sprintf(format, args...))
}

func (im *importer) locate(v value) string {
	return fmt.Sprintf("%s:%d: %s", filepath.Base(im.Path), im.line(v), v.key)
}

// skip records that one entry of a list was left out.
func (im *importer) skip(about value, entry, reason string) {
	if profile.IsSecretValue(entry) {
		entry = "(hidden)"
	}
	im.note(about, `"%s" was not imported: %s`, entry, reason)
}

// add carries one value over, or says why a policy cannot hold it.
func (im *importer) add(from value, key profile.Key, entry, comment string) {
	if err := im.result.Document.Add(key, entry, comment); err != nil {
		im.skip(from, entry, err.Error())
	}
}

func (im *importer) wrongType(v value, want string) {
	if im.err == nil {
		im.err = fmt.Errorf("%s: expected %s; correct the value", im.locate(v), want)
	}
}

// list returns the entries of a list of strings or numbers, under any of its names.
func (im *importer) list(keys ...string) []value {
	var entries []value
	for _, key := range keys {
		v, ok := im.take(key)
		if !ok {
			continue
		}
		for _, entry := range v.elements() {
			if _, ok := entry.text(); !ok {
				im.wrongType(entry, "a list of strings")
				return nil
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

// flag returns a switch and where it was set, or fallback if it is not.
func (im *importer) flag(key string, fallback bool) (on bool, from value, isSet bool) {
	from, isSet = im.take(key)
	if !isSet {
		return fallback, from, false
	}
	on, ok := from.boolean()
	if !ok {
		im.wrongType(from, "true or false")
	}
	return on, from, true
}

// copyFlag carries a switch over if it is set.
func (im *importer) copyFlag(key string, to profile.Key) {
	if on, from, isSet := im.flag(key, false); isSet {
		im.add(from, to, fmt.Sprint(on), "")
	}
}

// noteRest names the settings below the prefixes that nothing has taken.
func (im *importer) noteRest(prefixes ...string) {
	for _, v := range im.rest(prefixes) {
		name := v.key[strings.LastIndexByte(v.key, '.')+1:]
		if on, isFlag := v.boolean(); v.isEmpty() || name == "$schema" || isFlag && !on && slices.Contains(offByDefault, name) {
			continue
		}
		reason := "sbx has no such setting"
		for _, advice := range advice {
			if slices.Contains(advice.names, name) {
				reason = advice.text
			}
		}
		im.note(v, "not imported: %s", reason)
	}
}

// offByDefault are switches whose "false" is what sbx does anyway.
var offByDefault = []string{
	"allowAllUnixSockets", "allowAppleEvents", "allowGitConfig", "allowLocalNetwork", "allowLocalOutbound", "disabled",
	"enableWeakerNestedSandbox", "enableWeakerNetworkIsolation", "defaultDenyRead", "strictDenyRead",
}

var advice = []struct {
	names []string
	text  string
}{
	{[]string{"allowAllUnixSockets"}, "name each socket under network.allowSockets"},
	{[]string{"allowLocalNetwork"}, "name the ranges under network.allowAddresses, and local ports under network.allowPorts"},
	{[]string{"allowLocalOutbound", "allowLocalPorts"}, "name each port to be reached under network.allowPorts"},
	{[]string{"allowGitConfig"}, "add .git/config to filesystem.allowWrite if you mean it"},
	{[]string{"excludedCommands"}, "nothing runs outside the sandbox unasked; see sbx elevate"},
	{[]string{"defaultDenyRead", "strictDenyRead"}, "the system stays readable in sbx, though home is not"},
	{[]string{"allowDevToolAccess"}, "sbx always opens the toolchains on PATH for reading, and never their credentials"},
	{[]string{"extends"}, "import the file that it names too, and load both"},
	{[]string{"parentProxy", "upstreamProxy", "httpProxyPort", "socksProxyPort"}, "sbx runs its own proxy, and chains the one in HTTPS_PROXY"},
	{[]string{"deniedResolvedAddresses"}, "sbx refuses non-public addresses by default; put single addresses under network.deniedDomains"},
	{[]string{"autoApprove", "additionalDirectories"}, "it governs the agent's own tools, not commands"},
}
