package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// maxLinksPerDir bounds the work that one PATH directory causes.
const maxLinksPerDir = 256

// certificateVariables name the files of a company's certificate authorities.
const certificateVariables = "SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO AWS_CA_BUNDLE npm_config_cafile NPM_CONFIG_CAFILE"

// sharedDirs hold the data of many programs. No variable and no PATH entry opens
// one of them, or anything that contains one.
const sharedDirs = `~ ~/.config ~/.cache ~/.local/share ~/.local/state $XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME
	$XDG_CACHE_HOME $XDG_RUNTIME_DIR $TMPDIR $CARGO_HOME/credentials.toml ~/.m2/settings.xml ~/.gem/credentials
	~/Library/Caches ~/Documents ~/Desktop ~/Downloads /tmp /var/tmp /private/tmp`

// finder collects the rules for one host.
type finder struct {
	*Tools
	// shared is nil until exposesShared needs it.
	shared  []string
	visited map[string]bool
	// opened holds the resolved paths granted so far.
	opened []string
	rules  []access.Rule
}

// Rules returns read grants for the installs that the environment leads to and
// for the host's downloads, and denies for what lies on PATH. The grants are
// built-in ones, so a deny of a credential always outranks them.
func (t *Tools) Rules() []access.Rule {
	f := &finder{Tools: t, visited: map[string]bool{}}
	for entry := range strings.SplitSeq(t.host.Getenv("PATH"), ":") {
		f.openPathEntry(entry)
	}
	for _, tc := range t.catalog {
		f.openToolchain(tc)
	}
	for name := range strings.FieldsSeq(certificateVariables) {
		f.openCertificates(t.host.Getenv(name))
	}
	return f.rules
}

func (f *finder) openToolchain(tc *toolchain) {
	for _, prefix := range tc.prefixes {
		if path := f.expand(prefix); f.isPrivate(path) && !f.openInstall(f.resolve(path)) {
			f.openPrefix(path)
		}
	}
	for _, path := range tc.downloads {
		f.open(f.expand(path), "the host's downloads")
	}
	for _, cache := range tc.locked {
		f.openLockedCache(cache)
	}
	if tc.open != nil {
		tc.open(f)
	}
	for _, s := range tc.settings {
		if path := f.expand(s.path); s.open && f.read(path) != "" && !holdsCredential(f.read(path)) {
			f.open(path, "tool settings")
		}
		if s.authorities != "" {
			f.openCertificates(f.authorityFile(s))
		}
	}
}

func (f *finder) openCertificates(path string) {
	if f.isPrivate(path) && !safefile.IsDir(path) {
		f.open(path, "certificate authorities")
	}
}

// isPrivate reports whether path lies where the baseline may hide it. It spares
// the system's directories every look-up.
func (f *finder) isPrivate(path string) bool {
	if access.Within(path, f.host.Home) {
		return true
	}
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	switch top {
	case "usr", "bin", "sbin", "etc", "opt", "snap", "nix", "mnt", "media", "proc", "sys", "dev", "System", "Library", "Applications", "Volumes":
		return false
	}
	return filepath.IsAbs(path)
}

// open grants path unless that would expose a shared directory.
func (f *finder) open(path, why string) {
	resolved := f.resolve(path)
	if resolved == "" || f.exposesShared(resolved) {
		return
	}
	// With links on the way the rule is needed even so, to keep them working.
	if resolved == path && slices.ContainsFunc(f.opened, func(dir string) bool { return access.Within(path, dir) }) {
		return
	}
	f.opened = append(f.opened, resolved)
	f.rules = append(f.rules, access.Rule{Path: path, Effect: access.AllowRead, Class: access.Builtin, Origin: "built-in: " + why})
}

func (f *finder) exposesShared(dir string) bool {
	switch access.Parent(dir) {
	case "", "/", "/home", "/Users", "/var/home", "/run/user", access.Parent(f.host.Home):
		if !isBin(dir) && safefile.IsDir(dir) {
			return true // somebody's home, perhaps
		}
	}
	if f.shared == nil {
		f.findShared()
	}
	return slices.ContainsFunc(f.shared, func(shared string) bool { return access.Within(shared, dir) })
}

func (f *finder) findShared() {
	f.shared = append(make([]string, 0, 32), f.host.Workspace, f.host.CacheRoot)
	for dir := range strings.FieldsSeq(sharedDirs) {
		if dir = f.expand(dir); dir == "" {
			continue
		}
		f.shared = append(f.shared, dir)
		if resolved := f.resolve(dir); resolved != "" && resolved != dir {
			f.shared = append(f.shared, resolved)
		}
	}
}

