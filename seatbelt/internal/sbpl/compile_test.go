package sbpl_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpltest"
)

type query = sbpltest.Query

const (
	workspace = "/Users/dev/src/app"
	temp      = "/private/tmp/sbx-test"
	tiocsti   = "2147578994" // _IOW('t', 114, char)
)

var testRun = sbpl.Run{TempDir: temp, ProxyPort: 50000, Tag: "TAG"}

func named(effect access.Effect, path string) access.Rule {
	return access.Rule{Path: path, Effect: effect, Class: access.Named}
}

// macProfile is a small policy of the usual shape.
func macProfile(extra ...access.Rule) *profile.Profile {
	rules := []access.Rule{
		{Path: "/", Effect: access.AllowRead, Class: access.Baseline},
		{Path: "/Users", Effect: access.DenyRead, Class: access.Baseline},
		{Path: "/dev", Effect: access.DenyRead, Class: access.Baseline},
		{Path: "/private/tmp", Effect: access.DenyRead, Class: access.Baseline},
		{Path: "/dev/tty", Effect: access.AllowWrite, Class: access.Builtin},
		{Path: workspace + "/.git/hooks", Effect: access.DenyWrite, Class: access.Builtin},
		named(access.AllowWrite, workspace),
	}
	return &profile.Profile{Workspace: workspace, Dir: workspace, Files: access.NewRules(append(rules, extra...), true)}
}

func evaluate(t *testing.T, p *profile.Profile, run sbpl.Run) *sbpltest.Profile {
	t.Helper()
	program, err := sbpl.Compile(p, run)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := sbpltest.Parse(program.Text, program.Params)
	if err != nil {
		t.Fatalf("%v in\n%s", err, program.Listing())
	}
	parsed.FoldCase = p.Files.FoldsCase()
	return parsed
}

func may(program *sbpltest.Profile, operation, path string) bool {
	return program.Allows(query{Operation: operation, Path: path})
}

func expect(t *testing.T, program *sbpltest.Profile, verdicts map[query]bool) {
	t.Helper()
	for q, want := range verdicts {
		if got := program.Allows(q); got != want {
			t.Errorf("%+v: allowed = %v", q, got)
		}
	}
}

func file(operation, path string) query { return query{Operation: "file-" + operation, Path: path} }
func dial(address string) query {
	return query{Operation: "network-outbound", Local: "localhost:60000", Remote: address}
}
func listen(address string) query { return query{Operation: "network-bind", Local: address} }
func socket(path string) query    { return query{Operation: "network-outbound", Path: path} }
func service(name string) query   { return query{Operation: "mach-lookup", Name: "com.apple." + name} }

func TestDefaults(t *testing.T) {
	run := testRun
	run.Inherited, run.Terminals = []string{"/Users/dev/out.log", "/dev/ttys001"}, []string{"/dev/ttys001"}
	p := macProfile()
	p.Links = []profile.Link{{Path: "/Users/dev/links/app", Target: workspace}}
	expect(t, evaluate(t, p, run), map[query]bool{
		file("write-create", workspace+"/x"):                 true,
		file("write-create", temp+"/x"):                      true,
		file("write-unlink", temp):                           false,
		file("read-data", "/private/tmp/sbx-other"):          false,
		file("read-metadata", "/Users/dev"):                  true,
		file("read-data", "/Users/dev"):                      false,
		file("read-metadata", "/Users/dev/.ssh"):             false,
		file("read-metadata", "/Users/dev/links/app"):        true,
		file("read-metadata", "/Users/dev/out.log"):          true,
		file("read-data", "/Users/dev/out.log"):              false,
		file("read-metadata", "/dev/stdout"):                 true,
		file("write-create", workspace+"/.GIT/Hooks/commit"): false,
		file("write-unlink", workspace+"/.git"):              false,
		file("write-create", workspace+"/.git/index.lock"):   true,
		file("read-metadata", sbpl.Marker):                   false,
		file("read-data", sbpl.Marker):                       false,

		file("write-data", "/dev/ttys001"): true,
		file("write-data", "/dev/ttys002"): false,
		{Operation: "file-write-data", Path: "/dev/ttys002", Extension: "com.apple.sandbox.pty"}: true,
		{Operation: "pseudo-tty"}:                                      true,
		{Operation: "file-ioctl", Path: "/dev/tty", Name: "TIOCSPGRP"}: true,
		{Operation: "file-ioctl", Path: "/dev/tty", Name: tiocsti}:     false,
		{Operation: "file-ioctl", Path: "/dev/ttys001", Name: tiocsti}: false,
		{Operation: "file-ioctl", Path: "/dev/disk0"}:                  false,

		{Operation: "signal", SameSandbox: true}:               true,
		{Operation: "signal"}:                                  false,
		{Operation: "process-info-pidinfo", SameSandbox: true}: true,
		{Operation: "process-info-pidinfo"}:                    false,
		{Operation: "sysctl-read", Name: "kern.procargs2"}:     false,
		{Operation: "sysctl-read", Name: "hw.ncpu"}:            true,
		{Operation: "sysctl-read", Name: "kern.sysv.semmni"}:   true,
		{Operation: "system-fcntl", Name: "80"}:                false,
		{Operation: "ipc-posix-sem", Name: "/mp-x"}:            true,
		{Operation: "lsopen"}:                                  false,
		{Operation: "appleevent-send"}:                         false,

		{Operation: "ipc-posix-shm-write-create", Name: "/psm_1"}: true,
		{Operation: "ipc-posix-shm-write-data", Name: "/other"}:   false,

		service("system.opendirectoryd.libinfo"): true,
		service("SecurityServer"):                false,
		service("coreservices.launchservicesd"):  false,
		service("trustd.agent"):                  false,

		dial("localhost:50000"):   true,
		dial("localhost:5432"):    false,
		dial("example.com:50000"): false,
		listen("localhost:3000"):  false,
		{Operation: "network-outbound", Remote: "localhost:50000", UDP: true}: false,

		socket(temp + "/s"):                                            true,
		socket(workspace + "/s"):                                       false,
		socket("/private/var/run/docker.sock"):                         false,
		socket("/private/var/run/mDNSResponder"):                       false,
		{Operation: "network-bind", Path: temp + "/s"}:                 true,
		{Operation: "network-bind", Path: workspace + "/.git/hooks/s"}: false,
	})
}

