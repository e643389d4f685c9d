package limits

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sbx-run/sbx/profile"
)

// fakeTree stands in for the cgroup file system, with sbx in the cgroup "own".
func fakeTree(t *testing.T, files map[string]string) (mount string) {
	t.Helper()
	mount = t.TempDir()
	if err := os.Mkdir(filepath.Join(mount, "own"), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(mount, name), []byte(content+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return mount
}

func TestASiblingCgroupKeepsInheritedLimits(t *testing.T) {
	mount := fakeTree(t, map[string]string{
		"cgroup.procs": "", "cgroup.subtree_control": "cpu memory pids",
		"own/memory.max": "max", "own/memory.swap.max": "max", "own/pids.max": "100", "own/cpu.max": "50000 100000",
	})
	parent, settings, err := planCgroup(mount, mount+"/own", profile.Limits{Memory: 4096, Processes: 500})
	want := map[string]string{"memory.max": "4096", "memory.swap.max": "0", "pids.max": "100", "cpu.max": "50000 100000"}
	if err != nil || parent != mount || !maps.Equal(settings, want) {
		t.Errorf("parent %q, settings %v, error %v", parent, settings, err)
	}
}

func TestACgroupNeedsBothControllersAndAccess(t *testing.T) {
	for _, files := range []map[string]string{
		{},
		{"cgroup.procs": "", "cgroup.subtree_control": "pids"},
		{"cgroup.subtree_control": "memory pids"},
	} {
		mount := fakeTree(t, files)
		if _, _, err := planCgroup(mount, mount+"/own", profile.Limits{Memory: 4096}); !errors.Is(err, errNotDelegated) {
			t.Errorf("%v: error %v", files, err)
		}
	}
}

func TestReleaseNamesTheLimitThatWasReached(t *testing.T) {
	dir := fakeTree(t, map[string]string{"memory.events": "max 7\noom_kill 0\noom_group_kill 0", "pids.events": "max 3"})
	notices := (&Bounds{group: &cgroup{dir: dir}}).Release()
	if want := []string{"the command reached limits.processes, and could not start another process or thread"}; !slices.Equal(notices, want) {
		t.Errorf("notices: %q", notices)
	}
}
