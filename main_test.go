package sbx_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/sbx-run/sbx"
)

// TestMain gives the examples a scratch home, and a project in it to start from.
func TestMain(m *testing.M) {
	sbx.Init()
	status, err := inScratchHome(m.Run)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func inScratchHome(run func() int) (int, error) {
	home, err := os.MkdirTemp("/var/tmp", "sbx-examples")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(home) }()
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": "", "XDG_STATE_HOME": "", "XDG_CACHE_HOME": "", "SBX_SESSION": ""} {
		if err := os.Setenv(name, value); err != nil {
			return 0, fmt.Errorf("%s: %w", name, err)
		}
	}
	project := filepath.Join(home, "project")
	if err := os.Mkdir(project, 0o700); err != nil {
		return 0, err
	}
	if err := os.Chdir(project); err != nil {
		return 0, err
	}
	return run(), nil
}