func TestGrantedPortsAndSockets(t *testing.T) {
	p := macProfile(named(access.DenyRead, "/private/var/run/denied.sock"))
	p.Network = profile.Network{
		AllowPorts: []profile.Service{{Port: 5432}, {Host: "db", Port: 6379}}, Publish: []uint16{3000},
		AllowSockets: []string{"/var/run/docker.sock", "/var/run/denied.sock"},
	}
	expect(t, evaluate(t, p, testRun), map[query]bool{
		dial("localhost:5432"): true, dial("localhost:6379"): true, dial("localhost:3000"): true,
		dial("localhost:3001"): false, dial("db:6379"): false,
		listen("localhost:3000"): true, listen("localhost:5432"): false,
		socket("/private/var/run/docker.sock"): true, socket("/private/var/run/denied.sock"): false,
	})
}

func TestEachOptInOpensOnlyItsOwn(t *testing.T) {
	for _, c := range []struct{ servers, trustd, unrestricted bool }{{servers: true}, {trustd: true}, {unrestricted: true}} {
		p := macProfile()
		p.MacOS, p.Network.Unrestricted = profile.MacOS{LocalServers: c.servers, Trustd: c.trustd}, c.unrestricted
		expect(t, evaluate(t, p, testRun), map[query]bool{
			listen("localhost:0"):                    c.servers || c.unrestricted,
			dial("localhost:5432"):                   c.servers || c.unrestricted,
			socket(workspace + "/s"):                 c.servers,
			service("trustd.agent"):                  c.trustd || c.unrestricted,
			dial("example.com:443"):                  c.unrestricted,
			socket("/private/var/run/mDNSResponder"): c.unrestricted,
			socket("/private/var/run/docker.sock"):   false,
			service("SecurityServer"):                false,
			file("read-data", "/Users/dev/notes"):    false,
		})
	}
}

func TestOtherSpellingsOfAPathStillMatch(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	p := macProfile(
		named(access.DenyRead, "/etc/secret"), named(access.AllowWrite, "/tmp/out"), named(access.DenyRead, "/variety"),
		named(access.DenyRead, "/System/Volumes/Data"+workspace+"/.env"), named(access.DenyRead, "/System/Volumes/Data/other"),
		named(access.DenyWrite, workspace+"/"+composed+"/"+composed),
	)
	expect(t, evaluate(t, p, testRun), map[query]bool{
		file("read-data", "/private/etc/secret"):                    false,
		file("write-data", "/private/tmp/out/x"):                    true,
		file("read-data", "/variety"):                               false,
		file("read-data", workspace+"/.env"):                        false,
		file("read-data", "/System/Volumes/Data/other"):             false,
		file("read-data", "/other"):                                 true,
		file("write-data", workspace+"/"+decomposed+"/"+decomposed): false,
		file("write-data", workspace+"/"+composed+"/"+decomposed):   false,
		file("write-data", workspace+"/"+composed+"/cafe"):          true,
	})
}

func TestDenialsAreTagged(t *testing.T) {
	program := evaluate(t, macProfile(), testRun)
	for _, q := range []query{
		file("read-data", "/Users/dev/x"), file("write-data", "/usr/x"), file("write-unlink", workspace+"/.git"),
		file("read-metadata", sbpl.Marker), dial("example.com:443"), service("trustd.agent"),
	} {
		if got := program.Message(q); got != "TAG" {
			t.Errorf("%+v is logged with %q", q, got)
		}
	}
}

func TestListingKeepsOddPathsInComments(t *testing.T) {
	program, err := sbpl.Compile(macProfile(named(access.DenyRead, workspace+"/\n(allow default)\x1b[2J")), testRun)
	if err != nil {
		t.Fatal(err)
	}
	listing := program.Listing()
	if strings.Contains(program.Text, "allow default") || !strings.Contains(listing, "\n; PATH_0="+workspace+`/\n(allow default)\x1b[2J`+"\n") {
		t.Errorf("the path is not data in\n%s", listing)
	}
}

func TestLargePolicy(t *testing.T) {
	path := func(i int) string { return fmt.Sprintf("%s/packages/%d/config/secrets.env", workspace, i) }
	var rules []access.Rule
	for i := range 5000 {
		rules = append(rules, named(access.DenyRead, path(i)))
	}
	program := evaluate(t, macProfile(rules...), testRun)
	for i := 0; i < 5000; i += 499 {
		expect(t, program, map[query]bool{file("read-data", path(i)): false, file("read-data", path(i)+".example"): true})
	}
}

func TestRefusesPathsThatSeatbeltCannotTake(t *testing.T) {
	var many []access.Rule
	for i := range 1000 {
		many = append(many, named(access.DenyRead, fmt.Sprintf("/%s%d", strings.Repeat("日", 200), i)))
	}
	for want, rules := range map[string][]access.Rule{
		"longer than": {named(access.DenyRead, "/"+strings.Repeat("a", 1023))},
		"UTF-8":       {named(access.DenyRead, "/\xff")},
		"512 KiB":     many,
	} {
		if _, err := sbpl.Compile(macProfile(rules...), testRun); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %q, got %v", want, err)
		}
	}
}
