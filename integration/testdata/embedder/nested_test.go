package embedder

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx"
)

// These tests run only inside another sandbox, which denies writing infra.

func TestTheOuterPolicyApplies(t *testing.T) {
	policy := load(t, sbx.Options{AllowRead: []string{"~/notes.txt"}, DenyWrite: []string{"infra"}})
	if notices := policy.Notices(); !sbx.Inside() || len(notices) != 1 || !strings.Contains(notices[0], "no effect: --allow-read") {
		t.Errorf("inside: %v, notices: %q", sbx.Inside(), notices)
	}
	wantOutput(t, policy.Shell(t.Context(), "exec 2>&-; cat ~/notes.txt; touch infra/x; ls infra"), "")

	err := load(t, sbx.Options{DenyWrite: []string{"other"}}).Command(t.Context(), "touch", "ran").Run()
	if err == nil || !strings.Contains(err.Error(), "cannot be enforced inside another sbx sandbox") {
		t.Errorf("got %v", err)
	}
	wantAbsent(t, "ran")
	if _, err := sbx.Load(sbx.Options{Checkpoint: true}); err == nil {
		t.Error("a checkpoint was promised")
	}
}
