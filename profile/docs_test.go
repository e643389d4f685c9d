package profile

import (
	"os"
	"strings"
	"testing"
)

func TestReferenceMatchesTheFormat(t *testing.T) {
	content, err := os.ReadFile("../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	reference := string(content)
	for _, block := range strings.Split(reference, "```yaml\n")[1:] {
		example, _, _ := strings.Cut(block, "```")
		meaning(t, []byte(example))
	}
	for _, info := range keys {
		if _, name := info.Key.Split(); !strings.Contains(reference, "`"+string(info.Key)+"`") && !strings.Contains(reference, "`."+name+"`") {
			t.Errorf("%s is not described", info.Key)
		}
	}
}
