package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// trialPolicies between them make the compiler use each name that it can, since
// one that this macOS does not know stops every run.
var trialPolicies = []string{
	"version: 1",
	`{version: 1, use: [read-only], filesystem: {denyRead: [é]}, macos: {localServers: true, trustd: true, listParents: true, systemVIPC: true}}`,
}

// tryCommands runs a shell as any command is run, under the profile of each trial
// policy. They are loaded in a scratch home, so a mistake in the user's own policy
// is not taken for a fault of the host.
func (h Host) tryCommands() (err error) {
	home, err := os.MkdirTemp(h.TempRoot, tempPrefix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(home)) }()
	options := profile.Options{
		GOOS: "darwin", Dir: filepath.Join(home, "project"), Environ: []string{"HOME=" + home},
		SystemPolicy: filepath.Join(home, "absent.yaml"), Flags: profile.Flags{Policies: []string{filepath.Join(home, "trial.yaml")}},
	}
	options.Flags.Workspace = options.Dir
	if err := os.Mkdir(options.Dir, 0o700); err != nil {
		return err
	}
	for _, policy := range trialPolicies {
		if err := os.WriteFile(options.Flags.Policies[0], []byte(policy), 0o600); err != nil {
			return err
		}
		p, err := profile.Load(options)
		if err != nil {
			return err
		}
		if err := h.tryCommand(p); err != nil {
			return err
		}
	}
	return nil
}

func (h Host) tryCommand(p *profile.Profile) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	box, err := h.Open(p, sandbox.Options{Stdio: [3]*os.File{null, null, null}, Detached: true})
	if err != nil {
		return err
	}
	defer box.Close()
	process, err := box.Start(sandbox.Command{
		Args: []string{"/bin/sh", "-c", `/bin/ls >"$TMPDIR/trial"`}, Env: []string{"TMPDIR=" + box.TempDir()}, Dir: p.Dir,
	})
	if err != nil {
		return err
	}
	switch end := <-process.Events(); {
	case end.Err != nil:
		return end.Err
	case end.Status.Signaled():
		return fmt.Errorf("/bin/sh got the signal %q", end.Status.Signal())
	case end.Status != 0:
		return fmt.Errorf("/bin/sh exited with status %d", end.Status.ExitStatus())
	}
	return nil
}
