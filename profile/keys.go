package profile

import (
	"slices"
	"strings"
)

// Key names a setting by its place in a policy file, such as
// "network.allowedDomains".
type Key string

// The keys.
const (
	KeyVersion        Key = "version"
	KeyUse            Key = "use"
	KeyAllowRead      Key = "filesystem.allowRead"
	KeyAllowWrite     Key = "filesystem.allowWrite"
	KeyDenyRead       Key = "filesystem.denyRead"
	KeyDenyWrite      Key = "filesystem.denyWrite"
	KeyDenyNames      Key = "filesystem.denyNames"
	KeyMaskNames      Key = "filesystem.maskNames"
	KeyProtect        Key = "filesystem.protect"
	KeyAllowedDomains Key = "network.allowedDomains"
	KeyDeniedDomains  Key = "network.deniedDomains"
	KeyAllowAddresses Key = "network.allowAddresses"
	KeyAllowPorts     Key = "network.allowPorts"
	KeyPublish        Key = "network.publish"
	KeyAllowSockets   Key = "network.allowSockets"
	KeyUnrestricted   Key = "network.unrestricted"
	KeyObserve        Key = "network.observe"
	KeyRequests       Key = "network.requests"
	KeySecrets        Key = "secrets"
	KeyEnvInherit     Key = "env.inherit"
	KeyEnvAllow       Key = "env.allow"
	KeyEnvDeny        Key = "env.deny"
	KeyEnvSet         Key = "env.set"
	KeyTimeout        Key = "limits.timeout"
	KeyMemory         Key = "limits.memory"
	KeyProcesses      Key = "limits.processes"
	KeyCommandDefault Key = "commands.default"
	KeyCommandMode    Key = "commands.mode"
	KeyCommandAllow   Key = "commands.allow"
	KeyCommandAsk     Key = "commands.ask"
	KeyCommandBlock   Key = "commands.block"
	KeyElevateNetwork Key = "elevation.network"
	KeyElevateAll     Key = "elevation.unsandboxed"
	KeyLocalServers   Key = "macos.localServers"
	KeyTrustd         Key = "macos.trustd"
	KeyListParents    Key = "macos.listParents"
	KeySystemVIPC     Key = "macos.systemVIPC"
	KeyAgents         Key = "agents"
	KeyCheckpoint     Key = "checkpoint"
	KeyProbes         Key = "probes"
	KeyLocked         Key = "locked"
)

// Split returns the key's section, which is empty at the top level, and its name.
func (k Key) Split() (section, name string) {
	if section, name, ok := strings.Cut(string(k), "."); ok {
		return section, name
	}
	return "", string(k)
}

// Shape is how a key's values are written and how they combine across layers.
type Shape uint8

// The shapes.
const (
	Scalar  Shape = iota + 1 // one value; the last layer wins
	List                     // values add up
	Mapping                  // names with values; for each name the last layer wins
	Records                  // a list of small mappings
	Table                    // names, each with a few fields; values add up
)

// Type is the syntax of a key's values.
type Type uint8

// The types.
const (
	TypeChoice Type = iota + 1
	TypeBool
	TypeVersion
	TypePath
	TypeDomain
	TypeAddress
	TypeService
	TypePort
	TypeVariable
	TypeAssignment
	TypeDuration
	TypeSize
	TypeCount
	TypeCommand
	TypeProbe
	TypeKey
	TypeSecret
	TypeRequests
	TypePattern
	TypeAgent
)

// KeyInfo describes one key.
type KeyInfo struct {
	Key   Key
	Shape Shape
	Type  Type
	// Choices are the possible values. Those of a Scalar go from the strictest
	// to the widest.
	Choices []string
	Default string
	// Grants is set on a list or mapping whose every entry widens the policy.
	Grants bool
	Help   string
}

// Keys describes every key, in the order in which a policy lists them.
func Keys() []KeyInfo { return slices.Clone(keys) }

var offThenOn = []string{"false", "true"}

