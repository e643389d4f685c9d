package toolchain

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// goDownloads has the layout of a module proxy.
const goDownloads = "$GOMODCACHE/cache/download"

// goReleasesDir holds the releases that go has fetched because a go.mod asked
// for a newer one.
const goReleasesDir = "$GOMODCACHE/golang.org"

// findGoReleases maps the name of each, such as go1.24.0, to its go command.
func (t *Tools) findGoReleases() map[string]string {
	dir := t.resolve(t.expand(goReleasesDir))
	if dir == "" {
		return nil
	}
	releases := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), "toolchain@v0.0.1-"); ok {
			if name, ok := strings.CutSuffix(rest, "."+runtime.GOOS+"-"+runtime.GOARCH); ok {
				releases[name] = dir + "/" + entry.Name() + "/bin/go"
			}
		}
	}
	return releases
}

func openGoReleases(f *finder) {
	if f.goReleases = f.findGoReleases(); len(f.goReleases) > 0 {
		f.open(f.expand(goReleasesDir), "the host's downloads")
	}
}

// offerGoReleases puts them on PATH, where go looks first. To take one from a
// proxy, even a local one, it would have to reach the checksum database.
func (s *setup) offerGoReleases() {
	releases := s.goReleases
	if len(releases) == 0 || s.Cache == "" || s.env["PATH"] == "" || s.readable(goReleasesDir) == "" {
		return
	}
	dir := s.Cache.support() + "/" + digest(fmt.Sprint(releases))
	_ = os.Mkdir(dir, 0o700) // these fail if an earlier run has made them
	for name, program := range releases {
		_ = os.Symlink(program, dir+"/"+name)
	}
	s.extend("PATH", ":", dir)
}

func configureGo(s *setup) {
	s.offerGoReleases()
	// Every go command would be denied its counters in home. This variable is the
	// only one that moves them, and with them the file that turns them off.
	if s.helpers != "" {
		s.env["TEST_TELEMETRY_DIR"] = s.helpers + "/go-telemetry"
	}
	if s.moved("GOPATH") {
		s.mirrorOnPath("$GOPATH/bin", s.cacheDir("go/bin"))
	}
	downloads := s.readable(goDownloads)
	if downloads == "" || !s.moved("GOMODCACHE") && s.Cache != "" {
		return
	}
	proxies := s.goSetting("GOPROXY")
	if proxies == "" {
		proxies = s.defaultGoProxy()
	}
	if proxies == "" && !s.Offline {
		return
	}
	local := (&url.URL{Scheme: "file", Path: downloads}).String()
	local = strings.ReplaceAll(local, ",", "%2C")
	s.env["GOPROXY"] = withLocalProxy(cmp.Or(proxies, "off"), local, s.Reachable)
	// Private modules skip every proxy. With no network, their names cannot leak.
	if s.Offline && cmp.Or(s.goSetting("GONOPROXY"), s.goSetting("GOPRIVATE")) != "" {
		s.env["GONOPROXY"] = "none"
	}
}

// withLocalProxy puts the host's downloads first in a GOPROXY list, unless the
// list's own first entry can be reached. They know only the versions that the
// host has, and would answer "@latest" with an old one.
func withLocalProxy(proxies, local string, reachable func(string) bool) string {
	first := proxies[:strings.IndexAny(proxies+",", ",|")]
	if first != "off" && first != "direct" && reachable(first) {
		return proxies
	}
	return local + "," + proxies
}

// goSetting returns a variable as the go command in the sandbox would see it.
func (s *setup) goSetting(name string) string {
	return cmp.Or(s.env[name], withoutUserinfo(settingValue(s.read(s.expand("$GOENV")), name)))
}

// defaultGoProxy reads the default that the Go install on PATH comes with.
func (s *setup) defaultGoProxy() string {
	root := s.expand("$GOROOT")
	if root == "" {
		root = filepath.Dir(filepath.Dir(s.resolve(s.lookPath("go"))))
	}
	return settingValue(s.read(root+"/go.env"), "GOPROXY")
}

// lookPath finds a program on the host's PATH, leaving out all that a sandboxed
// command could have put there. It returns "" if there is none.
func (t *Tools) lookPath(name string) string {
	for dir := range strings.SplitSeq(t.host.Getenv("PATH"), ":") {
		if path := dir + "/" + name; filepath.IsAbs(dir) && isProgram(path) && t.resolve(path) != "" {
			return filepath.Clean(path)
		}
	}
	return ""
}
