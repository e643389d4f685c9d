package profile

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
)

// The tables for macOS are chosen by Options.GOOS, not by a build tag, so that
// its profile can be made and tested anywhere. They hold resolved paths, and
// are used whether or not those exist: a Seatbelt rule costs no mount.

var darwinHidden = []struct {
	origin string
	paths  []string
}{
	{"other users' homes", []string{"/Users", "/private/var/root"}},
	{"the host's temp directory", []string{"/private/tmp", "/private/var/tmp", "/private/var/folders", "/cores"}},
	{"the host's runtime directory", []string{"/private/var/run"}},
	{"removable media", []string{"/Volumes", "/Network"}},
	{"the data volume's second name", []string{dataVolume}},
	{"devices", []string{"/dev"}},
}

var darwinDevices = []string{"null", "zero", "random", "urandom", "tty", "ptmx", "fd", "dtracehelper"}

var darwinSystemSecrets = []string{
	"/Library/Keychains", "/private/var/db/dslocal", "/private/etc/master.passwd", "/private/etc/sudoers",
	"/private/etc/sudoers.d", "/private/etc/krb5.keytab",
	"/private/etc/ssh/ssh_host_rsa_key", "/private/etc/ssh/ssh_host_ecdsa_key", "/private/etc/ssh/ssh_host_ed25519_key",
}

var darwinHomeCredentials = []string{
	"Library/Keychains", "Library/Cookies", "Library/Safari", "Library/Mail", "Library/Messages",
	"Library/Containers", "Library/Group Containers",
	"Library/Application Support/Google/Chrome", "Library/Application Support/Firefox",
	"Library/Application Support/BraveSoftware", "Library/Application Support/Microsoft Edge",
	"Library/Application Support/com.apple.TCC",
}

// darwinRules are the baseline and the fixed built-in rules of macOS.
func (s *site) darwinRules() []access.Rule {
	rules := []access.Rule{systemReadable}
	if s.dirs.Home != "/" {
		rules = append(rules, hidden("home", s.dirs.Home))
	}
	for _, group := range darwinHidden {
		for _, path := range group.paths {
			rules = append(rules, hidden(group.origin, path))
		}
	}
	return slices.Concat(rules,
		builtin(access.AllowWrite, "built-in: device", "/dev", darwinDevices),
		credentials("built-in: system secret", "", darwinSystemSecrets),
		builtin(access.DenyWrite, "built-in: auto-run file", "/Library", []string{"LaunchAgents", "LaunchDaemons"}),
	)
}

// dataVolume is a second name for most of a Mac's files. It leads there through
// firmlinks, which lstat shows as plain directories.
const dataVolume = "/System/Volumes/Data"

func withoutFirmlink(path string) string {
	if len(path) > len(dataVolume) && strings.EqualFold(path[:len(dataVolume)+1], dataVolume+"/") {
		return path[len(dataVolume):]
	}
	return path
}
