// Package version says which build of sbx is running.
package version

import (
	"runtime"
	"runtime/debug"
)

// release and commit are set by the linker; see mk/release.mk.
var release, commit string

// Build describes the running binary.
type Build struct {
	Version string `json:"version"`
	// Commit is empty if the build did not record one.
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// String returns the version alone, such as "0.1.0", or "devel" if the build
// did not record one.
func String() string { return Current().Version }

// Current describes the running binary.
func Current() Build {
	build := Build{Version: release, Commit: commit, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build.Version == "" {
		info, _ := debug.ReadBuildInfo()
		build.Version, build.Commit = recordedByGo(info)
	}
	return build
}

// recordedByGo serves binaries from a plain "go build" or "go install".
func recordedByGo(info *debug.BuildInfo) (version, commit string) {
	version = "devel"
	if info == nil {
		return version, ""
	}
	if v := info.Main.Version; len(v) > 1 && v[0] == 'v' {
		version = v[1:]
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			commit = setting.Value
		}
	}
	return version, commit
}

// String returns the build on one line.
func (b Build) String() string {
	details := b.Go + ", " + b.Platform
	if b.Commit != "" {
		const shortCommit = 12
		details = "commit " + b.Commit[:min(shortCommit, len(b.Commit))] + ", " + details
	}
	return "sbx " + b.Version + " (" + details + ")"
}
