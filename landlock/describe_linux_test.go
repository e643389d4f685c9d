package landlock

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/sandbox"
)

func TestOldKernelsMayRepeatCalls(t *testing.T) {
	for kernel, want := range map[string]bool{"5.19.0": true, "6.8.0-51-generic": true, "6.17.9": true, "6.18.0": false, "7.0.1": false} {
		got := slices.ContainsFunc(gaps(host.Features{Kernel: kernel}), func(gap sandbox.Gap) bool { return gap.ID == "repeated-calls" })
		if got != want {
			t.Errorf("%s: got %v", kernel, got)
		}
	}
}

func TestDockerDesktopsSharedDirectoriesAreExplained(t *testing.T) {
	if got := volumeNotices("/work", 0x6a656a63); len(got) != 1 || !strings.Contains(got[0], "named volume") {
		t.Errorf("got %q", got)
	}
	if got := volumeNotices("/work", unix.V9FS_MAGIC); len(got) != 1 || !strings.Contains(got[0], "own disk") {
		t.Errorf("9p: %q", got)
	}
	if got := volumeNotices("/work", unix.EXT4_SUPER_MAGIC); got != nil {
		t.Errorf("got %q", got)
	}
}
