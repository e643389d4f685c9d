package profile

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func rulesFor(t testing.TB, requests string) *Profile {
	f := newFixture(t)
	f.write(FileName, "network: {requests: {"+requests+"}}")
	return f.load()
}

// decideLine judges "METHOD [host:port]/path?query [BODY]".
func decideLine(p *Profile, line string, headers ...string) RequestVerdict {
	words := strings.SplitN(line, " ", 3)
	address, rest, _ := strings.Cut(words[1], "/")
	if address == "" {
		address = "a.example.com"
	}
	request := Request{Method: words[0], Header: map[string][]string{}}
	request.Host, request.Port, _ = ParseTarget(address)
	request.Path, request.Query, _ = strings.Cut("/"+rest, "?")
	if len(words) == 3 {
		request.Body = func(int) ([]byte, bool) { return []byte(words[2]), true }
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header[name] = []string{value}
	}
	return p.DecideRequest(request)
}

func wantRequests(t *testing.T, p *Profile, allowed bool, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if verdict := decideLine(p, line); verdict.Allowed != allowed {
			t.Errorf("%s: allowed is %v by %q", line, verdict.Allowed, verdict.Rule)
		}
	}
}

func TestRequestRules(t *testing.T) {
	p := rulesFor(t, `a.example.com: {allow: ["get /v1/**", "POST /v1/search", "* /u/*/files/*.txt"], deny: ["* /v1/admin/**", "GET /v1/**/keys"]}`)
	wantRequests(t, p, true, "GET /v1", "GET /v1/", "HEAD /v1/a/b", "GET /v1/administer", "POST /v1/search?q=../x", "PUT /u/me/files/a.txt",
		"GET /v1/a%20b", "GET /v1/100%25", "GET /v1/a..b/.well-known", "GET /v1/%C3%A9", "GET /%76%31/x", "DELETE b.example.com/v1/admin/../x")
	wantRequests(t, p, false, "GET /", "GET /v10", "GET /V1/x", "get /v1/x", "POST /v1/search/more", "POST /v1/search/", "PUT /u/a/b/files/a.txt",
		"HEAD /v1/a/b/keys", "GET /v1/keys/", "GET a.example.com:8443/v2")
}

func TestNoSpellingOfAPathGetsPastADeny(t *testing.T) {
	wantRequests(t, rulesFor(t, `a.example.com: {deny: ["GET /v1/admin/**"]}`), false,
		"GET /v1/admin", "get /v1/admin", "GET /v1/ADMIN/x", "GET //v1//admin", "GET /v1/%61dmin", "GET /v1/%2561dmin", "GET /v1%2Fadmin", "GET /v1%252fadmin",
		"GET /v1/admin;x=1/users", "GET /v1;%2fx/admin", "GET /v1%3bx/admin", "GET /v1/admin./x", "GET /v1/admin%20",
		"GET /v1/./admin", "GET /x/../v1/admin", "GET /x/%2e%2E/v1/admin", "GET /x/.%2e/v1/admin", "GET /x/%252e%252e/v1/admin", "GET /x/..;/v1/admin",
		"GET /x/..%2fv1/admin", "GET /x/..%20/v1/admin", `GET /v1\admin`, "GET /v1%5cadmin", "GET /v1/admin%00", "GET /x/%c0%ae%c0%ae/v1/admin", "GET /v1/%25252561dmin")
}

func TestEncodedSlashMustPassBothWays(t *testing.T) {
	const scoped = "GET /@scope%2fname"
	for rule, allowed := range map[string]bool{
		"read-only": true, `{allow: "GET /**"}`: true, `{allow: "GET /@scope%2F*"}`: true,
		`{allow: "GET /*"}`: false, `{allow: "GET /@scope/*"}`: false, `{deny: "GET /@scope/*"}`: false,
	} {
		wantRequests(t, rulesFor(t, "a.example.com: "+rule), allowed, scoped)
	}
}

func TestOverridesAreRefused(t *testing.T) {
	p := rulesFor(t, "a.example.com: read-only")
	for _, header := range []string{"X-Http-Method-Override: PUT", "X-Http-Method: PUT", "X_method_override: PUT", "X-Original-Url: /x"} {
		if verdict := decideLine(p, "GET /", header); verdict.Allowed || len(verdict.Lacking) > 0 {
			t.Errorf("%s: %+v", header, verdict)
		}
	}
	wantRequests(t, p, false, "GET /?_method=PUT", "GET /?a=1;%5fMETHOD=PUT", "GET /?.method=PUT", "GET /?_method[]=PUT")
	wantRequests(t, p, true, "GET /?method=list&q=_method")
}

func TestReadOnly(t *testing.T) {
	p := rulesFor(t, "a.example.com: Read-Only")
	const batch = "POST /r.git/info/lfs/objects/batch "
	wantRequests(t, p, true, "GET /", "HEAD /x", "OPTIONS /x", "GET /r.git/info/refs?service=git-upload-pack", "POST /o/r.git/git-upload-pack want",
		"POST /-/npm/v1/security/advisories/bulk {}", "POST /npm/-/npm/v1/security/audits/quick {}", batch+`{"operation": "download", "objects": [{"operation": 1}]}`)
	wantRequests(t, p, false, "PUT /x", "DELETE /x", "PATCH /x", "TRACE /", "POST /graphql {}", "GET /x body",
		"GET /r.git/info/refs?service=git-receive-pack", "GET /r.git/info/refs?service=git-upload-pack&service=git%2Dreceive-pack",
		"POST /r.git/git-receive-pack x", "GET /r.git/git-receive-pack", "POST /r.git/git-receive-pack;/git-upload-pack/x", "POST /issues?x=/git-upload-pack",
		"POST /issues%3f%2fgit-upload-pack", "POST /index.php/git-upload-pack?action=save", "PUT /r.git/git-upload-pack x",
		batch, batch+`{}`, batch+`["operation", "download"]`, batch+`{"operation": "upload"}`, batch+`{"operation": "download", "operation": "upload"}`,
		batch+`{"operation": "upload", "operation": "download"}`, batch+`{"operation": "download", "Operation": "upload"}`, batch+`{"OPERATION": "download"}`,
		batch+`{"operation": "download"}{"operation": "upload"}`, batch+`{"operation": "download", "x": "&operation=upload&"}`)
	wantRequests(t, rulesFor(t, "a.example.com: {allow: [read-only, POST /graphql]}"), true, "GET /", "POST /graphql {}")
}

