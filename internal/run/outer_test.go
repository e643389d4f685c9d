package run

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
)

func TestWhichRestrictionsTheOuterRunEnforces(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err, os.MkdirAll(home+"/app/sub", 0o755), os.MkdirAll(home+"/data/open", 0o755))
	load := func(policy string) *profile.Profile {
		file := t.TempDir() + "/policy.yaml"
		must(t, os.WriteFile(file, []byte(policy), 0o644))
		p, err := profile.Load(profile.Options{
			Flags: profile.Flags{Policies: []string{file}}, Dir: home + "/app", Environ: []string{"HOME=" + home}, SystemPolicy: home + "/none",
		})
		must(t, err)
		return p
	}
	const none = "version: 1"
	for _, test := range []struct {
		outer, inner string
		enforced     bool
	}{
		{none, "filesystem: {denyRead: [.env]}", false},
		{none, "filesystem: {denyRead: [~/data]}", true},
		{none, "filesystem: {denyWrite: [/etc]}", true},
		{none, "filesystem: {denyRead: [/etc]}", false},
		{none, "filesystem: {denyWrite: [/scratch/file]}", false},
		{none, "use: [read-only]", false},
		{"use: [read-only]", "use: [read-only]", true},
		{"filesystem: {allowRead: [~/data/open]}", "filesystem: {denyRead: [~/data]}", false},
		{"filesystem: {denyRead: [sub]}", "filesystem: {denyWrite: [sub/file]}", true},
		{"filesystem: {denyWrite: [sub]}", "filesystem: {denyRead: [sub]}", false},
		{"filesystem: {protect: existing}", "filesystem: {protect: all}", false},
		{none, "network: {deniedDomains: [example.com]}", true},
		{"network: {unrestricted: true}", "network: {unrestricted: false}", false},
		{"network: {allowedDomains: ['*']}", "network: {deniedDomains: [example.com]}", false},
		{"network: {allowedDomains: [a.example.com]}", "network: {deniedDomains: ['*.example.com']}", false},
		{"network: {allowedDomains: [example.com]}", "network: {deniedDomains: ['*.example.com']}", true},
		{"network: {allowPorts: ['db.example.com:5432']}", "network: {deniedDomains: [db.example.com]}", false},
		{"network: {allowedDomains: ['*'], deniedDomains: ['*.example.com']}", "network: {deniedDomains: [a.example.com]}", true},
		{"network: {allowedDomains: ['*'], deniedDomains: ['example.com:80']}", "network: {deniedDomains: [example.com]}", false},
		{none, "limits: {memory: 1GiB}", false},
		{"limits: {memory: 1GiB}", "limits: {memory: 2GiB}", true},
		{"limits: {processes: 100}", "limits: {processes: 50}", false},
	} {
		wanted := restrictionsOf(load(test.inner), false)
		reply := (&outer{profile: load(test.outer), tempDir: "/scratch"}).answer(wanted)
		if len(wanted) == 0 || slices.Contains(reply.Enforced, false) == test.enforced {
			t.Errorf("%q inside %q: %v gave %v", test.inner, test.outer, wanted, reply.Enforced)
		}
		// Fingerprints know only equal rules, and must never claim more.
		_, value, _ := strings.Cut((&outer{profile: load(test.outer)}).variable(), "=")
		byPrints := !slices.Contains(answerFromVariable(wanted, value).Enforced, false)
		if byPrints != (test.outer == test.inner) {
			t.Errorf("%q inside %q: fingerprints gave %v", test.inner, test.outer, byPrints)
		}
	}
}

func TestOuterRefusesOddQuestions(t *testing.T) {
	for _, body := range []string{"", "{", `{"version": 2}`, `{"version": 1, "padding": "` + strings.Repeat("x", maxMessageBytes) + `"}`} {
		recorder := httptest.NewRecorder()
		new(outer).ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		if recorder.Code != http.StatusBadRequest {
			t.Errorf("%.20q got status %d", body, recorder.Code)
		}
	}
}
