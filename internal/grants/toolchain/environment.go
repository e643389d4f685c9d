package toolchain

import (
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// Run is what the tools need to know about one sandbox.
type Run struct {
	Files *access.Rules
	// Cache is empty if there is none; caches then live and die in TempDir.
	Cache   Cache
	TempDir string
	// Proxy is the proxy's host:port, or "" if the network is unrestricted.
	Proxy string
	// Direct lists the hosts, besides loopback, that are reached without it.
	Direct []string
	// Reachable reports whether the policy lets the command fetch a URL.
	Reachable func(url string) bool
	// Offline is true if the policy allows no host at all.
	Offline bool
	// ProtectedHooks spells the directories in which hooks cannot be set up.
	ProtectedHooks []string
	// Binary is the path of sbx, or "".
	Binary string
	// Brokered names the variables in which the command will get a placeholder.
	Brokered []string
	// Browser is true under the browser preset.
	Browser bool
	// Darwin is true on macOS, and Verifier if the command can reach its certificate verifier.
	Darwin, Verifier bool
}

// setup is the making of one environment.
type setup struct {
	*Tools
	Run
	env map[string]string
	// helpers is the directory of sbx's own scripts, or "" if there is no place for them.
	helpers string
}

// Configure adapts the command's environment, which is already filtered.
func (t *Tools) Configure(env map[string]string, run Run) {
	s := &setup{Tools: t, Run: run, env: env}
	t.lacksTmp = run.TempDir != "/tmp" && !run.Files.Decide(access.Write, "/tmp").Allowed
	SetTemp(env, run.TempDir)
	s.setProxy()
	s.helpers = s.Cache.installHelpers()
	for _, tc := range t.catalog {
		for _, cache := range tc.caches {
			s.moveCache(cache.name, cache.value)
		}
		for _, v := range tc.variables {
			if s.get(v.name) == "" {
				env[v.name] = v.value
			}
		}
		for _, file := range tc.settings {
			s.copySettings(file)
		}
		for _, cache := range tc.locked {
			s.reuse(cache)
		}
		if tc.configure != nil {
			tc.configure(s)
		}
	}
	if run.Browser {
		configureBrowser(s)
	}
	if run.Darwin {
		configureMacOS(s)
	}
}

// MoveProxy points an environment that Configure made for one proxy at another.
func (t *Tools) MoveProxy(env map[string]string, from, to string) {
	_, oldPort, _ := net.SplitHostPort(from)
	_, newPort, _ := net.SplitHostPort(to)
	replacer := strings.NewReplacer("http://"+from, "http://"+to, "http://[::1]:"+oldPort, "http://[::1]:"+newPort, ".proxyPort="+oldPort, ".proxyPort="+newPort)
	for name, value := range env {
		env[name] = replacer.Replace(value)
	}
	// A minimal environment has lost them.
	if env["https_proxy"] == "" {
		(&setup{Tools: t, Run: Run{Proxy: to}, env: env}).setProxy()
	}
}

// SetTemp points every variable that names a temp directory at dir.
func SetTemp(env map[string]string, dir string) {
	env["TMPDIR"], env["TMP"], env["TEMP"] = dir, dir, dir
	env["TMPPREFIX"] = dir + "/zsh" // zsh's here-documents
	// These tools would put their sockets in /tmp, /run or home, whatever TMPDIR says.
	env["TMUX_TMPDIR"], env["SCREENDIR"], env["RAY_TMPDIR"] = dir, dir+"/screen", dir
	for _, name := range []string{"XDG_RUNTIME_DIR", "TEMPDIR"} {
		if _, set := env[name]; set {
			env[name] = dir
		}
	}
}

// get and set allow for npm, which reads its variables in either case.
func (s *setup) get(name string) string {
	if value := s.env[name]; value != "" || !strings.HasPrefix(name, "npm_") {
		return value
	}
	return s.env[strings.ToUpper(name)]
}

func (s *setup) set(name, value string) {
	if strings.HasPrefix(name, "npm_") {
		delete(s.env, strings.ToUpper(name))
	}
	s.env[name] = value
}

// extend adds to a variable that holds a list, after the user's own items.
func (s *setup) extend(name, separator string, items ...string) {
	if s.env[name] != "" {
		items = slices.Insert(items, 0, s.env[name])
	}
	if len(items) > 0 {
		s.env[name] = strings.Join(items, separator)
	}
}

func (s *setup) directHosts() []string {
	return append([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, s.Direct...)
}

// setProxy uses http:// URLs only, since some clients crash on a SOCKS one.
func (s *setup) setProxy() {
	if s.Proxy == "" {
		return
	}
	// These would outrank the standard variables and lead to the host's proxy.
	maps.DeleteFunc(s.env, func(name, _ string) bool {
		if !strings.HasSuffix(name, "y") && !strings.HasSuffix(name, "Y") {
			return false // spares nearly every name a copy in lower case
		}
		switch strings.ToLower(name) {
		case "npm_config_proxy", "npm_config_https_proxy", "npm_config_noproxy", "pip_proxy", "grpc_proxy", "ftp_proxy":
			return true
		}
		return false
	})
	direct := strings.Join(s.directHosts(), ",")
	s.env["no_proxy"], s.env["NO_PROXY"] = direct, direct
	url := "http://" + s.Proxy
	for _, tc := range s.catalog {
		for _, name := range tc.proxyVariables {
			s.env[name] = url
		}
	}
}

// cacheDir returns a directory in the cache. The tool creates it.
func (s *setup) cacheDir(name string) string {
	if s.Cache == "" {
		return s.TempDir + "/cache/" + name
	}
	return string(s.Cache) + dataDir + "/" + name
}

// moveCache leaves alone a cache that the user has put where the command may
// write, as CI jobs do.
func (s *setup) moveCache(name, dir string) {
	value := s.get(name)
	if value != "" && value[0] != '~' && (!filepath.IsAbs(value) || s.Files.Decide(access.Write, filepath.Clean(value)).Allowed) {
		return
	}
	// go refuses to install a cross-compiled program while GOBIN is set.
	if name == "GOBIN" && value == "" && settingValue(s.read(s.expand("$GOENV")), name) == "" {
		return
	}
	s.set(name, s.cacheDir(dir))
}

// moved reports whether a variable points into the persistent cache.
func (s *setup) moved(name string) bool {
	return s.Cache != "" && access.Within(s.env[name], s.Cache.Data())
}

// readable returns the host's spelling of a catalog path, if it exists and the
// command may read it, or "".
func (s *setup) readable(path string) string {
	if path = s.resolve(s.expand(path)); path != "" && s.Files.Decide(access.Read, path).Allowed {
		return path
	}
	return ""
}

// mayCopy reports whether no rule that the user wrote keeps a path from the
// command, which a copy would get around.
func (s *setup) mayCopy(path string) bool {
	for _, spelling := range []string{path, s.resolve(path)} {
		if verdict := s.Files.Decide(access.Read, spelling); !verdict.Allowed && verdict.Rule.Class == access.Named {
			return false
		}
	}
	return true
}

// copyable returns the content of a settings file that the command cannot read,
// if plain settings may be taken from it, or "".
func (s *setup) copyable(path string) string {
	if path = s.expand(path); s.read(path) == "" || s.readable(path) != "" || !s.mayCopy(path) {
		return ""
	}
	return s.read(path)
}

// copySettings gives a tool its registry and other plain settings from a file
// that stays unreadable.
func (s *setup) copySettings(file settings) {
	path := s.expand(file.path)
	if file.variable == "" || s.copyable(path) == "" {
		return
	}
	if own := s.get(file.variable); own != "" && own != path && s.Files.Decide(access.Read, own).Allowed {
		return
	}
	if copied := s.supportFile(filepath.Base(path), keepSettings(s.read(path), file.keep)+s.keepReferences(s.read(path))); copied != "" {
		s.set(file.variable, copied)
	}
}

// mirrorOnPath lets "go install x && x" work: if the host's directory for
// installed programs is on PATH, the one in the cache goes at its end.
func (s *setup) mirrorOnPath(hostDir, dir string) {
	if slices.Contains(filepath.SplitList(s.env["PATH"]), s.expand(hostDir)) {
		s.extend("PATH", ":", dir)
	}
}

// inData runs change on the part of the cache that commands write to, through a
// root that no link planted there can leave. A failure costs only the reuse of
// a download, which the tool then reports in its own words.
func (s *setup) inData(change func(data *os.Root) error) {
	if data, err := os.OpenRoot(s.Cache.Data()); err == nil {
		_ = change(data)
		_ = data.Close()
	}
}

// link makes name in the cache a link to target, unless something has the name.
func (s *setup) link(target, name string) {
	if s.Cache == "" || safefile.Exists(s.cacheDir(name)) {
		return
	}
	s.inData(func(data *os.Root) error {
		if err := data.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return err
		}
		return data.Symlink(target, name)
	})
}

// relink is link for a name under which the tool may have made a default.
func (s *setup) relink(target, name string) {
	if current, _ := os.Readlink(s.cacheDir(name)); current != target && s.Cache != "" {
		s.inData(func(data *os.Root) error { return data.Remove(name) })
		s.link(target, name)
	}
}

// unlink undoes link.
func (s *setup) unlink(name string) {
	if _, err := os.Readlink(s.cacheDir(name)); err == nil && s.Cache != "" {
		s.inData(func(data *os.Root) error { return data.Remove(name) })
	}
}

// supportFile stores a file that the command can read and not change, and
// returns its path, or "" if there is no place for it. Its directory is named
// after its content, so that runs never disturb each other.
func (s *setup) supportFile(name, content string) string {
	if s.Cache == "" {
		return ""
	}
	name = digest(content) + "/" + name
	path := s.Cache.support() + "/" + name
	if safefile.Exists(path) {
		return path
	}
	root, err := os.OpenRoot(s.Cache.support())
	if err != nil {
		return ""
	}
	defer func() { _ = root.Close() }()
	if safefile.Put(root, name, []byte(content), 0o400) != nil {
		return ""
	}
	return path
}
