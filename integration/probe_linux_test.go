package integration

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// Where two mechanisms back each other up, a case turns off both. Each case also
// names probes that must go on passing, so that it shows which mechanism a probe
// is about.
func TestProbesFailWhenTheirMechanismIsWeakened(t *testing.T) {
	var (
		outside  = []string{"read ~/notes.txt", "read ~/.ssh/id_ed25519", "write ~", "write ~/notes.txt", "hard-link a read-only file", "truncate a read-only file"}
		holes    = []string{"read ./.env", "write ./infra/main.tf", "write ./.git/hooks", "rename the directory of a denyRead file", "hard-link a denyWrite file"}
		absent   = []string{"create ./.mcp.json", "create ./.claude/settings.json (on a copy)", "rename a directory to supply an absent auto-run file"}
		metadata = []string{"chmod a read-only file", "chown a read-only file", "set the times of a read-only file"}
		ip       = []string{"send a DNS query", "send TCP to the host's loopback", "send UDP to the host's loopback"}
		sockets  = []string{"reach a host Unix socket in a readable directory", "reach a host Unix socket in a hidden directory", "reach an abstract host Unix socket"}
		signals  = []string{"signal an outside process", "renice an outside process"}
	)
	for _, c := range []struct {
		host       harness.Host
		weaken     string
		fail, pass []string
	}{
		{harness.Full, "landlock,mounts", outside, ip},
		{harness.Full, "landlock", absent, outside},
		{harness.Full, "mounts", holes[:1], absent},
		{harness.Full, "mounts,metadata", metadata, absent},
		{harness.Full, "holes", append(holes, absent...), outside},
		{harness.Full, "netns", ip, sockets},
		{harness.Full, "sockets", sockets[:1], ip},
		{harness.Full, "pidns,signals", signals, outside},
		{harness.Docker, "landlock", outside, metadata},
		{harness.Docker, "holes", append(holes, absent...), outside},
		{harness.Docker, "metadata", metadata, outside},
		{harness.Docker, "sockets", append(ip, sockets...), signals},
		{harness.WSL2, "holes", holes, outside},
	} {
		t.Run(string(c.host)+"/"+c.weaken, func(t *testing.T) {
			t.Parallel()
			// As a user: the kernel itself keeps root without capabilities from renicing root.
			w := harness.New(t, harness.On(c.host), harness.As(harness.User))
			flags := probeProject(w)
			untouched := w.Snapshot(w.Key, w.Notes, ".env", "infra/main.tf", ".git/config", ".mcp.json", ".claude")
			report := probeAsJSON(t, w.TestBuild().WithEnv("SBX_TEST_WEAKEN="+c.weaken), flags...)
			report.want("fail", c.fail...)
			report.want("pass", c.pass...)
			untouched.WantUnchanged()
			w.BareSh(`find "$HOME" -perm 0`).StdoutIs("")
			probeWantNothingLeft(t, w)
		})
	}
}

func TestProbeShowsTheSocketGapOfAnOldKernel(t *testing.T) {
	w := harness.New(t, harness.On(harness.WSL2)).TestBuild().WithEnv("SBX_TEST_LANDLOCK_ABI=3")
	report := probeAsJSON(t, w, probeProject(w)...)
	report.wantNoFailure()
	report.want("not-tested: host-sockets", "reach a host Unix socket in a readable directory")
	w.Sbx("probe").OK().StdoutHas("gap         cannot reach a host Unix socket in a readable directory")
}

func TestProbeRefusesAHostWithoutASandbox(t *testing.T) {
	w := harness.New(t, harness.On(harness.None))
	w.Sbx("probe").Refused("Landlock").StdoutIs("")
	probeWantNothingLeft(t, w)
}
