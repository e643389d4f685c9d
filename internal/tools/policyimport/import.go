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
	im.result.Document = im.policy.Document(fmt.Sprintf("Imported from %s settings (%s).", tool, name))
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
