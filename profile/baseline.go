package profile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

var systemReadable = access.Rule{Path: "/", Effect: access.AllowRead, Class: access.Baseline, Origin: "built-in: system"}

func hidden(what, path string) access.Rule {
	return access.Rule{Path: path, Effect: access.DenyRead, Class: access.Baseline, Origin: "built-in: " + what}
}

// baselineRules say that the system is readable, apart from the directories
// that hold people's files and the host's services. Each hidden one costs a
// mount, so those that are absent or lie within another are left out.
func (s *site) baselineRules() []access.Rule {
	if s.darwin {
		return s.darwinRules()
	}
	rules := []access.Rule{systemReadable}
	hide := func(origin string, paths ...string) {
		for _, path := range paths {
			if !filepath.IsAbs(path) {
				continue
			}
			found, err := s.follow(path)
			if err != nil || !found.Exists || found.Path == "/" ||
				slices.ContainsFunc(rules[1:], func(r access.Rule) bool { return access.Within(found.Path, r.Path) }) {
				continue
			}
			rules = append(rules, hidden(origin, found.Path))
		}
	}
	hide("home", s.dirs.Home)
	hide("the host's temp directory", "/tmp", "/var/tmp", lookupEnv(s.environ, "TMPDIR"))
	hide("other users' homes", "/home", "/root")
	if homes := filepath.Dir(s.dirs.Home); slices.Contains([]string{"home", "homes", "users"}, strings.ToLower(filepath.Base(homes))) {
		hide("other users' homes", homes)
	}
	hide("the host's runtime directory", "/run", "/var/run", lookupEnv(s.environ, "XDG_RUNTIME_DIR"))
	hide("devices", "/dev")
	hide("removable media", "/media")
	isWSL := lookupEnv(s.environ, "WSL_DISTRO_NAME") != "" || s.Lstat("/run/WSL").Exists
	hide("Windows drive", windowsDrives(isWSL)...)
	if isWSL {
		hide("WSL interop", "/init", "/mnt/wsl", "/mnt/wslg")
	}
	return rules
}

// windowsDrives lists /mnt/<letter>, and on WSL the drives mounted elsewhere.
func windowsDrives(isWSL bool) []string {
	var drives []string
	for _, name := range safefile.Names("/mnt") {
		if len(name) == 1 && name[0] >= 'a' && name[0] <= 'z' {
			drives = append(drives, "/mnt/"+name)
		}
	}
	slices.Sort(drives)
	if !isWSL {
		return drives
	}
	mounts, _ := os.ReadFile("/proc/self/mounts")
	return append(drives, drvfsMounts(string(mounts))...)
}

func drvfsMounts(mounts string) []string {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.Lines(mounts) {
		fields := strings.Fields(line)
		if len(fields) > 3 && (strings.HasPrefix(fields[0], "drvfs") || fields[2] == "drvfs" || strings.Contains(fields[3], "aname=drvfs")) {
			points = append(points, unescape.Replace(fields[1]))
		}
	}
	return points
}
