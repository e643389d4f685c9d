package sbpl_test

import (
	"testing"

	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
)

func TestWhatApplesToolsAsk(t *testing.T) {
	expect(t, evaluate(t, macProfile(), testRun), map[query]bool{
		{Operation: "sysctl-read", Name: "sysctl.oidfmt.6.3"}:      true,
		{Operation: "sysctl-read", Name: "sysctl.proc_translated"}: true,
		file("read-data", "/dev"):                                  true,
		file("read-data", "/dev/disk0"):                            false,
		file("read-metadata", "/dev/ttys002"):                      false,
		// Open, these would lead mktemp past TMPDIR to a closed directory.
		service("bsd.dirhelper"):                    false,
		service("system.opendirectoryd.membership"): false,
	})
	expect(t, evaluate(t, macProfile(named(access.DenyRead, "/dev")), testRun), map[query]bool{file("read-data", "/dev"): false})
}

func TestDescriptorsTakeOnlyData(t *testing.T) {
	descriptors := access.Rule{Path: "/dev/fd", Effect: access.AllowWrite, Class: access.Builtin}
	expect(t, evaluate(t, macProfile(descriptors), testRun), map[query]bool{
		file("read-data", "/dev/fd/3"): true, file("write-data", "/dev/fd/3"): true,
		file("write-mode", "/dev/fd/3"): false, file("write-times", "/dev/fd/3"): false, file("link", "/dev/fd/3"): false,
		file("write-mode", workspace+"/x"): true,
	})
	expect(t, evaluate(t, macProfile(descriptors, named(access.DenyWrite, "/dev/fd/3")), testRun), map[query]bool{
		file("write-data", "/dev/fd/3"): false, file("write-data", "/dev/fd/4"): true,
	})
}

func TestHereDocumentsGetTmpOnlyWhereTheyHaveNoOtherPlace(t *testing.T) {
	const document = "/private/tmp/sh-thd-1798373504"
	readOnly := named(access.DenyWrite, workspace)
	for _, c := range []struct {
		rules []access.Rule
		want  bool
	}{
		{nil, false},
		{[]access.Rule{readOnly}, true},
		{[]access.Rule{readOnly, named(access.DenyWrite, "/tmp")}, false},
	} {
		p := macProfile(c.rules...)
		if sbpl.SharesHereDocuments(p) != c.want {
			t.Errorf("%v: want %v", c.rules, c.want)
		}
		expect(t, evaluate(t, p, testRun), map[query]bool{
			file("write-data", "/private/tmp"): c.want, file("write-create", document): c.want,
			file("read-data", document): c.want, file("write-unlink", document): c.want,

			{Operation: "file-write-create", Path: document, Irregular: true}: false,
			file("read-data", "/private/tmp"):                                 false,
			file("write-create", "/private/tmp/x"):                            false,
			file("write-create", document+"/x"):                               false,
			file("write-data", "/private/var/tmp/sh-thd-1"):                   false,
		})
	}
}

func TestParentsAndSystemVAreOptIn(t *testing.T) {
	for _, c := range []struct{ parents, systemV bool }{{}, {parents: true}, {systemV: true}} {
		p := macProfile()
		p.MacOS.ListParents, p.MacOS.SystemVIPC = c.parents, c.systemV
		expect(t, evaluate(t, p, testRun), map[query]bool{
			file("read-data", "/Users"): c.parents, file("read-data", "/Users/dev"): c.parents, file("read-data", "/Users/dev/src"): c.parents,
			file("read-data", "/Users/dev/notes"): false, file("read-data", "/Users/dev/src/other"): false,
			file("read-data", "/private/tmp"): false,
			{Operation: "ipc-sysv-sem"}:       c.systemV, {Operation: "ipc-sysv-shm"}: c.systemV,
		})
	}
}

func TestGitCanStatATrackedFileThatIsDenied(t *testing.T) {
	run := testRun
	run.Tracked = []string{workspace + "/secrets/deep/key", workspace + "/secrets/\xff"}
	expect(t, evaluate(t, macProfile(named(access.DenyRead, workspace+"/secrets")), run), map[query]bool{
		file("read-metadata", workspace+"/secrets/deep/key"): true, file("read-metadata", workspace+"/secrets/deep"): true,
		file("read-data", workspace+"/secrets/deep/key"): false, file("read-data", workspace+"/secrets/deep"): false,
		file("read-metadata", workspace+"/secrets/untracked"): false,
	})
}
