// Package denial turns what a sandbox refused into something a person can act
// on: a short list without harmless look-ups, and the narrowest fix for each.
package denial

import (
	"cmp"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

const (
	// maxDistinct bounds each class of denial separately, so that a flood of
	// look-ups or of paths cannot crowd out one refused connection.
	maxDistinct = 1000
	maxTarget   = 4096
)

// Collector counts denials in bounded memory. The zero value is ready, and it
// is safe for concurrent use.
type Collector struct {
	mu       sync.Mutex
	records  []record
	index    map[key]int
	distinct map[class]int
	omitted  int
}

type key struct {
	kind   sandbox.Kind
	target string
	direct bool
}

type class struct {
	kind       sandbox.Kind
	incidental bool
}

type record struct {
	sandbox.Denial
	// proxyGrant is what would have let the proxy connect.
	proxyGrant profile.Grant
	// inferred marks a denial that nobody saw, and blamed one that the command's
	// error output names.
	inferred, blamed bool
	// lacking are the allow lists that have no entry for a refused request.
	lacking []profile.RequestRules
}

// Add records a backend's denial.
func (c *Collector) Add(d sandbox.Denial) { c.add(record{Denial: d}) }

// AddRefusal records what the proxy refused.
func (c *Collector) AddRefusal(d netproxy.Denial) {
	kind := cmp.Or(sandbox.Kind(d.Kind), sandbox.KindConnect)
	c.add(record{Denial: sandbox.Denial{Kind: kind, Target: d.Target, Rule: d.Rule, Incidental: d.Uncertain}, proxyGrant: d.Grant, lacking: d.Lacking()})
}

func (c *Collector) add(r record) {
	r.Count = max(r.Count, 1)
	if len(r.Target) > maxTarget {
		r.Target = strings.Clone(r.Target[:maxTarget])
	}
	k, cl := key{r.Kind, r.Target, r.Direct}, class{r.Kind, r.Incidental}

	c.mu.Lock()
	defer c.mu.Unlock()
	if i, seen := c.index[k]; seen {
		c.records[i].merge(r)
		return
	}
	if c.distinct[cl] >= maxDistinct {
		if !r.Incidental {
			c.omitted += r.Count
		}
		return
	}
	if c.index == nil {
		c.index, c.distinct = map[key]int{}, map[class]int{}
	}
	c.index[k] = len(c.records)
	c.distinct[cl]++
	c.records = append(c.records, r)
}

func (r *record) merge(other record) {
	r.Count += other.Count
	r.Incidental = r.Incidental && other.Incidental
	r.Directory = r.Directory || other.Directory
	r.Entry = r.Entry || other.Entry
	r.inferred = r.inferred && other.inferred
	r.blamed = r.blamed || other.blamed
}
