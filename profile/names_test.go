package profile

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile/access"
)

func TestPatternsAlsoCountFromWhereTheyWereWritten(t *testing.T) {
	f := newFixture(t)
	f.touch("api/conf/a", "conf/a", "web/conf/a")
	f.write("api/.sbx.yaml", "filesystem: {denyNames: [conf/*]}")
	f.Dir = f.path("api")
	f.Flags.Workspace = f.app
	f.wantAccess("", "api/conf/a", "conf/a", "api/conf/absent")
	f.wantAccess("rw", "web/conf/a")
}

func TestPatternsThatWouldMissAreRefused(t *testing.T) {
	f := newFixture(t)
	f.Flags.DenyNames = []string{f.path("prod.key")}
	f.refused("--deny-name", `write "/prod.key"`)
	f.Flags.DenyNames, f.Flags.MaskNames = nil, []string{"config/"}
	f.refused("--mask-name", `"**/config/**"`)
	f.Flags.MaskNames = nil
	f.write(".sbx.yaml", "filesystem:\n  denyNames:\n"+strings.Repeat("    - a\n", maxPatterns+1))
	f.refused("limit of 1000 name patterns")
}

func TestMacOSDeniesWhatItCannotMask(t *testing.T) {
	f := newFixture(t)
	f.write(".env", "PLAIN=value\n")
	f.Flags.MaskNames = []string{".env"}
	for goos, want := range map[string]access.Purpose{"linux": access.MaskedName, "darwin": access.DeniedName} {
		f.GOOS = goos
		p := f.load()
		for _, path := range []string{".env", "absent/.env"} {
			if verdict := p.DecidePath(access.Read, path); verdict.Allowed || verdict.Rule.Purpose != want {
				t.Errorf("%s: %s: %+v", goos, path, verdict)
			}
		}
		if len(p.Masks) != 1 {
			t.Errorf("%s: the file's keys cannot be brokered", goos)
		}
	}
}
