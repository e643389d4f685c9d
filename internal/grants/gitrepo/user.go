package gitrepo

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// maxIncludes bounds the files that one configuration file draws in.
const maxIncludes = 256

// configFile is one file of a configuration, present or not.
type configFile struct {
	path    string
	entries []entry
	// by is the file that includes this one, or nil.
	by *configFile
}

// readConfig reads a file and all that it includes. Conditions are ignored: one
// that is false now, such as onbranch, can be made true from inside.
func (r *Repo) readConfig(path string, onError func(path string, err error)) []*configFile {
	files := []*configFile{{path: path}}
	for i := 0; i < len(files); i++ {
		file := files[i]
		content, err := safefile.ReadFollowing(file.path, maxConfigSize)
		if err != nil {
			if file.path != "/dev/null" {
				onError(file.path, err)
			}
			continue
		}
		if file.entries, err = parseConfig(string(content)); err != nil {
			onError(file.path, fmt.Errorf("%s: %w", file.path, err))
		}
		for _, name := range slices.Concat(values(file.entries, "include.path"), values(file.entries, "includeif.path")) {
			dir, _ := filepath.Split(file.path)
			dir = cmp.Or(r.resolve(dir), dir) // or a cycle would spell ever longer paths
			included := r.expand(name, dir)
			if included == "" || slices.ContainsFunc(files, func(f *configFile) bool { return f.path == included }) {
				continue
			}
			if len(files) > maxIncludes {
				onError(path, fmt.Errorf("%s includes more than %d files", path, maxIncludes))
				return files
			}
			files = append(files, &configFile{path: included, by: file})
		}
	}
	return files
}

func ignoreFault(string, error) {}

// openUserConfig makes the user's configuration, and the files that it names,
// readable. It is protected as well, since it may lie in a writable tree: a
// dotfiles repository, say.
func (r *Repo) openUserConfig() {
	env, home := r.site.Env, r.site.Home
	xdg := r.userDir()
	r.openFile(xdg + "/ignore")
	r.openFile(xdg + "/attributes")

	for _, path := range []string{cmp.Or(env["GIT_CONFIG_SYSTEM"], "/etc/gitconfig"), xdg + "/config", home + "/.gitconfig", env["GIT_CONFIG_GLOBAL"]} {
		if !filepath.IsAbs(path) || path == "/dev/null" {
			continue
		}
		// git reports a broken file of the user's better than sbx could.
		opened := map[*configFile]bool{nil: true}
		for _, file := range r.readConfig(path, ignoreFault) {
			r.protectObeyed(file.path, roleInclude)
			r.global = append(r.global, file.entries...)
			if opened[file] = opened[file.by] && r.openFile(file.path); opened[file] {
				r.openNamedFiles(file.entries)
			}
		}
	}
}

func (r *Repo) userDir() string {
	if dir := r.site.Env["XDG_CONFIG_HOME"]; filepath.IsAbs(dir) {
		return filepath.Join(dir, "git")
	}
	return r.site.Home + "/.config/git"
}

func (r *Repo) openNamedFiles(entries []entry) {
	for _, e := range entries {
		if !filepath.IsAbs(e.value) && (e.value == "" || e.value[0] != '~') {
			continue
		}
		switch path := r.expand(e.value, "/"); e.name() {
		case "core.excludesfile", "core.attributesfile", "commit.template", "gpg.allowedsignersfile",
			"http.sslcainfo", "mailmap.file", "blame.ignorerevsfile", "diff.orderfile":
			r.openFile(path)
		case "user.signingkey":
			// The setting may also name the private key.
			if resolved := gitfile.Vouched(r.paths, path); strings.HasSuffix(resolved, ".pub") {
				r.PublicKeys = append(r.PublicKeys, path)
			}
		case "core.hookspath", "init.templatedir":
			if dir := gitfile.Vouched(r.paths, path); dir != "" && !access.Within(r.site.Home, dir) {
				r.openRead(path)
				r.protect(path, "hooks")
			}
		}
	}
}

// openFile grants a file, and reports whether it is beyond the workspace's
// reach, so that what it says can be believed.
func (r *Repo) openFile(path string) bool {
	resolved := gitfile.Vouched(r.paths, path)
	if resolved == "" || safefile.IsDir(resolved) {
		return false
	}
	r.openRead(path)
	return !r.paths.Distrusted(resolved)
}

func (r *Repo) openRead(path string) {
	r.add(access.Rule{Path: path, Effect: access.AllowRead, Class: access.Builtin, Origin: "built-in: git config", Purpose: access.GitConfig})
}
