package profile

import (
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// Preset is a built-in set of rules that a policy names under "use".
type Preset string

// The presets.
const (
	PresetStrict   Preset = "strict"    // .env files unreadable, minimal environment
	PresetReadOnly Preset = "read-only" // the workspace is not writable
	PresetGPU      Preset = "gpu"       // GPU devices
	PresetBrowser  Preset = "browser"   // headless browsers
)

// Uses reports whether a preset is in force.
func (p *Profile) Uses(preset Preset) bool { return slices.Contains(p.Presets, preset) }

// opens returns the key that a preset widens, or "" if it only tightens.
func (p Preset) opens() Key {
	switch p {
	case PresetGPU:
		return KeyAllowWrite
	case PresetBrowser:
		return KeyAllowRead
	default:
		return ""
	}
}

// withPresets puts the settings that presets imply before a layer's own, which
// therefore win.
func withPresets(settings []Setting) []Setting {
	for _, s := range settings {
		if s.Key == KeyUse && Preset(s.Value) == PresetStrict {
			implied := Setting{Key: KeyEnvInherit, Value: inheritMinimal, Origin: "preset strict, " + s.Origin}
			return slices.Concat([]Setting{implied}, settings)
		}
	}
	return settings
}

// presetRules are built-in rules, so a grant that names a path lifts them, and
// none of them needs a backend to protect an absent path.
func (s *site) presetRules(preset Preset) []access.Rule {
	origin := "preset " + string(preset)
	switch preset {
	case PresetStrict:
		return credentials(origin, s.workspace, EnvFiles(s.workspace))
	case PresetReadOnly:
		return builtin(access.DenyWrite, origin, "", []string{s.workspace})
	case PresetGPU:
		devices := slices.DeleteFunc(safefile.Names("/dev"), func(name string) bool { return !matchesAny(gpuDevices, name) })
		slices.Sort(devices)
		return builtin(access.AllowWrite, origin, "/dev", devices)
	case PresetBrowser:
		return builtin(access.AllowRead, origin, s.written.Home, browserFiles)
	default:
		return nil
	}
}

var gpuDevices = []string{"dri", "accel", "kfd", "dxg", "nvidia*"}

// browserFiles are downloaded browsers and fonts, never a browser's profile.
var browserFiles = []string{
	".cache/ms-playwright", ".cache/puppeteer", ".cache/selenium", ".cache/Cypress",
	"Library/Caches/ms-playwright", "Library/Caches/Cypress", "Library/Fonts",
	".fonts", ".local/share/fonts", ".config/fontconfig",
}

// EnvFiles returns the sorted names of the .env files in dir, leaving out
// templates, and directories such as a Python virtual environment.
func EnvFiles(dir string) []string {
	files := slices.DeleteFunc(safefile.Names(dir), func(name string) bool {
		if !strings.HasPrefix(name, ".env.") && !strings.HasSuffix(name, ".env") || matchesAny(envTemplates, name) {
			return true
		}
		var stat syscall.Stat_t
		return syscall.Stat(paths.Join(dir, name), &stat) != nil || stat.Mode&syscall.S_IFMT == syscall.S_IFDIR
	})
	slices.Sort(files)
	return files
}

// EnvPatterns returns the patterns for the same files at any depth. They leave out
// installed packages: some ship a .env, and their manager must be able to remove it.
func EnvPatterns() []string {
	patterns := []string{"*.env", ".env.*"}
	for _, template := range envTemplates {
		patterns = append(patterns, "!"+template)
	}
	return append(patterns, "!**/node_modules/**", "!**/site-packages/**")
}

var envTemplates = []string{"*.example", "*.sample", "*.template", "*.dist", "example.env", "sample.env"}
