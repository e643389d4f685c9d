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

	"github.com/sbx-run/sbx/internal/base/safefile"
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
	Cursor Format = "cursor"
	Codex  Format = "codex"
	Gemini Format = "gemini"
)

// Formats lists them for messages.
const Formats = "vscode, srt, claude, fence, cursor, codex or gemini"

var tools = map[Format]struct {
	name      string
	translate func(*importer)
}{
	VSCode: {"VS Code", (*importer).vscode},
	SRT:    {"sandbox-runtime", (*importer).srt},
	Claude: {"Claude Code", (*importer).claude},
	Fence:  {"fence", (*importer).fence},
	Cursor: {"Cursor", (*importer).cursor},
	Codex:  {"Codex", (*importer).codex},
	Gemini: {"Gemini CLI", (*importer).gemini},
}

// ownDefaults heads each policy. It holds for every import, so it is not among the notes.
const ownDefaults = `Where those say nothing, sbx's defaults apply and not the other tool's: home is
hidden, only listed hosts are reachable (without a port, on 80 and 443), and the
files that sbx protects in the workspace are those of "sbx policy show".`

// NothingCarried is the last note on an empty translation.
const NothingCarried = "nothing was carried over, so the policy is sbx's default"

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
	// Files, if set, reads the further files that the settings name.
	Files *safefile.Resolver
	// AllNotes turns off the abridging of notes.
	AllNotes bool
	// Replacing says that sbx takes the place of the tool's sandbox. The result then
	// has what the user wrote for that, even if it is now off, and not its defaults.
	Replacing bool
}

// Result is a translation.
type Result struct {
	Format   Format
	Document profile.Document
	// Notes list what was left out or changed in meaning. They are not yet escaped.
	Notes []string
	// Lost are the first of Notes: those on restrictions that do not hold in full.
	Lost []string
}

// Import translates a settings file in JSON, with or without comments, or in TOML.
func Import(content []byte, options Options) (Result, error) {
	name := filepath.Base(options.Path)
	parsed, err := parseSettings(source{name: name, hasLines: true}, content)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", name, err)
	}
	im := &importer{Options: options, settings: parsed}
	if im.Format == "" {
		if im.Format, err = im.detect(); err != nil {
			return Result{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	tool, ok := tools[im.Format]
	if !ok {
		return Result{}, fmt.Errorf("%q is not a format; use %s", im.Format, Formats)
	}
	if tool.translate(im); im.err != nil {
		return Result{}, im.err
	}
	result := Result{Format: im.Format, Document: im.policy.Document(fmt.Sprintf("Imported from %s settings (%s).\n%s", tool.name, name, ownDefaults))}
	result.Lost = im.notes.lines(lost, im.AllNotes)
	result.Notes = slices.Concat(result.Lost, im.notes.lines(other, im.AllNotes))
	if len(result.Document.Settings) == 0 {
		result.Notes = append(result.Notes, name+": "+NothingCarried)
	}
	return result, nil
}

func (im *importer) detect() (Format, error) {
	switch dir := filepath.Base(filepath.Dir(im.Path)); {
	case im.isTOML && im.hasAny("rule"), dir == ".gemini", im.hasAny("tools.exclude", "tools.allowed", "excludeTools") && !im.isTOML:
		return Gemini, nil
	case im.isTOML && (dir == ".codex" || im.hasAny("sandbox_", "approval_policy", "default_permissions", "permissions.", "shell_environment_policy.", "model", "profiles.")):
		return Codex, nil
	case im.isTOML:
		return "", errors.New("it holds no settings of Codex or Gemini CLI; check the file, or name the tool with --from")
	case im.hasAny("networkPolicy.", "additionalRead", "disableTmpWrite", "enableSharedBuildCache", "readBoundary"),
		strings.HasPrefix(im.byKey["type"].String(), "workspace_"), im.byKey["type"].String() == "insecure_none", filepath.Base(im.Path) == "sandbox.json" && dir == ".cursor":
		return Cursor, nil
	case dir == ".cursor":
		return "", errors.New("of Cursor's files only sandbox.json can be imported; \"sbx setup cursor\" carries its rules for commands over")
	case im.hasAny("chat.", "github.copilot."):
		return VSCode, nil
	case im.hasAny("sandbox.", "permissions."):
		return Claude, nil
	case strings.Contains(filepath.Base(im.Path), "fence"),
		im.hasAny("extends", "command.", "ssh.", "devices.", "filesystem.defaultDenyRead", "filesystem.strictDenyRead", "filesystem.allowExecute", "network.allowLocalOutbound"):
		return Fence, nil
	case im.hasAny("network.", "filesystem.", "credentials."):
		return SRT, nil
	case im.hasAny("editor.", "workbench.", "files.", "terminal.") || dir == ".vscode":
		return VSCode, nil
	default:
		return "", errors.New("it holds no settings of VS Code, sandbox-runtime, Claude Code, fence, Cursor or Gemini CLI; check the file, or name the tool with --from")
	}
}
