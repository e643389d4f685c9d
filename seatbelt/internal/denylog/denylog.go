// Package denylog reads Seatbelt's denials from the output of "log stream".
// It is pure.
package denylog

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// StreamArgs returns the arguments that make log(1) print the denials tagged
// with tag. It asks for JSON so that a newline in a path cannot forge an event,
// and for the kernel's messages so that a command cannot log one.
func StreamArgs(tag string) []string {
	return []string{"stream", "--style", "ndjson", "--predicate", `processID == 0 AND eventMessage ENDSWITH "` + tag + `"`}
}

// Event is one refused operation. The command chose Target.
type Event struct {
	Operation string
	Target    string
	Count     int
}

// Parse reads one line of the stream. It reports false for anything but a
// denial of the tagged run. The kernel's message is
//
//	[N duplicate reports for ]Sandbox: NAME(PID) deny(1) OPERATION TARGET
//	TAG
func Parse(line []byte, tag string) (Event, bool) {
	var record struct {
		ProcessID    int    `json:"processID"`
		EventMessage string `json:"eventMessage"`
	}
	if json.Unmarshal(line, &record) != nil || record.ProcessID != 0 {
		return Event{}, false
	}
	message, tagged := strings.CutSuffix(record.EventMessage, "\n"+tag)
	repeats, message, fromSandbox := strings.Cut(message, "Sandbox: ")
	_, message, denied := strings.Cut(message, ") deny(1) ")
	if !tagged || !fromSandbox || !denied {
		return Event{}, false
	}
	event := Event{Count: 1}
	event.Operation, event.Target, _ = strings.Cut(message, " ")
	if number, _, ok := strings.Cut(repeats, " duplicate report"); ok {
		count, _ := strconv.Atoi(number)
		event.Count = max(count, 1)
	}
	return event, true
}

// Denial returns the event as a report shows it. It reports false for what no
// grant would lift, and for what system libraries try in every process.
func (e Event) Denial(rules *access.Rules) (sandbox.Denial, bool) {
	denial := sandbox.Denial{Target: e.Target, Count: e.Count}
	isPath := strings.HasPrefix(e.Target, "/")
	switch {
	case isNoise(e.Target) || e.Operation == "file-read-metadata" && access.Parent(e.Target) == "/dev": // ttyname looks at each
		return denial, false
	case isPath && e.writes():
		denial.Kind, denial.Rule = sandbox.KindWrite, ruleFor(rules, access.Write, e.Target)
	case isPath && e.reads():
		denial.Kind, denial.Rule = sandbox.KindRead, ruleFor(rules, access.Read, e.Target)
		denial.Incidental = e.Operation == "file-read-metadata" || e.Operation == "file-read-xattr"
	case isPath && e.Operation == "network-outbound":
		denial.Kind, denial.Rule = sandbox.KindSocket, "built-in: host sockets"
	case e.Operation == "network-outbound" && e.Target != "":
		denial.Kind, denial.Rule, denial.Direct = sandbox.KindConnect, "built-in: only the proxy is reachable", true
		denial.Target = strings.TrimPrefix(e.Target, "remote:")
	default:
		return denial, false
	}
	return denial, true
}

// Advice explains a denial that only macOS makes, or returns "".
func (e Event) Advice(rules *access.Rules) string {
	isPath := strings.HasPrefix(e.Target, "/")
	switch {
	case !isPath && (e.Operation == "network-bind" || e.Operation == "network-inbound"):
		return "the command may not listen, since macOS shares loopback with the host; " +
			"use --publish PORT for one port, or set macos.localServers for all"
	case e.Operation == "mach-lookup" && (e.Target == "com.apple.trustd.agent" || e.Target == "com.apple.TrustEvaluationAgent"):
		return "the system's certificate verifier was refused; if TLS failed or hung (OSStatus -26276), set macos.trustd"
	case strings.HasPrefix(e.Operation, "ipc-sysv"):
		return "System V IPC was refused, since macOS would share it with the host; if PostgreSQL or LMDB failed, set macos.systemVIPC"
	case strings.HasPrefix(e.Operation, "forbidden-sandbox-reinit"):
		return "the command tried to start a sandbox of its own, and macOS does not nest them; " +
			"turn the inner one off, as with swift build --disable-sandbox"
	case isPath && e.writes() && rules.Decide(access.Write, e.Target).Allowed:
		return "on macOS a granted directory, or one above a protected path, cannot be made, removed or renamed " +
			"from inside; do that outside the sandbox"
	}
	return ""
}

func (e Event) writes() bool {
	return strings.HasPrefix(e.Operation, "file-write") || e.Operation == "file-link"
}

func (e Event) reads() bool {
	return strings.HasPrefix(e.Operation, "file-read") || strings.HasPrefix(e.Operation, "process-exec") || e.Operation == "file-clone"
}

func ruleFor(rules *access.Rules, op access.Op, path string) string {
	if verdict := rules.Decide(op, path); !verdict.Allowed {
		return verdict.Rule.String()
	}
	return "built-in: pinned on macOS"
}

func isNoise(target string) bool {
	switch target {
	case "/dev/dtracehelper", "/dev/autofs_nowait", "/private/var/run/mDNSResponder", "/private/var/run/syslog":
		return true
	}
	return strings.HasSuffix(target, "/.CFUserTextEncoding") || strings.Contains(target, "/Library/Preferences/.GlobalPreferences") ||
		strings.Contains(target, "/Library/Preferences/ByHost/.GlobalPreferences")
}
