package version

import (
	"runtime/debug"
	"testing"
)

func TestRecordedByGo(t *testing.T) {
	tagged := &debug.BuildInfo{
		Main:     debug.Module{Version: "v1.2.3"},
		Settings: []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: "abc"}},
	}
	for _, c := range []struct {
		info            *debug.BuildInfo
		version, commit string
	}{
		{nil, "devel", ""},
		{&debug.BuildInfo{Main: debug.Module{Version: "(devel)"}}, "devel", ""},
		{tagged, "1.2.3", "abc"},
	} {
		if version, commit := recordedByGo(c.info); version != c.version || commit != c.commit {
			t.Errorf("got %q, %q; want %q, %q", version, commit, c.version, c.commit)
		}
	}
}

func TestBuildOnOneLine(t *testing.T) {
	for commit, want := range map[string]string{
		"":                 "sbx 1.2.3 (go1.26.0, linux/arm64)",
		"0123456789abcdef": "sbx 1.2.3 (commit 0123456789ab, go1.26.0, linux/arm64)",
	} {
		build := Build{Version: "1.2.3", Commit: commit, Go: "go1.26.0", Platform: "linux/arm64"}
		if got := build.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
