// Package integration tests the built sbx binary on the real kernel.
// docs/development.md describes the harness and its settings.
package integration

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
