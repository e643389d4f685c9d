package denial

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// Entry is one denial as reports show it. The command chose Target, and with it
// parts of the other fields: none of them is escaped.
type Entry struct {
	Kind   sandbox.Kind `json:"kind"`
	Target string       `json:"target"`
	Rule   string       `json:"rule"`
	Count  int          `json:"count"`
	// Fix is the narrowest flag that lifts the denial, as shell words. It is
	// empty where no flag would, or where sbx does not suggest one.
	Fix string `json:"fix"`
	// Note says why there is no fix, or what to know before using it.
	Note string `json:"note,omitempty"`
	// Inferred says that sbx did not see the denial. The policy refuses the path,
	// and the command's arguments or error output name it.
	Inferred bool `json:"inferred,omitempty"`
	// Observed marks a host that network.observe let through.
	Observed bool `json:"observed,omitempty"`
	// Incidental marks what programs also try when nothing is wrong.
	Incidental bool `json:"-"`
	// blamed says that the command's errors name it.
	blamed bool
	// offered is Fix as data, whatever Note says.
	offered Grant
	// Grant is Fix as data. It is zero for a fix that must not be applied
	// without reading Note.
	Grant Grant `json:"-"`
	// Request is Note as data, for a refused request that a rule could allow.
	Request *RequestFix `json:"-"`
}

// Grant is a flag and its value. A path is absolute.
type Grant struct {
	Flag  string
	Value string
}

// The flags that fixes use.
const (
	AllowRead    = "--allow-read"
	AllowWrite   = "--allow-write"
	AllowDomain  = "--allow-domain"
	AllowAddress = "--allow-address"
	AllowPort    = "--allow-port"
	AllowSocket  = "--allow-socket"
	AllowRunner  = "--allow-runner"
)

// Shell returns the grant as words of a shell line.
func (g Grant) Shell(home string) string { return g.Flag + " " + shellPath(g.Value, home) }

func shellPath(path, home string) string {
	if rest, ok := strings.CutPrefix(Abbreviate(path, home), "~/"); ok {
		return "~/" + text.ShellQuote(rest)
	}
	return text.ShellQuote(path)
}

// Abbreviate spells a path below home with a tilde.
func Abbreviate(path, home string) string {
	if len(home) > 1 && access.Within(path, home) {
		return "~" + path[len(home):]
	}
	return path
}

// Explain returns the denials worth telling, most telling first, and how many
// more there were than it could keep. What programs also try when nothing is
// wrong is included only if the command failed.
func (c *Collector) Explain(p *profile.Profile, failed bool) (entries []Entry, omitted int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	x := newExplainer(p)
	records := x.withoutNoise(c.records, failed)
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.rank(), b.rank()) })
	entries = make([]Entry, len(records))
	for i, r := range records {
		entries[i] = x.explain(r)
	}
	x.shareGrants(entries)
	return entries, c.omitted
}

// rank puts first what is least likely to be a harmless probe.
func (r record) rank() int {
	switch {
	case r.blamed:
		return 0
	case r.Incidental:
		return 3
	case r.Kind == sandbox.KindRead:
		return 2
	}
	return 1
}

type explainer struct {
	*profile.Profile
	// userAutoRun returns the denials of files such as ~/.bashrc and an agent's settings.
	// The profile holds one only where a grant would open the file.
	userAutoRun func() []access.Rule
}

func newExplainer(p *profile.Profile) explainer {
	return explainer{p, sync.OnceValue(func() (rules []access.Rule) {
		for _, rule := range grants.Of(p).IfWritable {
			// The file may be a link, which a command can replace or write through.
			for _, rule.Path = range slices.Compact([]string{resolve(rule.Path, false), resolve(rule.Path, true)}) {
				rules = append(rules, rule)
			}
		}
		return rules
	})}
}

