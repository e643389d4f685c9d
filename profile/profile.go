// Package profile is sbx's policy: it parses policy files, layers them, resolves
// them against the host, and decides what may happen and by which rule.
package profile

import (
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/sbx-run/sbx/internal/grants"
	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/profile/access"
)

// Profile is a resolved policy. It is complete when [Load] returns it, and must
// not be changed.
type Profile struct {
	// Workspace and Dirs hold absolute paths with no symbolic links.
	Workspace string
	Dirs      Dirs
	// Dir is the current directory, likewise resolved.
	Dir string

	// Files holds every path rule, built-in ones included. A grant's path
	// exists and holds no symbolic link. A denial may be absent, and one that
	// passes through links appears once for each spelling on the way to its
	// target, from the name as written to the fully resolved path.
	Files *access.Rules
	// Links are the symbolic links that lead to granted paths and to the
	// workspace. A backend that hides their directories must keep them working.
	Links []Link
	// Masks are the files that maskNames covers and nothing else denies.
	Masks []Mask
	// ProtectAbsent is false under "protect: existing"; Files then holds no
	// built-in denial for an absent auto-run file.
	ProtectAbsent bool

	Network    Network
	Secrets    []Secret
	Agents     []Agent
	Limits     Limits
	Commands   Commands
	Elevation  Elevation
	Probes     []Probe
	Checkpoint bool
	Env        Env
	MacOS      MacOS
	Presets    []Preset
	// NoNamespaces is as in [Flags].
	NoNamespaces bool

	// Sources are the policy files that were read.
	Sources []Source
	// Settings are what the layers add up to, as written, without defaults.
	// Ignored are those that an untrusted file asked for in vain.
	Settings []Setting
	Ignored  []Setting
	// Missing are the written grants that were skipped because nothing is there.
	Missing []access.Rule

	// Notices are things the user must be told about this policy, such as what
	// an untrusted file asked for in vain. They are not yet escaped.
	Notices []string

	carrier
	goos    string
	from    *provenance
	names   *names.Set
	domains domainIndex
	// cancelled names the secrets that env.deny covers. Their values stay hidden.
	cancelled []string
	// dormant are built-in denials that a backend has no work to do for, since
	// the path is out of reach anyway. They still give the better reason.
	dormant []access.Rule
}

type carrier = grants.Carrier

// MacOS holds the opt-ins for what Seatbelt cannot give as safely as Linux.
type MacOS struct {
	// LocalServers opens loopback, which the command then shares with the host.
	LocalServers bool
	// Trustd opens the system's service for verifying certificates.
	Trustd bool
	// ListParents shows the names in the directories above the workspace.
	ListParents bool
	// SystemVIPC opens System V IPC, whose objects the command then shares with the host.
	SystemVIPC bool
}

// Dirs are the user's home and sbx's own directories, which may not exist yet.
type Dirs struct {
	Home   string
	Config string // $XDG_CONFIG_HOME/sbx
	State  string // $XDG_STATE_HOME/sbx
	Cache  string // $XDG_CACHE_HOME/sbx
}

// Link is a symbolic link: where it is, and its content.
type Link struct {
	Path   string
	Target string
}

// Network is what a command may reach.
type Network struct {
	// Domains are for display: [Profile.DecideConnect] applies them.
	Domains        []DomainRule
	AllowAddresses []netip.Prefix
	AllowPorts     []Service
	Publish        []uint16
	// AllowSockets are resolved paths of Unix sockets. Files lets each be read,
	// so that it can be found.
	AllowSockets []string
	Unrestricted bool
	// Observe lets through the public hosts that no rule names.
	Observe  bool
	Requests []RequestRules
}

// Service is a raw TCP service. An empty Host is the host's loopback.
type Service struct {
	Host   string
	Port   uint16
	Origin string
}

// String returns the service as a policy spells it.
func (s Service) String() string {
	if s.Host == "" {
		return strconv.Itoa(int(s.Port))
	}
	return net.JoinHostPort(s.Host, strconv.Itoa(int(s.Port)))
}

// Limits bound a run. Zero means no limit.
type Limits struct {
	Timeout   time.Duration
	Memory    uint64
	Processes int
}

// Action is what a command rule asks for. A greater one is stricter.
type Action uint8

// The actions.
const (
	Allow Action = iota + 1
	Ask
	Block
)

// Mode says when a person is asked about a command.
type Mode string

// The modes.
const (
	ModeStandard  Mode = "standard"
	ModeAlwaysAsk Mode = "always-ask"
	ModeAllowAll  Mode = "allow-all"
)

// Commands are the rules about which command lines run without a question.
type Commands struct {
	Default Action
	Mode    Mode
	Rules   []CommandRule
}

// CommandRule is a prefix of words, or a /regular expression/.
type CommandRule struct {
	Pattern string
	Action  Action
	Origin  string
	// OnlyTightens marks a rule taken from an agent's settings. It does not stand
	// in for the default, so its question cannot replace a block.
	OnlyTightens bool
}

// Elevation says which ways out "sbx elevate" may offer.
type Elevation struct {
	Network     bool
	Unsandboxed bool
}

// Probe is an expectation that a policy states about itself.
type Probe struct {
	// Kind is read, write, connect or run. Target is an absolute path, a
	// host:port or a shell line.
	Kind        string
	Target      string
	ExpectAllow bool
	// Trusted is false for a probe from a file that has not been approved.
	Trusted bool
	Origin  string
}
