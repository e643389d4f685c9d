package sbpltest

import (
	"strings"
	"testing"
)

// Each case is a behaviour of Seatbelt that other projects have reported.
func TestPrecedence(t *testing.T) {
	read := Query{Operation: "file-read-metadata", Path: "/a/b"}
	for _, c := range []struct {
		name, rules string
		query       Query
		want        bool
	}{
		{"default", ``, read, false},
		{"last match allows", `(deny file-read* (subpath "/a/b")) (allow file-read* (subpath "/a"))`, read, true},
		{"last match denies", `(allow file-read* (subpath "/a/b")) (deny file-read* (subpath "/"))`, read, false},
		{"specific beats wildcard", `(allow file-read-metadata (subpath "/a")) (deny file-read* (subpath "/a"))`, read, true},
		{"filtered beats unfiltered", `(allow file-read* (literal "/a/b")) (deny file-read*)`, read, true},
		{"literal is one path", `(allow file-read* (literal "/a"))`, read, false},
		{"subpath ends at a slash", `(allow file-read* (subpath "/a/b"))`, Query{Operation: "file-read-data", Path: "/a/bc"}, false},
		{"filters are alternatives", `(allow file-read* (literal "/x") (literal "/a/b"))`, read, true},
		{"require-all", `(allow file-read* (require-all (literal "/x") (literal "/a/b")))`, read, false},
		{"default has gaps", ``, Query{Operation: "process-info-pidinfo"}, true},
		{
			"a local filter admits every destination", `(allow network-outbound (local ip "localhost:*"))`,
			Query{Operation: "network-outbound", Local: "localhost:1", Remote: "example.com:443"}, true,
		},
	} {
		p, err := Parse("(version 1)(deny default)"+c.rules, nil)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if got := p.Allows(c.query); got != c.want {
			t.Errorf("%s: allowed = %v", c.name, got)
		}
	}
}

func TestRefusesWhatSeatbeltWould(t *testing.T) {
	for _, rules := range []string{
		`(allow file-read*`, `)`, `(allow file-red*)`, `(allow file-read* (subdir "/a"))`,
		`(allow file-read* (subpath (param "UNSET")))`, `(allow file-read* (literal "/a\"))`,
		`(deny file-ioctl (ioctl-command TIOCSTI))`, `(deny system-fcntl (fcntl-command 80 F_TRANSFEREXTENTS))`,
		`(allow signal (target same-box))`, `(allow system-socket (require-all (socket-domain AF_LOCAL)))`,
		`(allow network-outbound (remote ip "127.0.0.1:80"))`,
		`(allow file-read* (literal "` + strings.Repeat("a", 1026) + `"))`,
		`(allow file-read* ` + strings.Repeat(`(literal "`+strings.Repeat("a", 1000)+`")`, 66) + `)`,
	} {
		if _, err := Parse("(version 1)"+rules, nil); err == nil {
			t.Errorf("accepted %.60s", rules)
		}
	}
}
