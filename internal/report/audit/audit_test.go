package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/profile"
)

func scratch(t *testing.T) profile.Dirs {
	return profile.Dirs{State: filepath.Join(t.TempDir(), "sbx")}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func summarize(records []Record, top int) Summary {
	var counter Counter
	for _, record := range records {
		counter.Add(record)
	}
	return counter.Summary(top)
}

func TestRedaction(t *testing.T) {
	r := newRedactor([]string{"DEPLOY_TOKEN=from-the-environment", "EDITOR=some-editor"})
	token := "ghp_" + strings.Repeat("a1", 18)
	for line, want := range map[string]string{
		"echo xfrom-the-environment some-editor":           "echo x# some-editor",
		"API_KEY=abc make":                                 "API_KEY=# make",
		`PASSWORD="two words" make`:                        `PASSWORD="#" make`,
		"tool --password abc --token=def x":                "tool --password # --token=# x",
		"tool --token 'a;b c' x":                           "tool --token '#' x",
		"tool --password 'a&b'; tool --password '&ab'":     "tool --password '#'; tool --password '#'",
		"tool '--password=a&b c' x":                        "tool '--password=#' x",
		`curl -H "Authorization: Bearer abc" example.com`:  `curl -H "Authorization: Bearer #" example.com`,
		"curl -H 'X-Api-Key:abc' -u me:abc example.com":    "curl -H 'X-Api-Key:#' -u me:# example.com",
		"git clone https://me:abc@example.com/x":           "git clone https://#@example.com/x",
		"URL=postgres://me:a;b@db.example.com/x run":       "URL=postgres://#@db.example.com/x run",
		"curl 'https://example.com/?a=1&access_token=abc'": "curl 'https://example.com/?a=1&access_token=#'",
		`curl -d '{"password": "abc", "a": "b"}'`:          `curl -d '{"password": "#", "a": "b"}'`,
		"echo " + token + " x=" + token:                    "echo # x=#",
		"curl https://example.com/" + token:                "curl https://example.com/#",
		"echo '-----BEGIN PRIVATE KEY-----\naBc'":          "echo '-----BEGIN PRIVATE KEY-----\n#'",
		"curl 'https://example.com/?X-Amz-Signature=abc'":  "curl 'https://example.com/?X-Amz-Signature=#'",
		"sh -c 'TOKEN=a'; cmd; echo 'x'":                   "sh -c 'TOKEN=#'; cmd; echo 'x'",
		"sh -c 'unset x; TOKEN=';cmd;echo 'x'":             "sh -c 'unset x; TOKEN=';cmd;echo 'x'",
		"echo 'x';'y'TOKEN=a; cmd; echo 'x'":               "echo 'x';'y'TOKEN=#; cmd; echo 'x'",
		"/bin/bash -ec 'TOKEN=a make; cmd'":                "/bin/bash -ec 'TOKEN=# make; cmd'",
		"git -c 'db.password=a b' log":                     "git -c 'db.password=#' log",
		`sh -c 'tool --token '\''a b'\''; cmd'`:            `sh -c 'tool --token '\''#'\''; cmd'`,
		`tool --token 'a'\''b c' x`:                        `tool --token '#' x`,
		`curl -d "{\"password\": \"a b\"}" x`:              `curl -d "{\"password\": \"#\"}" x`,
		"it doesn't take --token 'a b' yet":                "it doesn't take --token '#' yet",
		"grep 'Bearer' f && make 'deploy'":                 "grep 'Bearer' # && make 'deploy'",
	} {
		if got := strings.ReplaceAll(r.redact(line), mask, "#"); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
	for _, plain := range []string{
		"make test", "git commit -m 'fix the token parser'", "auth.example.com:443", "/home/dev/.aws/credentials", "npm i https://example.com/@scope/x",
		"docker login --password-stdin example.com", "TOKEN= ; ls", "sort -u a", "built-in: credentials (/home/dev/.ssh)",
	} {
		if got := r.redact(plain); got != plain {
			t.Errorf("%q became %q", plain, got)
		}
	}
}

func TestAppendIsPrivateRedactedAndBounded(t *testing.T) {
	dirs := scratch(t)
	records := []Record{{Event: Run, Command: "TOKEN=abc " + strings.Repeat("é", 1<<20)}}
	for i := range 10 * maxDenials {
		records = append(records, Record{Event: Denial, Command: records[0].Command, Target: fmt.Sprint(i)})
	}
	must(t, Append(dirs, records...))
	got, damaged, err := Read(dirs, Filter{})
	must(t, err)
	if damaged != 0 || len(got) != 1+maxDenials || got[0].Version != Version || !strings.HasPrefix(got[0].Command, "TOKEN="+mask) {
		t.Fatalf("%d records, %d damaged", len(got), damaged)
	}
	if info, _ := os.Stat(Path(dirs)); info.Mode().Perm() != 0o600 || info.Size() > 100<<10 {
		t.Errorf("mode %v, size %d", info.Mode(), info.Size())
	}
}

func appendConcurrently(t *testing.T, dirs profile.Dirs, limit int64) {
	var writers sync.WaitGroup
	for writer := range 8 {
		writers.Go(func() {
			for i := range 100 {
				if err := appendLines(dirs, fmt.Appendf(nil, `{"version":1,"event":"run","command":"%d-%03d"}`+"\n", writer, i), limit); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
}

func TestConcurrentWritersLoseNothingAcrossARotation(t *testing.T) {
	dirs := scratch(t)
	appendConcurrently(t, dirs, 25_000) // of about 36,000 bytes
	got, damaged, err := Read(dirs, Filter{})
	must(t, err)
	if _, err := os.Stat(olderPath(dirs)); err != nil || len(got) != 800 || damaged != 0 {
		t.Errorf("%d records, %d damaged, older file: %v", len(got), damaged, err)
	}
}

func TestRotationBoundsTheSize(t *testing.T) {
	dirs := scratch(t)
	appendConcurrently(t, dirs, 1000)
	if got, _, _ := Read(dirs, Filter{}); len(got) < 40 || len(got) > 75 { // of 46 bytes, in two files and an archive
		t.Errorf("%d records are left", len(got))
	}
}

// numbered returns one record a millisecond, with its number as the command.
func numbered(event Event, number int) []byte {
	line, _ := text.JSON(Record{Version: Version, Time: time.UnixMilli(int64(number)).UTC(), Event: event, Command: fmt.Sprintf("%05d", number)})
	return line
}

func TestAFloodPushesOutOnlyItsOwnEvent(t *testing.T) {
	for _, flood := range allEvents {
		dirs, events := scratch(t), append(slices.Clone(allEvents), "unknown")
		for i := range 500 {
			event := flood
			if i < 2*len(events) {
				event = events[i%len(events)]
			}
			must(t, appendLines(dirs, numbered(event, i), 2000))
		}
		got, damaged, err := Read(dirs, Filter{})
		must(t, err)
		if damaged != 0 || !slices.IsSortedFunc(got, func(a, b Record) int { return a.Time.Compare(b.Time) }) {
			t.Errorf("%s: %d damaged in %v", flood, damaged, got)
		}
		for event, count := range summarize(got, 0).Events {
			if event != flood && count != 2 || count > 100 {
				t.Errorf("a flood of %s leaves %d of %s", flood, count, event)
			}
		}
	}
}

func TestAFailedArchiveLosesAndRepeatsNothing(t *testing.T) {
	dirs, number := scratch(t), 0
	add := func(count int) {
		for range count {
			must(t, appendLines(dirs, numbered(allEvents[number%len(allEvents)], number), 2000))
			number++
		}
	}
	must(t, os.MkdirAll(archivePath(dirs, Warning), 0o700))
	add(70)
	must(t, os.Remove(archivePath(dirs, Warning)))
	add(1)
	got, _, err := Read(dirs, Filter{})
	must(t, err)
	if _, err := os.Stat(archivePath(dirs, Warning)); err != nil || len(got) != number {
		t.Errorf("%d of %d records, archive: %v", len(got), number, err)
	}
}

func TestAnOverlongLineIsOneDamagedLine(t *testing.T) {
	dirs := scratch(t)
	must(t, appendLines(dirs, slices.Concat(numbered(Run, 1), make([]byte, 3*maxLine), numbered(Run, 2), numbered(Run, 3)), maxFileSize))
	if got, damaged, err := Read(dirs, Filter{}); len(got) != 2 || damaged != 1 || err != nil {
		t.Errorf("%v, %d damaged, %v", got, damaged, err)
	}
}

func TestRecordsHoldNoRawControlCharacters(t *testing.T) {
	const command = "a\u009b2J\u202eb\x7f"
	dirs := scratch(t)
	must(t, Append(dirs, Record{Event: Run, Command: command}))
	stored, err := os.ReadFile(Path(dirs))
	must(t, err)
	if got, _, _ := Read(dirs, Filter{}); strings.ContainsAny(string(stored), "\u009b\u202e\x7f") || got[0].Command != command {
		t.Errorf("%q reads as %q", stored, got[0].Command)
	}
}

func TestTornAndNewerRecords(t *testing.T) {
	dirs := scratch(t)
	must(t, appendLines(dirs, []byte(`{"version":1,"eve`), maxFileSize))
	must(t, Append(dirs, Record{Event: Run}))
	if got, damaged, err := Read(dirs, Filter{}); len(got) != 1 || damaged != 1 || err != nil {
		t.Errorf("%v, %d damaged, %v", got, damaged, err)
	}
	must(t, appendLines(dirs, []byte(`{"version":2,"event":{}}`+"\n"), maxFileSize))
	if _, _, err := Read(dirs, Filter{}); err == nil || !strings.Contains(err.Error(), "upgrade sbx") {
		t.Errorf("got %v", err)
	}
}

func TestFiltersAndSummary(t *testing.T) {
	dirs := scratch(t)
	must(t, Append(dirs,
		Record{Event: Run, Command: "make\x1b[2J", Workspace: "/w/a", Session: "s", ExitCode: new(0)},
		Record{Event: Denial, Kind: "read", Target: "/once", Workspace: "/wx", Agent: "claude"},
		Record{Event: Denial, Kind: "read", Target: "/often", Count: 2},
		Record{Event: Denial, Kind: "read", Target: "/often", Count: 3},
		Record{Event: Denial, Kind: "connect", Target: "example.com:443"},
	))
	for want, filters := range map[int][]Filter{
		0: {{Since: time.Now().Add(time.Hour)}},
		1: {{Workspace: "/w"}, {Session: "s"}, {Agent: "claude"}, {Kind: "connect"}, {Text: "make"}},
		4: {{Events: []Event{Denial}}},
	} {
		for _, filter := range filters {
			if got, _, _ := Read(dirs, filter); len(got) != want {
				t.Errorf("%+v selects %d, want %d", filter, len(got), want)
			}
		}
	}
	all, _, _ := Read(dirs, Filter{})
	if s := summarize(all, 1); !slices.Equal(s.Paths, []Tally{{"read", "/often", 5, 2}}) || len(s.Hosts) != 1 || s.Events[Denial] != 4 {
		t.Errorf("got %+v", s)
	}
	if line := all[0].String(); !strings.Contains(line, `exit 0: make\x1b[2J`) {
		t.Errorf("got %q", line)
	}
}

func TestWarnings(t *testing.T) {
	dirs := scratch(t)
	must(t, Append(dirs, Record{Event: Run}, Record{Event: Warning, Command: "make", Workspace: "/w", Kind: "git", Target: "/w/hook", Reason: "set aside"}))
	events, err := ParseEvents([]string{"warnings"})
	must(t, err)
	filter := Filter{Events: events, Kind: "git"}
	must(t, filter.CheckKind())
	got, _, _ := Read(dirs, filter)
	if len(got) != 1 || !strings.HasSuffix(got[0].String(), "warning    git /w/hook: set aside  [make; /w]") {
		t.Fatalf("got %v", got)
	}
	if summary := summarize(got, 1).String(); !strings.Contains(summary, "warnings: 1") {
		t.Errorf("got %q", summary)
	}
}

func TestParseSince(t *testing.T) {
	now := time.Date(2026, 2, 3, 0, 0, 0, 0, time.UTC)
	for _, when := range []string{"2d", "48h", "2026-02-01", "2026-02-01T01:00:00+01:00"} {
		if got, err := ParseSince(when, now); err != nil || !got.Equal(now.AddDate(0, 0, -2)) {
			t.Errorf("%s: %v, %v", when, got, err)
		}
	}
	if _, err := ParseSince("01/02/2026", now); err == nil {
		t.Error("an ambiguous date is accepted")
	}
}

func BenchmarkAppend(b *testing.B) {
	dirs := profile.Dirs{State: b.TempDir()}
	for b.Loop() {
		if err := Append(dirs, Record{Event: Run, Command: "go test ./... -run 'A|B'", Workspace: "/w"}); err != nil {
			b.Fatal(err)
		}
	}
}

// Whatever a quoted secret holds, and even inside sh -c, the
// secret is gone and the next command is kept.
func FuzzRedactQuotedSecret(f *testing.F) {
	for _, seed := range []string{"a b", `a"b`, "a;b|c", "it's", `\`, `"`, "&"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, filling string) {
		r := newRedactor(nil)
		r.redact(filling) // must not panic
		if strings.Contains(filling, "://") || strings.Contains(filling, "PRIVATE KEY") {
			t.Skip("these have redactions of their own")
		}
		line := "tool --password " + text.ShellQuote("HEAD "+filling+" TAIL") + "; after 'x'"
		lines := []string{line}
		if !strings.Contains(filling, "'") {
			lines = append(lines, text.ShellJoin([]string{"sh", "-c", line}))
		}
		for _, line := range lines {
			if got := r.redact(line); strings.Contains(got, "HEAD") || strings.Contains(got, "TAIL") || !strings.Contains(got, "; after") {
				t.Errorf("%q became %q", line, got)
			}
		}
	})
}
