package profile

import "testing"

func TestUsesDirectoryService(t *testing.T) {
	for nsswitch, want := range map[string]bool{
		"passwd: files systemd\nhosts: ldap\n":      false,
		"# passwd: ldap\npasswd: files # ldap\n":    false,
		"group: files\npasswd:\tfiles ldap\r\n":     true,
		"passwd: files [NOTFOUND=continue] winbind": true,
		"": false,
	} {
		if got := usesDirectoryService(nsswitch); got != want {
			t.Errorf("%q: got %v", nsswitch, got)
		}
	}
}
