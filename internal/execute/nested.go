package execute

import (
	"errors"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// CheckNested is for a run inside another sandbox. It refuses a flag that cannot
// work there, and returns a notice if others will have no effect.
func CheckNested(flags profile.Flags) (notices []string, err error) {
	if flags.Checkpoint {
		return nil, errors.New("--checkpoint cannot work inside another sbx sandbox; give it to the outer run")
	}
	var idle []string
	for _, grant := range []struct {
		name   string
		values []string
	}{
		{"--allow-read", flags.AllowRead}, {"--allow-write", flags.AllowWrite}, {"--allow-domain", flags.AllowDomains},
		{"--allow-address", flags.AllowAddresses}, {"--allow-port", flags.AllowPorts}, {"--allow-socket", flags.AllowSockets},
		{"--publish", flags.Publish}, {"any grant in --policy", flags.Policies},
	} {
		if len(grant.values) > 0 {
			idle = append(idle, grant.name)
		}
	}
	if flags.Observe {
		idle = append(idle, "--observe")
	}
	if flags.NoNamespaces {
		idle = append(idle, "--no-namespaces")
	}
	if len(idle) == 0 {
		return nil, nil
	}
	return []string{"inside another sbx sandbox the outer policy applies, so this has no effect: " + strings.Join(idle, ", ")}, nil
}
