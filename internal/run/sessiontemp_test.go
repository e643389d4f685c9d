package run

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func openSession(t *testing.T, hostTemp, id string) *sessionTemp {
	t.Helper()
	session, err := openSessionTemp(hostTemp, id)
	must(t, err)
	t.Cleanup(session.close)
	return session
}

func TestANewSessionPrunesOldUnusedOnes(t *testing.T) {
	hostTemp, outside := t.TempDir(), t.TempDir()
	old, busy, recent := openSession(t, hostTemp, "old"), openSession(t, hostTemp, "busy"), openSession(t, hostTemp, "recent")
	long := time.Now().Add(-sessionLifetime - time.Hour)
	must(t, os.WriteFile(outside+"/kept", nil, 0o644), os.Symlink(outside, old.path+"/link"),
		os.MkdirAll(old.path+"/read-only/dir", 0o700), os.Chmod(old.path+"/read-only", 0o500),
		os.Chtimes(old.path, long, long), os.Chtimes(busy.path, long, long))
	old.close()
	recent.close()

	openSession(t, hostTemp, "new")
	for path, want := range map[string]bool{old.path: false, busy.path: true, recent.path: true, outside + "/kept": true} {
		if _, err := os.Lstat(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestSessionRefusesWhatOthersCouldHavePlanted(t *testing.T) {
	for name, plant := range map[string]func(session string) error{
		"link for the session": func(session string) error { return errors.Join(os.Remove(session), os.Symlink(t.TempDir(), session)) },
		"open parent":          func(session string) error { return os.Chmod(filepath.Dir(session), 0o777) },
	} {
		hostTemp := t.TempDir()
		must(t, plant(openSession(t, hostTemp, "id").path))
		if _, err := openSessionTemp(hostTemp, "id"); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
