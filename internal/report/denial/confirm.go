package denial

// Confirm takes from other the denials that mattered. Those that c has seen too
// stop being incidental, and are not counted again.
func (c *Collector) Confirm(other *Collector) {
	other.mu.Lock()
	defer other.mu.Unlock()
	for _, r := range other.records {
		if r.Incidental && !r.blamed {
			continue
		}
		c.mu.Lock()
		i, seen := c.index[key{r.Kind, r.Target, r.Direct}]
		if seen {
			c.records[i].Incidental = false
		}
		c.mu.Unlock()
		if r.Incidental = false; !seen {
			c.add(r)
		}
	}
}
