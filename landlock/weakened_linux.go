//go:build sbxtest

package landlock

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// A test build can pretend to an older Landlock, and can turn mechanisms off
// while it still claims them, to show that probes and tests notice.

func probeHost() host.Features {
	features := host.Probe()
	if limit, err := strconv.Atoi(os.Getenv("SBX_TEST_LANDLOCK_ABI")); err == nil {
		features.LandlockABI = min(features.LandlockABI, limit)
	}
	return features
}

func weakened(mechanism string) bool {
	return slices.Contains(strings.Split(os.Getenv("SBX_TEST_WEAKEN"), ","), mechanism)
}

func weakenProfile(p *profile.Profile) *profile.Profile {
	if !weakened("holes") {
		return p
	}
	weak := *p
	weak.Files = access.NewRules(slices.DeleteFunc(slices.Clone(p.Files.All()), func(rule access.Rule) bool {
		return !rule.Effect.Allows() && rule.Class != access.Baseline
	}), p.Files.FoldsCase())
	return &weak
}

func weakenPlan(r *planner.Result) {
	p := &r.Plan
	if weakened("landlock") {
		r.Grants = append(r.Grants, plan.Grant{Path: "/", Command: plan.Read | plan.Write | plan.Ioctl})
		p.Filter &^= filter.Writes | filter.Reads | filter.Access | filter.Probes | filter.Listings
	}
	if weakened("mounts") {
		p.FileView.Mounts = slices.DeleteFunc(p.FileView.Mounts, func(m plan.Mount) bool { return m.Path != "/proc" })
		p.FileView.WritableRoot, p.FileView.Pins, r.Watched = true, nil, nil
	}
	if weakened("metadata") {
		p.Filter &^= filter.MetadataByName | filter.MetadataByFD | filter.TimesByFD
	}
	if weakened("sockets") {
		r.Grants = append(r.Grants, plan.Grant{Path: "/", Command: plan.Connect})
		p.Filter &^= filter.Sockets | filter.UDP | filter.NewSockets | filter.Datagrams
		r.DenyTCP, r.ScopeAbstract = false, false
	}
	if weakened("signals") {
		p.Filter &^= filter.Signals | filter.Scheduling
		r.ScopeSignals = false
	}
}
