package manpage

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestRender(t *testing.T) {
	root := &cobra.Command{Use: "sbx", Short: "Run a command"}
	for _, cmd := range []*cobra.Command{
		{Use: "exec CMD", Long: "Reads\n.sbx.yaml and\n'~/a\\b'.\n\nModes:\n  one  first", Example: "  sbx exec -- true"},
		{Use: "approve", Short: "Propose a policy"},
		{Use: "secret", Short: "Not for people", Hidden: true},
	} {
		cmd.Run = func(*cobra.Command, []string) {}
		cmd.Flags().String("allow-domain", "", "allow `NAME`, such as *.example.com")
		root.AddCommand(cmd)
	}
	got := Render(root, "1.2.3", time.Unix(86400, 0))

	for _, want := range []string{
		`.TH SBX 1 1970-01-02 "sbx 1.2.3"`,
		"sbx \\- run a command\n",
		"\n\\&.sbx.yaml and\n\\(aq\\(ti/a\\eb\\(aq.\n",
		".nf\nModes:\n  one  first\n.fi\n",
		"\\fB\\-\\-allow\\-domain\\fR \\fINAME\\fR\nallow NAME, such as *.example.com\n",
		"  sbx exec \\-\\- true\n",
		"Propose a policy.\n.PP\nAs for sbx exec: \\-\\-allow\\-domain.\n",
		".SH EXIT STATUS",
	} {
		if count := strings.Count(got, want); count != 1 {
			t.Errorf("%q appears %d times in:\n%s", want, count, got)
		}
	}
	if strings.Contains(got, "Not for people") {
		t.Error("a hidden command is described")
	}
}
