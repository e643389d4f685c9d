package profile

import (
	"errors"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

// accountHome is the home directory of a user who has not set HOME.
func accountHome() (string, error) {
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		return account.HomeDir, nil
	}
	// A static binary reads only /etc/passwd, and a home that sbx does not know stays readable.
	if sources, _ := os.ReadFile("/etc/nsswitch.conf"); usesDirectoryService(string(sources)) {
		return "", errors.New("HOME is not set, and sbx cannot ask this machine's directory service which directory to hide; set HOME")
	}
	return "/", nil // a container may run under a user ID that has no home at all
}

func usesDirectoryService(nsswitch string) bool {
	for line := range strings.Lines(nsswitch) {
		line, _, _ = strings.Cut(line, "#")
		if sources, ok := strings.CutPrefix(strings.TrimSpace(line), "passwd:"); ok {
			return slices.ContainsFunc(strings.Fields(sources), func(source string) bool {
				return slices.Contains([]string{"ldap", "nis", "winbind"}, source) || source == "sss" && sssdRuns()
			})
		}
	}
	return false
}

// sssdRuns is needed because some distributions list sss whether or not it is installed.
func sssdRuns() bool {
	_, err := os.Lstat("/var/lib/sss/pipes/nss")
	return err == nil
}
