// Package plan is the data that says how to confine one run. The planner makes
// it, and the helper applies it without deciding anything.
package plan

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/profile/access"
)

// Plan is all that confines a command, apart from the rules that sbx adds to the rulesets.
type Plan struct {
	LandlockABI int
	Filter      filter.Part
	// Capabilities is the set that root keeps.
	Capabilities uint32
	// OwnTemp is a directory for the helper to create, and to remove at the end.
	OwnTemp string
	// HelperGrants are the Landlock rules that the helper adds: those for what it makes.
	HelperGrants []Grant

	Namespaced bool
	FileView   FileView

	Supervised  bool
	Supervision Supervision
}

// ForOthersFiles are the only capabilities that a command ever keeps.
const ForOthersFiles uint32 = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER

// Rights is a set of Landlock file rights.
type Rights uint64

// The rights that plans hand out. None makes device nodes.
const (
	List       Rights = unix.LANDLOCK_ACCESS_FS_READ_DIR
	Read       Rights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE | List
	Truncate   Rights = unix.LANDLOCK_ACCESS_FS_TRUNCATE
	Overwrite  Rights = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | Truncate
	RemoveDir  Rights = unix.LANDLOCK_ACCESS_FS_REMOVE_DIR
	MakeSocket Rights = unix.LANDLOCK_ACCESS_FS_MAKE_SOCK
	Write      Rights = Overwrite | RemoveDir | MakeSocket | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO |
		unix.LANDLOCK_ACCESS_FS_MAKE_SYM | unix.LANDLOCK_ACCESS_FS_REFER
	Ioctl   Rights = unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	Connect Rights = 1 << 16 // LANDLOCK_ACCESS_FS_RESOLVE_UNIX

	// FileRights are those that a rule on anything but a directory may hold.
	FileRights = Read&^List | Overwrite | Ioctl | Connect
)

// The Landlock ABI that brought each feature.
const (
	ABIRefer    = 2
	ABITruncate = 3
	ABINetwork  = 4
	ABIIoctl    = 5
	ABIScopes   = 6
	ABIUnix     = 9
)

// KnownRights returns the file rights that a Landlock ABI can restrict.
func KnownRights(abi int) Rights {
	switch {
	case abi >= ABIUnix:
		return Connect<<1 - 1
	case abi >= ABIIoctl:
		return Ioctl<<1 - 1
	case abi >= ABITruncate:
		return Ioctl - 1
	default:
		return Truncate - 1
	}
}

// Grant is one Landlock rule. The supervisor's domain encloses the command's,
// so it gets the command's rights and those in Supervisor.
type Grant struct {
	Path       string
	Command    Rights
	Supervisor Rights
}

// FileView describes the mount namespace. The host's tree is made read-only,
// and Mounts are laid over it in order.
type FileView struct {
	WritableRoot bool
	Mounts       []Mount
	// Skeleton is what covers hold: mount points, their parents, and links.
	// Parents come first.
	Skeleton []Node
	// Pins are paths that must not be renamed or removed. Children come first.
	Pins []string
	// Reopen are inherited descriptors to replace with ones on a read-only
	// mount, through which no metadata can be changed.
	Reopen []Reopen
	// Hosts is the content of a HostsFile mount.
	Hosts string
	// MaskedTexts gives, by path, the content of the MaskFile mounts that can be read.
	// MaskedLike gives the time and mode of those that git tracks.
	MaskedTexts map[string]string
	MaskedLike  []access.HiddenFile
}

// Watch is a path that a mount hides or keeps read-only.
type Watch struct {
	Path string
	Hide bool
	// Urgent: only the mount keeps a secret that the user named from being read.
	Urgent bool
	// Pins are the directories above it that must keep their names.
	Pins []string
}

// MountKind says what a Mount puts at its path.
type MountKind uint8

