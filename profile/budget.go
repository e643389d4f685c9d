package profile

import (
	"bytes"
	"fmt"

	"gopkg.in/yaml.v3"

	"github.com/sbx-run/sbx/internal/base/ruleregexp"
)

// The limits on a policy file. sbx reads a cloned repository's policy at every
// start, before anyone has reviewed it, so they bound what that can cost.
const (
	maxSettings = 250_000
	maxOpeners  = 300_000
	// maxCompared bounds the variables, the ports, and the entries of tables, which are compared in pairs.
	maxCompared       = 5_000
	maxPathLength     = 4096
	maxVariableLength = 256
	maxAliases        = 100
	// maxAliasedBytes bounds the text that aliases repeat.
	maxAliasedBytes = 1 << 20
	// maxNestedFiles bounds the policy files from the workspace's root to the
	// current directory.
	maxNestedFiles = 100
)

// errTooLarge is in the chain of each error about a limit on entries.
var errTooLarge = ruleregexp.ErrTooLarge

// budget is what a policy has used of the limits. The files of a workspace share
// one, or a repository could multiply the limits by nesting directories.
type budget struct {
	files, bytes, separators, openers int
	settings, variables, ports, rows  int
	aliases, aliasedBytes, patterns   int
	expressions                       ruleregexp.Budget
}

// spendText is called before the YAML library sees a file. The library takes some
// hundred bytes for each value, list and mapping, so their marks are counted first.
func (b *budget) spendText(text []byte) error {
	count := func(marks ...string) (total int) {
		for _, mark := range marks {
			total += bytes.Count(text, []byte(mark))
		}
		return total
	}
	b.files++
	b.bytes += len(text)
	b.separators += count(",", "\n", "\u0085", "\u2028", "\u2029") // YAML ends a line at each of the last three too
	b.openers += count("[", "{", "- ", "-\t", "? ", "?\t")
	switch {
	case b.files > maxNestedFiles:
		return fmt.Errorf("the workspace has over the limit of %d policy files on the way here; merge them", maxNestedFiles)
	case b.files > 1 && b.bytes > MaxFileSize:
		return fmt.Errorf("the workspace's policy files are together over the limit of %d MiB; shorten them", MaxFileSize>>20)
	case b.separators > 2*maxSettings:
		return b.overLimit(maxSettings, "entries")
	case b.openers > maxOpeners:
		return b.overLimit(maxOpeners, "list items and opening brackets")
	}
	return nil
}

// spendAlias counts the text that an alias stands for.
func (b *budget) spendAlias(target *yaml.Node) error {
	if b.aliases++; b.aliases > maxAliases {
		return fmt.Errorf("more than %d YAML aliases are used; write the values out", maxAliases)
	}
	if b.aliasedBytes += textSize(target); b.aliasedBytes > maxAliasedBytes {
		return fmt.Errorf("YAML aliases repeat over the limit of %d MiB of text; write the values out", maxAliasedBytes>>20)
	}
	return nil
}

// textSize is about the size of a node written out, with a line for each value.
func textSize(node *yaml.Node) int {
	const lineOverhead = 16
	size := len(node.Value) + lineOverhead
	for _, inner := range node.Content {
		size += textSize(inner)
	}
	return size
}

// spendSetting counts one normalized setting.
func (b *budget) spendSetting(s Setting) error {
	switch s.Key.info().Type {
	case TypeVariable, TypeAssignment:
		if b.variables++; b.variables > maxCompared {
			return b.overLimit(maxCompared, "variables")
		}
	case TypeSecret, TypeRequests, TypeAgent:
		if b.rows++; b.rows > maxCompared {
			return b.overLimit(maxCompared, "entries under agents, secrets and network.requests")
		}
	case TypePattern:
		if b.patterns++; b.patterns > maxPatterns {
			return b.overLimit(maxPatterns, "name patterns")
		}
	case TypePort, TypeService:
		if b.ports++; b.ports > maxCompared {
			return b.overLimit(maxCompared, "ports")
		}
	}
	if b.settings++; b.settings > maxSettings {
		return b.overLimit(maxSettings, "entries")
	}
	return nil
}

func (b *budget) overLimit(limit int, what string) error {
	if b.files > 1 {
		return fmt.Errorf("the workspace's policy files are together %w, over the limit of %d %s; shorten them", errTooLarge, limit, what)
	}
	return fmt.Errorf("the file is %w, over the limit of %d %s; shorten it", errTooLarge, limit, what)
}