var keys = []KeyInfo{
	{Key: KeyVersion, Shape: Scalar, Type: TypeVersion, Default: "1", Help: "The version of the policy format."},
	{Key: KeyUse, Shape: List, Type: TypeChoice, Choices: []string{string(PresetStrict), string(PresetReadOnly), string(PresetGPU), string(PresetBrowser)}, Help: "Built-in presets."},
	{Key: KeyAllowRead, Shape: List, Type: TypePath, Grants: true, Help: "Paths that may be read."},
	{Key: KeyAllowWrite, Shape: List, Type: TypePath, Grants: true, Help: "Paths that may be read and written. A missing one that ends in / is created."},
	{Key: KeyDenyRead, Shape: List, Type: TypePath, Help: "Paths that can be neither read nor written, whatever allows them."},
	{Key: KeyDenyWrite, Shape: List, Type: TypePath, Help: "Paths that cannot be written, whatever allows them."},
	{Key: KeyDenyNames, Shape: List, Type: TypePattern, Help: "Files and directories to hide at any depth of the workspace, in gitignore's syntax: *.key, !test.key. Only tightens."},
	{Key: KeyMaskNames, Shape: List, Type: TypePattern, Help: "Dotenv files that are read with placeholders for their secrets and cannot be written, in gitignore's syntax. Only tightens."},
	{Key: KeyProtect, Shape: Scalar, Type: TypeChoice, Choices: []string{"all", "existing"}, Default: "all", Help: "Whether auto-run files that do not exist yet are guarded too."},
	{Key: KeyAllowedDomains, Shape: List, Type: TypeDomain, Grants: true, Help: "Hosts that may be reached through the proxy: example.com, *.example.com, example.com:22."},
	{Key: KeyDeniedDomains, Shape: List, Type: TypeDomain, Help: "Hosts that cannot be reached, whatever allows them."},
	{Key: KeyAllowAddresses, Shape: List, Type: TypeAddress, Grants: true, Help: "Non-public addresses and ranges that an allowed name may resolve to."},
	{Key: KeyAllowPorts, Shape: List, Type: TypeService, Grants: true, Help: "Raw TCP services: a port on the host's loopback, or host:port."},
	{Key: KeyPublish, Shape: List, Type: TypePort, Grants: true, Help: "Ports of the command's servers that the host may reach."},
	{Key: KeyAllowSockets, Shape: List, Type: TypePath, Grants: true, Help: "Unix sockets of the host, by path."},
	{Key: KeyUnrestricted, Shape: Scalar, Type: TypeBool, Choices: offThenOn, Default: "false", Help: "Confine files only, and leave the IP network open."},
	{Key: KeyObserve, Shape: Scalar, Type: TypeBool, Choices: offThenOn, Default: "false", Help: "Let through the public hosts that no rule names, and record them. It widens."},
	{Key: KeyRequests, Shape: Table, Type: TypeRequests, Help: "Which requests a host may get: read-only, or allow and deny lists of \"METHOD /path\". It allows no host."},
	{Key: KeySecrets, Shape: Table, Type: TypeSecret, Grants: true, Help: "Variables in which the command gets a placeholder, which the proxy swaps for the secret in requests to its hosts."},
	{Key: KeyEnvInherit, Shape: Scalar, Type: TypeChoice, Choices: []string{inheritMinimal, inheritFiltered, inheritAll}, Default: inheritFiltered, Help: "Which variables the command inherits."},
	{Key: KeyEnvAllow, Shape: List, Type: TypeVariable, Grants: true, Help: "Variables to pass on even if they would be withheld. * matches any text."},
	{Key: KeyEnvDeny, Shape: List, Type: TypeVariable, Help: "Variables to withhold, whatever allows or sets them. * matches any text."},
	{Key: KeyEnvSet, Shape: Mapping, Type: TypeAssignment, Grants: true, Help: "Variables to set."},
	{Key: KeyTimeout, Shape: Scalar, Type: TypeDuration, Default: "0", Help: "How long the command may run, such as 90s or 10m. 0 is no limit."},
	{Key: KeyMemory, Shape: Scalar, Type: TypeSize, Default: "0", Help: "How much memory the command may use, such as 4GiB. 0 is no limit."},
	{Key: KeyProcesses, Shape: Scalar, Type: TypeCount, Default: "0", Help: "How many processes the command may have. 0 is no limit."},
	{Key: KeyCommandDefault, Shape: Scalar, Type: TypeChoice, Choices: []string{"block", "ask", "allow"}, Default: "allow", Help: "What happens to a command that no rule matches."},
	{Key: KeyCommandMode, Shape: Scalar, Type: TypeChoice, Choices: []string{string(ModeAlwaysAsk), string(ModeStandard), string(ModeAllowAll)}, Default: string(ModeStandard), Help: "When a person is asked. A blocked command stays blocked in every mode."},
	{Key: KeyCommandAllow, Shape: List, Type: TypeCommand, Grants: true, Help: "Commands that run without a question: leading words, or a /regular expression/."},
	{Key: KeyCommandAsk, Shape: List, Type: TypeCommand, Help: "Commands that need a person's yes."},
	{Key: KeyCommandBlock, Shape: List, Type: TypeCommand, Help: "Commands that never run."},
	{Key: KeyElevateNetwork, Shape: Scalar, Type: TypeBool, Choices: offThenOn, Default: "false", Help: "Let sbx elevate --network offer a run with an open network."},
	{Key: KeyElevateAll, Shape: Scalar, Type: TypeBool, Choices: offThenOn, Default: "false", Help: "Let sbx elevate offer a run outside the sandbox."},
	{Key: KeyLocalServers, Shape: Scalar, Type: TypeBool, Choices: offThenOn, Default: "false", Help: "On macOS, let the command use loopback, which it then shares with the host."},
	{Key: KeyTrustd, Shape: Scalar, Type: TypeBool, Choices: offThenOn, Default: "false", Help: "On macOS, let the command reach trustd, which Go programs, pip, rustup and pnpm 12 need for TLS."},
	{Key: KeyListParents, Shape: Scalar, Type: TypeBool, Choices: offThenOn, Default: "false", Help: "On macOS, let the command list the directories above the workspace, as bun must."},
	{Key: KeySystemVIPC, Shape: Scalar, Type: TypeBool, Choices: offThenOn, Default: "false", Help: "On macOS, let the command use System V IPC, which it then shares with the host. PostgreSQL and LMDB need it."},
	{Key: KeyAgents, Shape: Table, Type: TypeAgent, Grants: true, Help: "Programs that sbx run can start, with the hosts, keys and files that each gets."},
	{Key: KeyCheckpoint, Shape: Scalar, Type: TypeBool, Choices: []string{"true", "false"}, Default: "false", Help: "Record the workspace before and after each command."},
	{Key: KeyProbes, Shape: Records, Type: TypeProbe, Help: "Expectations that sbx probe checks."},
	{Key: KeyLocked, Shape: List, Type: TypeKey, Help: "Keys or sections that later layers cannot widen. System and user policies only."},
}

// info returns the description of a key, or nil if there is no such key.
func (k Key) info() *KeyInfo {
	for i := range keys {
		if keys[i].Key == k {
			return &keys[i]
		}
	}
	return nil
}

func isSection(name string) bool {
	return name != "" && slices.ContainsFunc(keys, func(info KeyInfo) bool {
		section, _ := info.Key.Split()
		return section == name
	})
}
