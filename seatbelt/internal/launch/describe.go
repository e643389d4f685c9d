package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

const (
	nestedCause  = "sbx is already inside another sandbox, and macOS does not nest them"
	nestedRemedy = "turn off the sandbox of the agent or tool that starts sbx"
)

// Describe says what this host guarantees, after trying to apply a profile.
func (h Host) Describe() (sandbox.Description, error) {
	description := describe(nil)
	output, err := exec.Command(h.SandboxExec, "-p", "(version 1)(allow default)(deny network*)", "/usr/bin/true").CombinedOutput()
	if err == nil {
		return description, nil
	}
	missing := h.diagnose(err, string(output))
	description.Mechanisms, description.Guarantees = []string{}, []sandbox.Guarantee{}
	description.Missing, description.ObservesFiles = []sandbox.Missing{missing}, false
	return description, refusal(missing)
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
		missing.Remedy = "report this, with the output of sbx policy seatbelt and sw_vers"
	}
	return missing
}

func refusal(missing sandbox.Missing) error { return errors.New(missing.Cause + "\n" + missing.Remedy) }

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

func gaps(p *profile.Profile) []sandbox.Gap {
	list := []sandbox.Gap{
		{ID: sandbox.GapMasksDeny, Text: "Seatbelt cannot show other content, so the files that maskNames matches are denied"},
		{ID: sandbox.GapNewDeniedNames, Text: "a command can create a file that denyNames matches; it is hidden from the next run"},
		{ID: sandbox.GapProcessEnvironments, Text: "other processes' names are visible, and their environments may be readable"},
		{ID: "shared-proxy", Text: "other local processes can reach the run's proxy, and POSIX semaphores are shared with the host"},
		{ID: "session-signals", Text: "an agent's command cannot signal what an earlier one left running, and reaches its servers only with macos.localServers"},
		{ID: "detached-survivors", Text: "a command that kills its parent and leaves its process group outlives the run, still confined"},
	}
	if p == nil || p.MacOS.LocalServers || len(p.Network.Publish) > 0 {
		list = append(list, sandbox.Gap{ID: sandbox.GapSharedLoopback, Text: "with macos.localServers, the host's loopback services " +
			"are reachable; with it or network.publish, the command can listen on every interface"})
	}
	if p == nil || len(p.Secrets)+len(p.Network.Requests) > 0 {
		list = append(list, sandbox.Gap{ID: "keychain-clients", Text: "programs that trust only the keychain, such as .NET and Go before 1.27, " +
			"cannot reach a host with a secret or request rules; and a policy whose request rules cover an open loopback port is refused"})
	}
	if p == nil || p.MacOS.Trustd {
		list = append(list, sandbox.Gap{ID: "trustd", Text: "with macos.trustd, which Go programs need for TLS, " +
			"the certificate verifier fetches URLs for the command without the proxy"})
	}
	return list
}