func TestRequestMustPassEveryLayer(t *testing.T) {
	f := newFixture(t)
	f.write(userPolicy, `network: {requests: {"*.example.com": {allow: ["* /v1/**"]}, "localhost:8080": read-only}}`)
	f.write(FileName, `network: {requests: {"*.example.com": {allow: ["GET /**", "POST /v1/x"]}}}`) // not trusted
	f.Flags.ReadOnlyDomains = []string{"b.example.com"}
	p := f.load()
	wantRequests(t, p, true, "GET /v1/y", "POST /v1/x", "PUT example.com/", "PUT localhost:8081/")
	wantRequests(t, p, false, "GET /v2", "POST /v1/y", "POST b.example.com/v1/x", "PUT 127.0.0.1:8080/", "PUT [::1]:8080/")
	if len(p.Ignored) > 0 || p.DecideConnect(Host{Name: "a.example.com"}, 443).Allowed || !p.DecideConnect(Host{Name: "b.example.com"}, 443).Allowed {
		t.Errorf("rules must tighten and allow no host, and the flag must allow its own; ignored %v", p.Ignored)
	}
}

func TestRulesThatCouldBeGoneAroundAreRefused(t *testing.T) {
	f := newFixture(t)
	f.trusted("network: {unrestricted: true, requests: {a.example.com: read-only}}")
	f.refused("cannot be enforced", "unrestricted")
	f.GOOS = "darwin"
	for _, open := range []string{"network: {allowPorts: 8080, ", "macos: {localServers: true}\nnetwork: {"} {
		f.trusted(open + "requests: {localhost: read-only}}")
		f.refused("macOS")
		f.trusted(open + "requests: {a.example.com: read-only}}")
		f.load()
	}
}

func TestBadRequestRules(t *testing.T) {
	for rule, want := range map[string]string{
		"": "needs the word", "readonly": "needs the word", "{}": "needs the word", "[GET /]": "needs the word", "{allow: []}": "allow is empty", "{allow: }": "missing",
		"{alow: GET /}": "use allow, deny", "{deny: read-only}": "not a request rule", "{allow: /v1}": "one method", "{allow: GET v1}": "start with /",
		"{allow: 'GET,POST /x'}": "one method", "{allow: 'GET /x?a=1'}": "only the path", "{allow: GET /a**}": "whole segments", "{allow: GET /%2a}": "encoded *",
		"{deny: GET /a/../b}": "segment", "{allow: GET /" + strings.Repeat("a", 1024) + "}": "limit",
	} {
		_, err := Parse("p.yaml", []byte("network:\n  requests:\n    a.example.com: "+rule))
		wantError(t, err, "p.yaml:3", want)
	}
}

// FuzzRequestPath compares the matcher with a regular expression, and with what a
// server that cleans paths in the usual way would act on.
func FuzzRequestPath(f *testing.F) {
	for _, seed := range [][2]string{
		{"/v1/**", "/v1/a/b"}, {"/**/a/*.txt", "/x/a/b.txt"}, {"/a/**/b/**/c", "/a/b/b/c"}, {"/admin/**", "/x/%2e%2e/admin"}, {"/a/*", "/a%2fb;c//"},
		{"/" + strings.Repeat("**/a/", 100) + "b", strings.Repeat("/a", 400)},
	} {
		f.Add(seed[0], seed[1])
	}
	plain := regexp.MustCompile(`^(/[a-z0-9.*]+)+$`)
	f.Fuzz(func(t *testing.T, rule, sent string) {
		pattern, patternErr := parseRequestPattern("GET " + rule)
		readings, err := readPath(sent)
		if patternErr != nil || err != nil {
			return
		}
		allows, denies := pattern.surelyMatches("GET", readings), pattern.mayMatch("GET", readings)
		if allows && !denies {
			t.Fatalf("%q allows %q but would not deny it", rule, sent)
		}
		decoded, err := url.PathUnescape(sent)
		if err != nil || !plain.MatchString(rule) {
			return
		}
		if slices.Contains(strings.Split(decoded, "/"), "..") {
			t.Fatalf("%q was accepted", sent)
		}
		expression := strings.NewReplacer(`/\*\*`, `(/[^/]+)*`, `/\*`, `/[^/]*`, `\*`, `[^/]*`).Replace(regexp.QuoteMeta(rule))
		matched := regexp.MustCompile("^" + expression + "$").MatchString(strings.TrimSuffix(path.Clean(decoded), "/"))
		if allows && !matched || matched && !denies || plain.MatchString(sent) && allows != matched {
			t.Fatalf("%q and %q: the server's match is %v, but allows is %v and denies %v", rule, sent, matched, allows, denies)
		}
	})
}