// The kinds of mount.
const (
	ReadOnly     MountKind = iota + 1 // the host's Source
	Writable                          // the host's Source
	Cover                             // the skeleton's directory of the same path
	MaskDir                           // a directory that cannot be opened
	EmptyDir                          // one that cannot be listed, and in which every name is absent
	MaskFile                          // a file that cannot be opened
	HostsFile                         // FileView.Hosts
	Scratch                           // an empty, writable memory file system
	Ptys                              // a new instance of devpts
	Proc                              // the PID namespace's own
	ReadOnlyProc                      // the same for root, who owns the kernel's settings there
)

// Mount is one change to the host's tree.
type Mount struct {
	Kind   MountKind
	Path   string
	Source string
	// Dir says that Source is a directory.
	Dir bool
	// Create asks for the mount point to be made first, in a writable directory.
	Create bool
}

// Node is a directory, an empty file or, with a Target, a symbolic link.
type Node struct {
	Path   string
	Dir    bool
	Target string
	// Closed means that it cannot be opened. Like is then how a file looks to stat.
	Closed bool
	Like   access.HiddenFile
}

// Reopen names the file behind an inherited descriptor.
type Reopen struct {
	FD   int
	Path string
}

// Supervision is what the supervisor decides by.
type Supervision struct {
	Rules    []access.Rule
	FoldCase bool
	// Names holds the patterns of denyNames, for files that Rules do not know yet.
	Names names.Policy
	// MaskedTexts is what the command reads in place of these denied files.
	MaskedTexts map[string]string
	// Private are writable trees that exist only in this sandbox. Rules do not
	// apply in them, except below Shadowed, where the host's files show through.
	Private  []string
	Shadowed []string
	// Trees are the writable trees with protected paths. Landlock lets the command
	// write nothing there; the supervisor does it.
	Trees []string
	// Protected are the denied paths in Trees, present or absent. Linked are those
	// that are files with further names.
	Protected []string
	Linked    []string
	// Rewritable are protected files whose replacement the parent may accept.
	Rewritable []string
	// WatchNames are names, such as .git, whose use the parent wants to hear of.
	WatchNames []string
	// Masked are paths that only a mount hides. A change from outside can detach it.
	Masked []string
	// Unlisted are readable directories that Landlock cannot let the command
	// list without also opening a hidden one below.
	Unlisted []string
	// What is closed in Home, outside Workspace, is to look absent.
	Home, Workspace string

	Namespaced bool
	// Keeper is the process above all the sandboxes of this one's group, or 0.
	Keeper int
	// SignalsScoped: Landlock keeps the command's signals to its own processes.
	SignalsScoped bool
	// Explain asks for denials that the supervisor sees but does not cause.
	Explain bool
	// The Enforce fields say what the kernel would allow and the policy does not. The
	// supervisor lets no call of that kind continue.
	//
	// EnforceReads: Landlock lets the command read a denyRead path in a writable tree.
	EnforceReads bool
	// EnforceTruncate: nothing else stops truncation.
	EnforceTruncate bool
	// EnforceMetadata: some file that may not change is, or can come to be, on a writable mount.
	EnforceMetadata bool
	// EnforceUnix: nothing else keeps the host's Unix sockets out of reach.
	EnforceUnix bool
	// EnforceIP: the command shares the host's network but may not use it.
	EnforceIP bool
	// OpenNetwork: every IP address is allowed.
	OpenNetwork bool
	// KeepSockets: the supervisor cannot take a caller's socket, so it makes
	// each one and keeps a copy.
	KeepSockets bool

	AllowSockets []string
	Routes       []Route
	Publish      []uint16
	// Reserved are TCP ports of the host on which the command must not listen.
	Reserved []uint16
	// Hosts, if not empty, is what the command reads as the file HostsPath.
	Hosts     string
	HostsPath string
}

// Route is an address that the command may connect to.
type Route struct {
	Inside netip.AddrPort
	// Relay, if in use, is a listener of the parent's that gets the connection
	// instead. The parent must be told where each connection comes from.
	Relay netip.AddrPort
}
