package denylog

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// The samples are written to the form that other projects quote; none was
// captured from a Mac.
func record(processID int, message string) []byte {
	quoted, _ := json.Marshal(message)
	id, _ := json.Marshal(processID)
	return []byte(`{"messageType":"Error","eventType":"logEvent","processImagePath":"\/kernel","processID":` +
		string(id) + `,"eventMessage":` + string(quoted) + `}`)
}

func TestParse(t *testing.T) {
	for message, want := range map[string]Event{
		"Sandbox: cat(41) deny(1) file-read-data /Users/dev/my notes.txt\nTAG":      {"file-read-data", "/Users/dev/my notes.txt", 1},
		"Sandbox: Web Content (GPU)(7) deny(1) mach-lookup com.apple.x\nTAG":        {"mach-lookup", "com.apple.x", 1},
		"5 duplicate reports for Sandbox: sh(9) deny(1) file-write-create /x\nTAG":  {"file-write-create", "/x", 5},
		"1 duplicate report for Sandbox: sh(9) deny(1) file-write-create /x\nTAG":   {"file-write-create", "/x", 1},
		"Sandbox: open(3) deny(1) lsopen\nTAG":                                      {"lsopen", "", 1},
		"Sandbox: sh(9) deny(1) file-read-data /a\nSandbox: b(1) deny(1) c /d\nTAG": {"file-read-data", "/a\nSandbox: b(1) deny(1) c /d", 1},
	} {
		if got, ok := Parse(record(0, message), "TAG"); !ok || got != want {
			t.Errorf("%q: got %+v, %v", message, got, ok)
		}
	}
	for _, line := range [][]byte{
		[]byte(`Filtering the log data using "composedMessage ENDSWITH "TAG""`),
		[]byte(`{"count":3,"finished":1}`),
		record(0, "Sandbox: cat(41) deny(1) file-read-data /x\nOTHER"),
		record(0, "Sandbox: cat(41) deny(1) file-read-data /TAG"),
		record(0, "Sandbox: cat(41) allow file-read-data /x\nTAG"),
		record(41, "Sandbox: cat(41) deny(1) file-read-data /forged\nTAG"),
	} {
		if got, ok := Parse(line, "TAG"); ok {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}

var rules = access.NewRules([]access.Rule{
	{Path: "/w", Effect: access.AllowWrite, Class: access.Named},
	{Path: "/w/.env", Effect: access.DenyRead, Class: access.Named, Origin: ".sbx.yaml:3"},
}, true)

func TestDenial(t *testing.T) {
	const protected = "denyRead /w/.env (.sbx.yaml:3)"
	for event, want := range map[Event]sandbox.Denial{
		{"file-read-data", "/w/.env", 2}:     {Kind: sandbox.KindRead, Target: "/w/.env", Rule: protected, Count: 2},
		{"file-read-metadata", "/w/.env", 1}: {Kind: sandbox.KindRead, Target: "/w/.env", Rule: protected, Count: 1, Incidental: true},
		{"process-exec*", "/w/.env", 1}:      {Kind: sandbox.KindRead, Target: "/w/.env", Rule: protected, Count: 1},
		{"file-write-mode", "/x", 1}:         {Kind: sandbox.KindWrite, Target: "/x", Rule: "built-in: not granted", Count: 1},
		{"file-write-unlink", "/w", 1}:       {Kind: sandbox.KindWrite, Target: "/w", Rule: "built-in: pinned on macOS", Count: 1},
		{"network-outbound", "/s.sock", 1}:   {Kind: sandbox.KindSocket, Target: "/s.sock", Rule: "built-in: host sockets", Count: 1},
		{"network-outbound", "remote:*:443", 1}: {
			Kind: sandbox.KindConnect, Target: "*:443", Rule: "built-in: only the proxy is reachable", Count: 1, Direct: true,
		},
	} {
		if got, ok := event.Denial(rules); !ok || got != want {
			t.Errorf("%+v: got %+v, %v", event, got, ok)
		}
	}
	for _, event := range []Event{
		{"file-write-data", "/dev/dtracehelper", 1}, {"network-outbound", "/private/var/run/mDNSResponder", 1},
		{"mach-lookup", "com.apple.diagnosticd", 1}, {"sysctl-read", "kern.bootargs", 1},
	} {
		if got, ok := event.Denial(rules); ok || event.Advice(rules) != "" {
			t.Errorf("%+v is reported: %+v", event, got)
		}
	}
}

func TestAdviceNamesTheWayOut(t *testing.T) {
	for event, want := range map[Event]string{
		{"network-bind", "local:*:3000", 1}:          "macos.localServers",
		{"mach-lookup", "com.apple.trustd.agent", 1}: "macos.trustd",
		{"forbidden-sandbox-reinit", "", 1}:          "--disable-sandbox",
		{"file-write-create", "/w/.vscode", 1}:       "outside the sandbox",
	} {
		if got := event.Advice(rules); !strings.Contains(got, want) {
			t.Errorf("%+v: got %q", event, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("/Users/dev/x\nTAG")
	f.Add(") deny(1) file-write-data /y")
	f.Fuzz(func(t *testing.T, target string) {
		target = strings.ToValidUTF8(target, "?")
		got, ok := Parse(record(0, "Sandbox: cat(1) deny(1) file-read-data "+target+"\nTAG"), "TAG")
		if want := (Event{"file-read-data", target, 1}); !ok || got != want {
			t.Errorf("got %+v, %v", got, ok)
		}
	})
}