func (f *finder) openPathEntry(entry string) {
	if !f.isPrivate(entry) {
		return
	}
	entry = filepath.Clean(entry)
	dir := f.resolve(entry)
	if dir == "" || f.exposesShared(dir) || !f.openPrograms(dir) {
		return
	}
	f.open(entry, "PATH")
	if access.Within(dir, f.host.Home) {
		f.rules = append(f.rules, access.Rule{Path: dir, Effect: access.DenyWrite, Class: access.Builtin, Origin: "built-in: programs on PATH"})
	}
}

// openPrograms opens what the programs in dir need, and reports whether dir is
// a directory of programs that has not been seen yet.
func (f *finder) openPrograms(dir string) bool {
	if f.visited[dir] {
		return false
	}
	f.visited[dir] = true
	if f.openInstall(dir) {
		return true
	}
	entries, _ := os.ReadDir(dir)
	if !isBin(dir) && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return isProgram(dir + "/" + e.Name()) }) {
		return false
	}
	f.open(dir, "PATH")
	if isBin(dir) {
		f.openPrefix(filepath.Dir(dir))
	}
	links := slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Type()&fs.ModeSymlink == 0 })
	for _, link := range links[:min(len(links), maxLinksPerDir)] {
		f.openLinked(dir + "/" + link.Name())
	}
	return true
}

// openLinked opens the program that a link on PATH leads to. A link to anything
// but a program opens nothing.
func (f *finder) openLinked(link string) {
	program := f.resolve(link)
	if program == "" || !f.isPrivate(program) || filepath.Dir(program) == filepath.Dir(link) || !isProgram(program) {
		return
	}
	switch dir := filepath.Dir(program); {
	case f.openInstall(dir):
	case strings.Contains(dir, "/node_modules/"):
		before, _, _ := strings.Cut(dir, "/node_modules/")
		f.open(before+"/node_modules", "PATH")
	case isBin(dir):
		f.openPrograms(dir)
	}
	if target, _ := os.Readlink(link); filepath.Join(filepath.Dir(link), target) == program || target == program {
		f.open(program, "PATH")
	} else {
		f.open(link, "PATH")
	}
}

// openInstall opens the version manager's directory that holds path, if any.
func (f *finder) openInstall(path string) bool {
	// path has no links, so a root that it starts with has none. Only when there
	// is no such root must the disk be asked where the others lead.
	in := f.findInstall(path, f.expand)
	if in == nil {
		in = f.findInstall(path, func(root string) string { return f.resolve(f.expand(root)) })
	}
	if in == nil {
		return false
	}
	root, parts := f.expand(in.root), in.parts
	if parts == nil {
		f.open(root, "PATH")
	}
	for _, part := range parts {
		if part = f.expand(part); !filepath.IsAbs(part) {
			part = filepath.Join(root, part)
		}
		f.open(part, "PATH")
	}
	f.hideNpmrc(filepath.Dir(path))
	return true
}

func (f *finder) findInstall(path string, locate func(root string) string) *install {
	for _, tc := range f.catalog {
		for i := range tc.installs {
			if root := locate(tc.installs[i].root); root != "" && access.Within(path, root) && !f.exposesShared(root) {
				return &tc.installs[i]
			}
		}
	}
	return nil
}

// hideNpmrc hides npm's global settings, which lie in a Node install.
func (f *finder) hideNpmrc(prefix string) {
	if path := prefix + "/etc/npmrc"; holdsCredential(f.read(path)) {
		f.hideCredential(path)
	}
}

func (f *finder) hideCredential(path string) {
	f.rules = append(f.rules, access.Rule{Path: path, Effect: access.DenyRead, Class: access.Builtin, Origin: "built-in: credentials", Credential: true})
}

// openPrefix opens an install that no version manager owns. Unless it is known
// to hold nothing else, only the parts that programs load are opened: the
// directory above a bin may well be another project.
func (f *finder) openPrefix(prefix string) {
	resolved := f.resolve(prefix)
	if resolved == "" || access.Within(f.host.Home, resolved) {
		return
	}
	entries, _ := os.ReadDir(resolved)
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	// A run that could write here could also make the directory look like an install.
	marked := func(name string) bool { return has(name) && !f.paths.Planted(resolved+"/"+name) }
	// Go, a JDK, a conda environment, .NET.
	if marked("VERSION") && has("pkg") && has("api") || marked("release") && has("lib") && has("legal") || marked("conda-meta") || marked("dotnet") && has("host") {
		f.open(prefix, "PATH")
		return
	}
	parts := []string{"bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"}
	if has("boot") {
		parts = append(parts, "boot", "conf") // Maven
	}
	for _, part := range parts {
		// A part that is a link could lead anywhere.
		if has(part) && access.Within(f.resolve(resolved+"/"+part), resolved) {
			f.open(prefix+"/"+part, "PATH")
		}
	}
}

func isBin(dir string) bool {
	name := filepath.Base(dir)
	return name == "bin" || name == "sbin" || name == ".bin" || name == "shims"
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
