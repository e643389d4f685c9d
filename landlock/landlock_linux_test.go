package landlock

import (
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/helper"
	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

func TestWSL1IsNamedAsUnsupported(t *testing.T) {
	err := checkHost(host.Features{Kernel: "4.4.0-19041-Microsoft", NoLandlock: unix.ENOSYS})
	if err == nil || !strings.Contains(err.Error(), "WSL1 is not supported") {
		t.Errorf("got %v", err)
	}
}

func TestWorkspaceOnAWindowsDriveIsRefused(t *testing.T) {
	const wsl2, debian = "6.6.87.2-microsoft-standard-WSL2", "6.12.0-amd64"
	p := &profile.Profile{Workspace: "/mnt/c/work", Files: access.NewRules([]access.Rule{
		{Path: "/mnt/c/work", Effect: access.AllowWrite, Class: access.Named},
	}, false)}
	for _, c := range []struct {
		kernel     string
		fileSystem int64
		refused    bool
	}{
		{wsl2, unix.V9FS_MAGIC, true}, {wsl2, unix.FUSE_SUPER_MAGIC, true},
		{wsl2, unix.EXT4_SUPER_MAGIC, false}, {debian, unix.FUSE_SUPER_MAGIC, false},
	} {
		err := checkVolumes(host.Features{Kernel: c.kernel}, p, func(string) int64 { return c.fileSystem })
		if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "/mnt/c/work is on a Windows drive") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestParseListener(t *testing.T) {
	for line, want := range map[string]string{
		"0: 0100007F:0BB8 00000000:0000 0A 0":                         "127.0.0.1:3000",
		"0: 00000000:0050 00000000:0000 0A 0":                         "127.0.0.1:80",
		"0: 00000000000000000000000001000000:0BB8 00000000:0000 0A 0": "[::1]:3000",
		"0: 0000000000000000FFFF00000200007F:0BB8 00000000:0000 0A 0": "127.0.0.2:3000",
		"0: 0100007F:0BB8 0100007F:9999 01 0":                         "", // a connection
		"0: 010200C0:0BB8 00000000:0000 0A 0":                         "", // not on loopback
		"sl  local_address rem_address   st":                          "",
	} {
		if got, ok := parseListener(line); ok != (want != "") || ok && got != netip.MustParseAddrPort(want) {
			t.Errorf("%q: got %v, %v", line, got, ok)
		}
	}
}

// This test program never calls Init. A helper that ran its main would not answer.
func TestAProgramThatDoesNotCallInitStillGetsAHelper(t *testing.T) {
	client, err := helper.Start(helper.NoNamespaces, nil, false)
	if err != nil {
		t.Fatal(err)
	}
	socket, err := client.OpenSocket(unix.AF_INET)
	if err != nil || unix.Close(socket) != nil {
		t.Errorf("got descriptor %d, %v", socket, err)
	}
	client.Stop()
	if _, err := client.Wait(); err != nil {
		t.Error(err)
	}
}
