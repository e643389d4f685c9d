package run

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
)

// lookInterval is how often a run looks at its policy files. A change must last
// for one interval before it counts, so that a half-saved file drops no deny.
const lookInterval = 200 * time.Millisecond

// liveProxy is a proxy whose domains follow the policy files while the command runs.
type liveProxy struct {
	*netproxy.Proxy
	stop, stopped chan struct{}
}

func (r *Run) followPolicy(proxy *netproxy.Proxy) *liveProxy {
	live := &liveProxy{proxy, make(chan struct{}), make(chan struct{})}
	go func() {
		defer close(live.stopped)
		if !r.profile.Network.Unrestricted {
			live.follow(r.profile, r.say)
		}
	}()
	return live
}

// Close is that of the proxy. Nothing is said after it.
func (l *liveProxy) Close() {
	close(l.stop)
	l.Proxy.Close()
	<-l.stopped
}

func (l *liveProxy) follow(first *profile.Profile, say func(...string)) {
	ticker := time.NewTicker(lookInterval)
	defer ticker.Stop()
	// applied starts empty, since the files may have changed after they were loaded.
	var applied, seen string
	var told []string
	for {
		select {
		case <-l.stop:
			return
		case <-ticker.C:
		}
		stamp, stale := first.SourcesStamp()
		for _, path := range stale {
			if !slices.Contains(told, path) {
				told = append(told, path)
				say(path + " has changed, but a command could have done that; restart the command to apply it")
			}
		}
		settled := stamp == seen
		if seen = stamp; !settled || seen == applied {
			continue
		}
		update, err := first.Reread()
		if stamp, _ = first.SourcesStamp(); stamp != seen {
			continue
		}
		if applied = seen; err != nil {
			say("the changed policy does not load, so the old one stays in force: " + err.Error())
			continue
		}
		before := l.Profile()
		l.SetProfile(update.Profile)
		say(slices.DeleteFunc(update.Notices, func(line string) bool { return slices.Contains(first.Notices, line) })...)
		say(describeUpdate(before.Network, update)...)
	}
}

func describeUpdate(before profile.Network, update profile.Update) (lines []string) {
	after := update.Profile.Network
	tell := func(what string, names []string) {
		const shown = 5
		if len(names) > shown {
			names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
		}
		if len(names) > 0 {
			lines = append(lines, "the policy "+what+" "+strings.Join(names, ", "))
		}
	}
	tell("now allows", onlyIn(after, before, true))
	tell("no longer allows", onlyIn(before, after, true))
	tell("now denies", onlyIn(after, before, false))
	tell("no longer denies", onlyIn(before, after, false))
	if before.Observe && !after.Observe {
		lines = append(lines, "the policy no longer lets through hosts that no rule names")
	} else if after.Observe && !before.Observe {
		lines = append(lines, "the policy now only observes: hosts that no rule names are let through")
	}
	var later []string
	for _, key := range update.Later {
		later = append(later, string(key))
	}
	if len(later) > 0 {
		lines = append(lines, "the policy has changed "+strings.Join(later, ", ")+"; restart the command to apply that")
	}
	if update.HeldBack {
		lines = append(lines, "until that restart the command gains no domain, since a new one may depend on the changed secrets or request rules")
	}
	return lines
}

// onlyIn names the grants, or the denies, that one network has and the other lacks.
func onlyIn(one, other profile.Network, grants bool) (names []string) {
	known := map[profile.Domain]bool{}
	for _, rule := range other.Domains {
		known[rule.Domain] = known[rule.Domain] || rule.Allow == grants
	}
	for _, rule := range one.Domains {
		if rule.Allow == grants && !known[rule.Domain] {
			names, known[rule.Domain] = append(names, rule.Domain.String()), true
		}
	}
	return names
}