// withoutNoise also merges the spellings of one path.
func (x explainer) withoutNoise(records []record, failed bool) (kept []record) {
	index := map[key]int{}
	for _, r := range records {
		if r.Kind != sandbox.KindConnect && strings.HasPrefix(r.Target, "/") {
			r.Target = resolve(r.Target, !r.Entry)
			// A directory that is hidden looks absent, and making it fails.
			if x.isHarmless(r.Denial) && (!r.blamed || !r.Directory) {
				continue
			}
			r.Incidental = r.Incidental || x.isRoutine(r.Denial)
		}
		k := key{r.Kind, r.Target, r.Direct}
		if i, seen := index[k]; seen {
			kept[i].merge(r)
		} else if failed || !r.Incidental {
			index[k] = len(kept)
			kept = append(kept, r)
		}
	}
	return kept
}

func (x explainer) explain(r record) Entry {
	entry := Entry{Kind: r.Kind, Target: r.Target, Rule: r.Rule, Count: r.Count, Inferred: r.inferred, Incidental: r.Incidental && !r.blamed, blamed: r.blamed}
	var fix remedy
	switch {
	case r.Kind == KindRequest:
		entry.Request = requestFix(r)
		fix = entry.Request.remedy()
	case r.Kind == KindCertificate:
		fix = certificateRemedy
	case r.Kind == sandbox.KindCall:
		fix = callRemedy(r.Target)
	case r.Kind == sandbox.KindSocket:
		fix = socketRemedy(r.Target)
	case r.Kind == sandbox.KindConnect && r.Direct:
		fix = x.directRemedy(r.Target)
	case r.Kind == sandbox.KindConnect || r.Kind == KindLookup:
		fix = proxyRemedy(r.proxyGrant)
	case strings.HasPrefix(r.Target, "/"):
		if verdict := x.decide(r.Denial); !verdict.Allowed {
			entry.Rule = verdict.Rule.String()
			fix = x.fileRemedy(r.Denial, verdict.Rule)
		}
	}
	entry.Note, entry.offered = fix.note, fix.grant
	if fix.grant.Flag != "" {
		entry.Fix = fix.grant.Shell(x.Dirs.Home)
	}
	if fix.note == "" {
		entry.Grant = fix.grant
	}
	return entry
}

// remedy is a grant, a reason why there is none, or a grant with a caveat.
type remedy struct {
	grant Grant
	note  string
}

var proxyFlags = map[profile.Key]string{profile.KeyAllowedDomains: AllowDomain, profile.KeyAllowAddresses: AllowAddress, profile.KeyAllowPorts: AllowPort}

func proxyRemedy(missing profile.Grant) remedy {
	grant := Grant{proxyFlags[missing.Key], missing.Value}
	address, _ := netip.ParseAddr(grant.Value)
	if domain, err := profile.ParseDomain(grant.Value); err == nil {
		address = domain.Host.Addr
	}
	switch {
	case isMetadataService(address):
		return remedy{note: metadataNote}
	case grant.Flag == AllowAddress && !address.IsPrivate():
		return remedy{grant, "the name leads to a special address, such as this machine's own"}
	}
	return remedy{grant: grant}
}

const metadataNote = "cloud machines serve credentials at this address, so sbx suggests no grant"

func isMetadataService(address netip.Addr) bool {
	return address.IsLinkLocalUnicast() || slices.Contains([]string{"100.100.100.200", "168.63.129.16", "fd00:ec2::254"}, address.String())
}

const noDNSNote = "no DNS query leaves the sandbox, and sbx could not answer this one; the program must use the proxy in HTTP_PROXY, or get its server with " + AllowPort + " NAME:PORT"

// directRemedy is for a connection that went around the proxy, whose target is
// an address and not the name that the program meant.
func (x explainer) directRemedy(target string) remedy {
	address, err := netip.ParseAddrPort(target)
	host := profile.Host{Addr: address.Addr().Unmap()}
	switch {
	case err != nil || address.Port() == 53:
		return remedy{note: noDNSNote}
	case host.Addr.IsLoopback() || host.Addr.IsUnspecified():
		return remedy{grant: Grant{AllowPort, strconv.Itoa(int(address.Port()))}}
	case isMetadataService(host.Addr):
		return remedy{note: metadataNote}
	}
	if verdict := x.DecideConnect(host, address.Port()); !verdict.Allowed && verdict.Grant.Key == "" {
		return remedy{note: writtenDenyNote}
	}
	return remedy{Grant{AllowPort, host.WithPort(address.Port())}, "the program went around the proxy in HTTP_PROXY"}
}
