package toolchain

import (
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
)

// openWheelhouses opens the directories of wheels from which pip and uv are set
// to install. That is how they work without an index.
func openWheelhouses(f *finder) {
	links := f.host.Getenv("PIP_FIND_LINKS") + " " + strings.ReplaceAll(f.host.Getenv("UV_FIND_LINKS"), ",", " ")
	for _, file := range []string{"~/.pip/pip.conf", "$PIP_CONFIG_FILE"} {
		if content := f.believe(f.expand(file)); content != "" {
			links += " " + strings.ReplaceAll(keepSettings(content, "find-links"), "=", " ")
		}
	}
	for link := range strings.FieldsSeq(links) {
		if dir := f.expand(strings.TrimPrefix(link, "file://")); f.isPrivate(dir) && holdsOnlyPackages(dir) {
			f.open(filepath.Clean(dir), "the host's downloads")
		}
	}
}

func holdsOnlyPackages(dir string) bool {
	names := namesIn(dir)
	for _, name := range names {
		switch filepath.Ext(name) {
		case ".whl", ".gz", ".zip", ".bz2", ".html", ".metadata":
		default:
			return false
		}
	}
	return len(names) > 0
}

func configurePython(s *setup) {
	// The cache and the workspace are separate mounts, of which uv would warn.
	if s.TempDir == "/tmp" && s.env["UV_LINK_MODE"] == "" {
		s.env["UV_LINK_MODE"] = "copy"
	}
	// Poetry gives up on a file that it can see and not read, so it gets a
	// directory without auth.toml.
	dir := s.resolve(s.expand("$POETRY_CONFIG_DIR"))
	if dir == "" || s.readable("$POETRY_CONFIG_DIR/auth.toml") != "" || s.Files.Decide(access.Write, dir).Allowed && s.resolve(dir+"/auth.toml") == "" {
		return
	}
	content := s.copyable("$POETRY_CONFIG_DIR/config.toml")
	if path := s.readable("$POETRY_CONFIG_DIR/config.toml"); path != "" {
		content = s.read(path)
	}
	if holdsCredential(content) {
		content = ""
	}
	if file := s.supportFile("config.toml", content); file != "" {
		s.env["POETRY_CONFIG_DIR"] = filepath.Dir(file)
	}
}
