package toolchain

import (
	"cmp"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// xcrunCache is the file in which Apple's git, make and cc note where the real programs are.
const xcrunCache = "xcrun_db"

// configureMacOS steers tools around what Seatbelt closes.
func configureMacOS(s *setup) {
	s.moveXcrunCache()
	if _, port, err := net.SplitHostPort(s.Proxy); err == nil {
		// These dial 127.0.0.1 through an IPv6 socket, which Seatbelt does not take for loopback.
		s.env["grpc_proxy"] = "http://[::1]:" + port
		s.env["DOTNET_SYSTEM_NET_DISABLEIPV6"] = cmp.Or(s.env["DOTNET_SYSTEM_NET_DISABLEIPV6"], "1")
	}
	if !s.Verifier && !s.Offline && s.pipAsksTheSystem() {
		s.extend("PIP_USE_DEPRECATED", " ", "legacy-certs")
	}
}

// moveXcrunCache never shares the user's own, which decides what git means outside
// the sandbox. It starts from a copy, since with Xcode each new entry takes a second.
func (s *setup) moveXcrunCache() {
	if s.Cache == "" {
		s.env[xcrunCache] = s.TempDir + "/" + xcrunCache
		return
	}
	s.env[xcrunCache] = s.cacheDir(xcrunCache)
	own := s.expand("$TMPDIR/" + xcrunCache)
	if safefile.Exists(s.env[xcrunCache]) || s.resolve(own) == "" || !s.mayCopy(own) {
		return
	}
	if content, err := safefile.Read(s.resolve(own), maxSettingsSize); err == nil {
		s.inData(func(data *os.Root) error { return safefile.Put(data, xcrunCache, content, 0o600) })
	}
}

// pipAsksTheSystem reports whether the project's virtual environment has pip 24.2 or
// later, which verifies certificates through macOS. An older pip, such as Apple's,
// refuses to start when it is told not to.
func (s *setup) pipAsksTheSystem() bool {
	for _, venv := range []string{s.host.Getenv("VIRTUAL_ENV"), s.host.Workspace + "/.venv", s.host.Workspace + "/venv"} {
		if found, _ := fs.Glob(os.DirFS(venv), "lib/python*/site-packages/pip-*.dist-info"); len(found) > 0 {
			var year, release int
			_, _ = fmt.Sscanf(path.Base(found[0]), "pip-%d.%d", &year, &release)
			return year > 24 || year == 24 && release >= 2
		}
	}
	return false
}
