package denial

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/report/transcript"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

func TestCausesOnMacOS(t *testing.T) {
	causes := func(open profile.MacOS, seatbelt bool, printed string, words ...string) string {
		p := &profile.Profile{Workspace: t.TempDir(), Files: access.NewRules(nil, true), MacOS: open}
		return strings.Join(Causes(p, Evidence{
			Seatbelt: seatbelt, Failed: true, Calls: []Call{{Words: words}},
			Printed: transcript.Text{Content: printed, HasErrors: printed != "", HasOutput: printed != ""},
		}, nil, nil), "\n")
	}
	allOpen := profile.MacOS{LocalServers: true, Trustd: true, ListParents: true, SystemVIPC: true}
	for printed, want := range map[string]string{
		"tls: failed to verify certificate: x509: OSStatus -26276":                                   "macos.trustd",
		"error: An internal error occurred (CouldntReadCurrentDirectory)":                            "macos.listParents",
		"could not create shared memory segment: Operation not permitted\nFailed call was shmget(1)": "macos.systemVIPC",
		"Error: listen EPERM: operation not permitted 127.0.0.1:5173":                                "macos.localServers",
		"listen tcp 127.0.0.1:0: bind: operation not permitted":                                      "macos.localServers",
	} {
		if got := causes(profile.MacOS{}, true, printed, "make"); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%q: got %q, want only %s", printed, got, want)
		}
		if got := causes(allOpen, true, printed, "make") + causes(profile.MacOS{}, false, printed, "make"); strings.Contains(got, "macos.") {
			t.Errorf("%q: the setting is on, or this is Linux, but got %q", printed, got)
		}
	}
	if got := causes(profile.MacOS{}, true, "", "bun", "test"); !strings.HasPrefix(got, "if ") || !strings.Contains(got, "macos.listParents") {
		t.Errorf("with the errors unseen: got %q", got)
	}
	if got := causes(profile.MacOS{}, true, "error: 1 test failed", "bun", "test"); got != "" {
		t.Errorf("a failure of the command's own: got %q", got)
	}
}
