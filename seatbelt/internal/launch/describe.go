package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
)

const (
	nestedCause  = "sbx is already inside another sandbox, and macOS does not nest them"
	nestedRemedy = "turn off the sandbox of the agent or tool that starts sbx"
	reportRemedy = "report this, with the output of sbx policy seatbelt and sw_vers"
)

// Describe says what this host guarantees, after running a command on it.
func (h Host) Describe() (sandbox.Description, error) {
	description := describe(nil)
	err := h.tryCommands()
	if err == nil {
		return description, nil
	}
	missing, ok := errors.AsType[refusal](err)
	if !ok {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		missing = refusal{Mechanism: "seatbelt", Cause: "a trial command did not run: " + cause, Remedy: reportRemedy}
	}
	description.Mechanisms, description.Guarantees = []string{}, []sandbox.Guarantee{}
	description.Missing, description.ObservesFiles = []sandbox.Missing{sandbox.Missing(missing)}, false
	return description, missing
}

// diagnose explains why sandbox-exec failed, from what it printed.
func (h Host) diagnose(err error, output string) sandbox.Missing {
	missing := sandbox.Missing{Mechanism: "seatbelt"}
	switch {
	case strings.Contains(output, "sandbox_apply"):
		missing.Cause, missing.Remedy = nestedCause, nestedRemedy
	case errors.Is(err, fs.ErrNotExist):
		missing.Cause, missing.Remedy = h.SandboxExec+" does not exist", "run sbx on a version of macOS that has it"
	default:
		firstLine, _, _ := strings.Cut(strings.TrimSpace(output), "\n")
		missing.Cause = strings.TrimSpace(fmt.Sprintf("%s failed (%v) %s", h.SandboxExec, err, firstLine))
		missing.Remedy = reportRemedy
	}
	return missing
}

// refusal is why sandbox-exec started nothing.
type refusal sandbox.Missing

func (r refusal) Error() string { return r.Cause + "\n" + r.Remedy }

// describe describes a run of p or, if p is nil, the host.
func describe(p *profile.Profile) sandbox.Description {
	var system unix.Utsname
	_ = unix.Uname(&system)
	description := sandbox.Description{
		Backend:       "seatbelt",
		Kernel:        unix.ByteSliceToString(system.Release[:]),
		Mechanisms:    []string{"seatbelt"},
		Missing:       []sandbox.Missing{},
		Gaps:          gaps(p),
		ObservesFiles: true,
	}
	for _, name := range []string{
		"home and credentials are unreadable",
		"nothing outside the writable paths changes, metadata included",
		"denied paths hold, present or absent, against renames and links",
		"the network is reachable only through the proxy",
		"the host's Unix sockets are out of reach",
		"no Launch Services, Apple Events, keychain or terminal injection",
		"outside processes cannot be signalled",
		"leftover processes are ended",
	} {
		description.Guarantees = append(description.Guarantees, sandbox.Guarantee{Name: name, Mechanism: "seatbelt"})
	}
	return description
}

// gaps lists those of a run of p or, if p is nil, all that a run can have.
func gaps(p *profile.Profile) (list []sandbox.Gap) {
	all := p == nil
	for _, gap := range []struct {
		applies  bool
		id, text string
	}{
		{true, sandbox.GapMasksDeny, "Seatbelt cannot show other content, so the files that maskNames matches are denied"},
		{true, sandbox.GapNewDeniedNames, "a command can create a file that denyNames matches; it is hidden from the next run"},
		{true, "unwatched-subdirectories", "nested git repositories that the index does not list, and auto-run files in subdirectories, are not checked after a run"},
		{true, "read-only-git-config", "git cannot record even harmless settings, as git config, git remote add and git submodule init do, without --allow-write .git/config"},
		{true, sandbox.GapProcessEnvironments, "other processes' names are visible, and their environments, with any secret that sbx takes from its own, may be readable"},
		{true, "shared-proxy", "other local processes can reach the run's proxy, and POSIX semaphores are shared with the host"},
		{true, "detached-survivors", "a command that kills its parent and leaves its process group outlives the run, still confined"},
		{true, "fixed-temp-paths", `only $TMPDIR is private: a fixed path in /tmp or /var/tmp gives "Operation not permitted" unless it is granted`},
		{true, "closed-not-absent", `a closed file gives "Operation not permitted" instead of looking absent`},
		{true, "visible-metadata", "the size and times of a denied file that git's index lists are visible"},
		{true, "unreported-calls", "without --explain, only the proxy's denials and the files that the command names are reported"},
		{all || !p.Network.Unrestricted, "proxy-only", "a program that ignores the proxy variables reaches no host, and cannot look up a name"},
		{all, "keychain-logins", "sbx run cannot use an agent's login in the keychain; give it an API key or a token"},
		{true, "session-signals", "an agent's command cannot signal what an earlier one left running, and reaches its servers only with macos.localServers or network.publish"},
		{
			all || p.MacOS.LocalServers || len(p.Network.Publish) > 0, sandbox.GapSharedLoopback,
			"the command has no loopback of its own: with macos.localServers, the host's loopback services are reachable; " +
				"with it or network.publish, the command can listen on every interface",
		},
		{
			all || len(p.Secrets)+len(p.Network.Requests) > 0, "keychain-clients", "programs that trust only the keychain, such as .NET and Go before 1.27, " +
				"cannot reach a host with a secret or request rules; and a policy whose request rules cover an open loopback port is refused",
		},
		{
			all || p.MacOS.Trustd, "trustd", "with macos.trustd, which Go programs, pip, rustup and pnpm 12 need for TLS, " +
				"the certificate verifier fetches URLs for the command without the proxy",
		},
		{all || p.MacOS.ListParents, "listed-parents", "with macos.listParents, which bun needs, the names in the directories above the workspace are visible"},
		{all || p.MacOS.SystemVIPC, "shared-system-v", "with macos.systemVIPC, which PostgreSQL and LMDB need, the host's System V objects are reachable, and the command's outlive it"},
		{
			all || sbpl.SharesHereDocuments(p), "shared-here-documents",
			"a run that cannot write to its working directory may use the files /tmp/sh-thd-NUMBER, for bash's here-documents, and shares them with other such runs",
		},
	} {
		if gap.applies {
			list = append(list, sandbox.Gap{ID: gap.id, Text: gap.text})
		}
	}
	return list
}
