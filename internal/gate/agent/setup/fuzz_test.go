package setup

import (
	"bytes"
	"slices"
	"testing"

	"github.com/tailscale/hujson"

	"github.com/sbx-run/sbx/internal/gate/agent"
)

// otherSettings lists, without comments, the members that setup has no business with.
func otherSettings(d *document) (members []string) {
	for _, member := range d.top().Members {
		if name := member.Name.Value.(hujson.Literal).String(); name != "hooks" {
			value := member.Value.Clone()
			value.Minimize()
			members = append(members, name+":"+string(value.Pack()))
		}
	}
	return members
}

func FuzzEditJSONC(f *testing.F) {
	for _, seed := range []string{
		commented, "", "// only this", "{\r\n\t\"a\": [1,],\r\n}", `{"hooks": null /* none */}`,
		"{\"hooks\": {\"PreToolUse\": [ // mine\n{\"hooks\": [/* a */ {\"command\": \"sbx hook claude\"} /* b */, 1]},]} // c\n, \"z\": 1}",
	} {
		f.Add([]byte(seed))
	}
	r, hook := registrationOf(agent.Claude, "/none"), hookCommand{"/bin/sbx", agent.Claude}
	f.Fuzz(func(t *testing.T, content []byte) {
		d, err := parseDocument(content)
		if err != nil {
			return
		}
		others := otherSettings(d)
		reread := func(step string) []byte {
			written := d.bytes()
			if d, err = parseDocument(written); err != nil {
				t.Fatalf("after %s: %v in %q", step, err, written)
			}
			if now := otherSettings(d); !slices.Equal(now, others) {
				t.Fatalf("%s changed %q to %q", step, others, now)
			}
			return written
		}
		if r.install(d, hook) != nil {
			return
		}
		installed := reread("installing")
		must(t, r.install(d, hook))
		if again := reread("installing again"); !bytes.Equal(again, installed) {
			t.Fatalf("installing again changed %q to %q", installed, again)
		}
		if !r.remove(d, hook) {
			t.Fatalf("no hook to remove in %q", installed)
		}
		reread("removing")
	})
}
