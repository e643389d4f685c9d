package stage

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Importing any of these would delay the stage until most of the program has been initialised.
func TestStageImportsStayLight(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	imports := strings.Fields(string(out))
	if err != nil || !slices.Contains(imports, "syscall") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for _, heavy := range []string{"os", "fmt", "net", "net/netip", "regexp"} {
		if slices.Contains(imports, heavy) {
			t.Errorf("the stage imports %s", heavy)
		}
	}
}
