package toolchain

import (
	"os"
	"testing"
)

func (s site) onAMac(run Run) map[string]string {
	env := map[string]string{}
	run.Darwin, run.Files, run.TempDir = true, s.files(), "/private/tmp/sbx-test"
	s.tools().Configure(env, run)
	return env
}

func TestXcrunGetsACopyOfItsCache(t *testing.T) {
	s := newSite(t, "mkdir T; echo own >T/xcrun_db", "TMPDIR=~/T/")
	path := s.onAMac(Run{Cache: s.cache()})["xcrun_db"]
	if content, _ := os.ReadFile(path); string(content) != "own\n" || path != s.cache().Data()+"/xcrun_db" {
		t.Fatalf("%s holds %q", path, content)
	}
	s.sh("echo changed >" + path)
	s.onAMac(Run{Cache: s.cache()})
	if got := s.sh("cat T/xcrun_db " + path); got != "own\nchanged\n" {
		t.Errorf("the user's file and the copy hold %q", got)
	}
	if got := s.onAMac(Run{})["xcrun_db"]; got != "/private/tmp/sbx-test/xcrun_db" {
		t.Errorf("without a cache: %s", got)
	}
}

func TestDualStackClientsReachTheProxy(t *testing.T) {
	s := newSite(t, "")
	env := s.onAMac(Run{Proxy: "127.0.0.1:50000"})
	s.tools().MoveProxy(env, "127.0.0.1:50000", "127.0.0.1:50001")
	if env["grpc_proxy"] != "http://[::1]:50001" || env["DOTNET_SYSTEM_NET_DISABLEIPV6"] != "1" {
		t.Errorf("got %q", env)
	}
	if env := s.onAMac(Run{}); env["grpc_proxy"]+env["DOTNET_SYSTEM_NET_DISABLEIPV6"] != "" {
		t.Errorf("without a proxy: %q", env)
	}
}

func TestOnlyAPipThatKnowsTheSettingGetsIt(t *testing.T) {
	for version, want := range map[string]string{"21.2.4": "", "24.1.2": "", "24.2": "legacy-certs", "25.0.1": "legacy-certs"} {
		s := newSite(t, "mkdir -p app/.venv/lib/python3.12/site-packages/pip-"+version+".dist-info")
		if got := s.onAMac(Run{})["PIP_USE_DEPRECATED"]; got != want {
			t.Errorf("pip %s: got %q", version, got)
		}
		if got := s.onAMac(Run{Verifier: true})["PIP_USE_DEPRECATED"]; got != "" {
			t.Errorf("pip %s, with the verifier: got %q", version, got)
		}
	}
}
