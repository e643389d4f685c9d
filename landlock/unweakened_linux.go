//go:build !sbxtest

package landlock

import (
	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/profile"
)

// Only a test build can be weakened: see weakened_linux.go.

func probeHost() host.Features                          { return host.Probe() }
func weakened(string) bool                              { return false }
func weakenProfile(p *profile.Profile) *profile.Profile { return p }
func weakenPlan(*planner.Result)                        {}
