// Package agents tests sbx with real coding agents and a scripted model.
// docs/development.md says how to install and select them.
package agents

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/realagent"
)

func TestMain(m *testing.M) { realagent.Main(m) }
