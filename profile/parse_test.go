package profile

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

const everyKey = `version: 1
use: [strict]
filesystem:
  allowRead: [~/.config/NuGet/NuGet.Config]
  allowWrite: [../build-output]
  denyRead: [./.env]
  denyWrite: [./infra/production/]
  denyNames: ["*.key", "!test.key"]
  maskNames: [.env]
  protect: all
network:
  allowedDomains: [packages.example.com, "*.example.org", git.example.com:22]
  deniedDomains: ["*.internal.example.org"]
  allowAddresses: [10.20.0.0/16]
  allowPorts: [5432, "db:5432"]
  publish: [3000]
  allowSockets: [/run/app.sock]
  unrestricted: false
  observe: false
  requests: {github.com: read-only, api.example.com: {allow: ["GET /v1/**"], deny: ["* /v1/admin/**"]}}
env: {inherit: filtered, allow: [NPM_TOKEN], deny: [AWS_*], set: {CI: 1, EMPTY: ""}}
limits: {timeout: 10m, memory: 4GiB, processes: 512}
commands: {default: allow, mode: standard, allow: ['/^go (vet|test)\b/'], ask: [git push], block: [sudo]}
elevation: {network: false, unsandboxed: false}
macos: {localServers: false, trustd: true, listParents: true, systemVIPC: false}
checkpoint: true
probes:
  - {read: ./.env, expect: deny}
  - run: make test
secrets: {A: {hosts: [a.example.com], file: ~/a, query: key}, B: {hosts: b.example.com, command: [pass, show, b], headers: [X-B], exclusive: true}}
agents: {helper: {command: [helper, -q], hosts: [a.example.com], keys: [A], env: [B_*], state: [HOME], read: [~/a]}}
locked: [network.allowedDomains, elevation]
`

// meaning lists a file's settings without their origins.
func meaning(t testing.TB, content []byte) []Setting {
	t.Helper()
	document, err := Parse("p.yaml", content)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, content)
	}
	settings := slices.DeleteFunc(document.Settings, func(s Setting) bool { return s.Key == KeyVersion })
	for i := range settings {
		settings[i].Origin = ""
	}
	slices.SortStableFunc(settings, func(a, b Setting) int { return strings.Compare(string(a.Key), string(b.Key)) })
	return settings
}

func TestParseKnowsEveryKey(t *testing.T) {
	document, err := Parse("p.yaml", []byte(everyKey))
	if err != nil {
		t.Fatal(err)
	}
	for _, info := range Keys() {
		if len(document.Values(info.Key)) == 0 {
			t.Errorf("%s was not read", info.Key)
		}
	}
	if want := (Setting{Key: KeyProbes, Name: "read", Value: "./.env", Expect: "deny", Origin: "p.yaml:28"}); !slices.Contains(document.Settings, want) {
		t.Errorf("%+v is missing from %+v", want, document.Settings)
	}
}

func encodeUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "filesystem:\n  denyRead: [./ü😀]\nnetwork:\n  allowedDomains: [example.com]\ncheckpoint: true\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, content := range map[string]string{
		"BOM":                "\ufeff" + clean,
		"CRLF":               crlf,
		"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":           encodeUTF16("\ufeff"+crlf, binary.LittleEndian),
		"UTF-16BE":           encodeUTF16("\ufeff"+clean, binary.BigEndian),
		"UTF-16 without BOM": encodeUTF16(clean, binary.LittleEndian),
		"document markers":   "# note\n---\n" + clean + "---\n",
		"JSON":               "\t{\n\t\"$schema\": \"x\",\n\t\"filesystem\":{\"denyRead\":[\".\\/\\u00fc\\ud83d\\ude00\"]},\"network\":{\"allowedDomains\":[\"example.com\"]},\"checkpoint\":true}",
		"one value":          strings.NewReplacer("[", "", "]", "").Replace(clean),
		"pasted URL":         strings.Replace(clean, "example.com", `"HTTPS://Example.COM./"`, 1),
		"yes":                strings.Replace(clean, "true", "Yes", 1),
		"empty keys":         clean + "env:\n  allow:\n  deny: []\n  set: {}\nlimits: null\n",
	} {
		if got, want := meaning(t, []byte(content)), meaning(t, []byte(clean)); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestAliasesShareAList(t *testing.T) {
	got := meaning(t, []byte("filesystem:\n  denyRead: &x [a, b]\n  denyWrite: [*x, c]\n"))
	if want := meaning(t, []byte("filesystem: {denyRead: [a, b], denyWrite: [a, b, c]}")); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDoubtfulFilesAreRefused(t *testing.T) {
	for _, c := range [][]string{
		{"network:\n  alowedDomains: [a.example]", "p.yaml:2", "unknown key", `did you mean "allowedDomains"?`},
		{"denyRead: [a]", "p.yaml:1", `"denyRead", indented under "filesystem:"`},
		{"network.allowedDomains: [a]", `indented under "network:"`},
		{"fileSystem: {}", `did you mean "filesystem"?`},
		{"zzz: 1", "sbx policy schema"},
		{"network: {}\nenv: {}\nnetwork: {}", "p.yaml:3", "repeated", "line 1"},
		{"env: {set: {A: x, A: y}}", "repeated"},
		{"{\"use\": [],\n\"use\": []}", "p.yaml:2", "repeated"},
		{"use: strict\n---\nuse: gpu", "p.yaml:2", "second YAML document"},
		{"filesystem:\n  allowRead:\n    - ~", "p.yaml:3", `write "~" in quotes`},
		{"filesystem:\n  denyRead: ~", "p.yaml:2", "bare ~"},
		{"filesystem:\n  denyRead:\n    -\n", "missing"},
		{"filesystem:\n  denyRead: ['']", "empty"},
		{"filesystem:\n  denyRead:\n    - !secret", "p.yaml:3", "tag"},
		{"filesystem:\n  denyRead: [[a]]", "not a list"},
		{"filesystem:\n\tdenyRead: [a]", "p.yaml:2", "tab"},
		{"filesystem: [a]", "key: value"},
		{"filesystem:\n  denyRead: [\"a\\0b\"]", "NUL"},
		{"network:\n  allowedDomains:\n    - a.example\n    - *.example.com", "p.yaml:4", `write "*.example.com" in quotes`},
		{"network: {deniedDomains: [*]}", "p.yaml:1", `write "*" in quotes`},
		{"network: {allowedDomains: [https://example.com/simple]}", "URL with a path", `"example.com"`},
		{"network: {allowedDomains: [10.0.0.0/8]}", "allowAddresses"},
		{"network: {allowedDomains: ['a.example, b.example']}", "give one name"},
		{"network: {allowedDomains: ['api-*.example.com']}", "whole first label"},
		{"network:\n  allowPorts:\n    - db: 5432", "p.yaml:3", "mapping"},
		{"network: {allowPorts: [70000]}", "1 to 65535"},
		{"network: {publish: [0]}", "1 to 65535"},
		{"network: {allowAddresses: [example.com]}", "10.20.0.0/16"},
		{"network: {unrestricted: maybe}", "false, true"},
		{"env: {allow: [A=b]}", "env.set"},
		{"limits: {timeout: soon}", "duration"},
		{"limits: {timeout: -1s}", "duration"},
		{"limits: {memory: 512}", "unit"},
		{"limits: {processes: 1.5}", "whole number"},
		{"commands: {block: ['/a(?!b)/']}", "lookahead"},
		{"use: [lax]", "strict, read-only"},
		{"locked: [network.allowedDomain]", `did you mean "network.allowedDomains"?`},
		{"probes: [{read: a}]", "expect"},
		{"probes: [{read: a, write: a, expect: deny}]", "two probes"},
		{"probes: [{run: make, expect: [deny]}]", "one word"},
		{"probes: [{expect: deny}]", "one of read"},
		{"novelty: 1\nversion: 2", "p.yaml:2", "upgrade sbx"},
		{"```yaml\nuse: strict\n```", "p.yaml:1", "Markdown"},
		{"version:\u00a01\nuse: strict", "p.yaml:1", "no-break space"},
		{"{\n// note\n\"use\": []}", "p.yaml:2", "comments start with #"},
		{"use: [\n", "not valid YAML"},
		{"# caf\xe9\n", "line 1", "UTF-8"},
		{"filesystem: {denyRead: &a [*a]}", "aliases"},
		{"filesystem: {denyRead: &a [x], denyWrite: [" + strings.Repeat("*a,", maxAliases+1) + "]}", "100 YAML aliases"},
		{strings.Repeat("#", MaxFileSize+1), "8 MiB"},
		{"use: [" + strings.Repeat("a,", 3*maxSettings) + "]", "250000 entries"},
	} {
		t.Run(c[len(c)-1], func(t *testing.T) {
			_, err := Parse("p.yaml", []byte(c[0]))
			wantError(t, err, append(c[1:], "p.yaml")...)
		})
	}
}

func TestErrorsDoNotRepeatSecrets(t *testing.T) {
	for _, content := range []string{
		"network: {allowedDomains: ['https://me:hunter2@example.com']}", "env: {allow: [A=hunter2]}", "hunter2",
		"probes: [{connect: 'https://me:hunter2@example.com/', expect: deny}]",
	} {
		if _, err := Parse("p.yaml", []byte(content)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", content, err)
		}
	}
}

func TestWrittenTextStaysText(t *testing.T) {
	document := Document{Comment: "first\nuse: [gpu]\ruse: [gpu]"}
	values := []string{"~", "*.x", "null", "true", "007", "a: b", "a #b", "-", "line\nuse: [gpu]", "\u2028", "<<", " x "}
	for _, value := range values {
		if err := document.Add(KeyDenyRead, value, "why\nuse: [gpu]\u0085use: [gpu]"); err != nil && value != "\u2028" {
			t.Fatal(err)
		}
	}
	written, err := document.YAML()
	if err != nil {
		t.Fatal(err)
	}
	read := Document{Settings: meaning(t, written)}
	if len(read.Settings) != len(document.Settings) || !slices.Equal(read.Values(KeyDenyRead), document.Values(KeyDenyRead)) {
		t.Errorf("read back %v from:\n%s", read.Settings, written)
	}
	wantError(t, document.Add(KeyAllowedDomains, "a b", ""), "not a host")
	wantError(t, document.Add(KeyAllowRead, "\xff", ""), "UTF-8")
}

// FuzzParse checks that whatever loads can be written, and then means the same.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{everyKey, `{"env": {"set": {"A": "\ud83d\ude00"}}}`, "filesystem: {denyRead: &a [x], denyWrite: *a}", "use: *.x", "\xff\xfeu\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		document, err := Parse("p.yaml", content)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "p.yaml:") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		written, err := document.YAML()
		if err != nil {
			t.Fatal(err)
		}
		if got, want := meaning(t, written), meaning(t, content); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q, from:\n%s", got, want, written)
		}
	})
}
