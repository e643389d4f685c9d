package sbx

import (
	"slices"
	"time"

	"github.com/sbx-run/sbx/profile"
)

// Options are what the flags of "sbx exec" are: the last layer of the policy,
// after the system's, the user's and the workspace's files. Values are spelled as
// for those flags, so the path of a rule is relative to the workspace.
type Options struct {
	// Workspace is the directory that commands may write. By default it is the
	// project around the current directory.
	Workspace string
	// Policies are further policy files, which need no "sbx trust".
	Policies []string
	// Use names presets, such as "strict" or "read-only".
	Use []string

	AllowRead, AllowWrite []string
	DenyRead, DenyWrite   []string
	// DenyNames hides files at any depth of the workspace, and MaskNames shows dotenv
	// files with placeholders for their secrets. Both hold patterns as in a .gitignore.
	DenyNames, MaskNames []string
	// AllowDomains and DenyDomains hold example.com, *.example.com or example.com:22.
	AllowDomains, DenyDomains []string
	// AllowAddresses are the non-public ranges that allowed names may resolve to.
	AllowAddresses []string
	// AllowPorts are raw TCP services: HOST:PORT, or PORT on this machine.
	AllowPorts []string
	// Publish are the ports on which this machine can reach a command's server.
	Publish []string
	// AllowSockets are the paths of Unix sockets.
	AllowSockets []string
	// ReadOnlyDomains are allowed for requests that only read, such as git's fetch.
	ReadOnlyDomains []string
	// Secrets holds NAME@HOST. Commands get a placeholder in the variable NAME, and
	// the proxy swaps it for this process's value in their requests to HOST.
	Secrets []string
	// Env holds NAME, to let a variable through the filter, or NAME=VALUE to set it.
	Env []string

	// Observe lets through the public hosts that no rule names, and lists them in the report.
	Observe bool
	// NoNamespaces makes Linux do without namespaces, as on a hosted CI runner.
	NoNamespaces bool
	// BasePolicy is the text of a trusted policy that applies before the workspace's own.
	BasePolicy string

	// Timeout, unless it is zero, ends each command that runs for longer.
	Timeout time.Duration
	// Mode, unless it is empty, says which commands need approval.
	Mode profile.Mode
	// Checkpoint records the workspace before each command, for "sbx undo".
	Checkpoint bool
}

// flags shares no memory with o, which the caller may go on to change.
func (o Options) flags() profile.Flags {
	flags := profile.Flags{
		Workspace: o.Workspace, Policies: slices.Clone(o.Policies), Use: slices.Clone(o.Use),
		AllowRead: slices.Clone(o.AllowRead), AllowWrite: slices.Clone(o.AllowWrite),
		DenyRead: slices.Clone(o.DenyRead), DenyWrite: slices.Clone(o.DenyWrite),
		DenyNames: slices.Clone(o.DenyNames), MaskNames: slices.Clone(o.MaskNames),
		AllowDomains: slices.Clone(o.AllowDomains), DenyDomains: slices.Clone(o.DenyDomains),
		AllowAddresses: slices.Clone(o.AllowAddresses), AllowPorts: slices.Clone(o.AllowPorts),
		Publish: slices.Clone(o.Publish), AllowSockets: slices.Clone(o.AllowSockets),
		ReadOnlyDomains: slices.Clone(o.ReadOnlyDomains), Secrets: slices.Clone(o.Secrets),
		Env: slices.Clone(o.Env), Mode: string(o.Mode), Checkpoint: o.Checkpoint,
	}
	flags.Observe, flags.NoNamespaces = o.Observe, o.NoNamespaces
	if o.BasePolicy != "" {
		flags.Base = &profile.Text{Name: "BasePolicy", Content: []byte(o.BasePolicy)}
	}
	if o.Timeout != 0 {
		flags.Timeout = o.Timeout.String()
	}
	return flags
}
