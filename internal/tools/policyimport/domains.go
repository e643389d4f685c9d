package policyimport

import (
	"net/url"
	"os"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// hostOfURL reduces a URL to its host and port. Other text is left as it is.
func hostOfURL(entry string) string {
	if parsed, err := url.Parse(entry); err == nil && strings.Contains(entry, "://") {
		return parsed.Host
	}
	return entry
}

// network reads the settings that sandbox-runtime and its relatives share.
func (im *importer) network(prefix string) {
	for _, entry := range im.list(prefix + "allowedDomains") {
		im.allowDomain(entry, entry.String())
	}
	for _, entry := range im.list(prefix + "deniedDomains") {
		im.add(entry, profile.KeyDeniedDomains, hostOfURL(entry.String()), "")
	}
	for _, entry := range im.list(prefix + "allowUnixSockets") {
		im.socket(entry)
	}
	// On Linux a command may always listen on its own loopback.
	if on, from, _ := im.flag(prefix+"allowLocalBinding", false); on && im.GOOS == "darwin" {
		im.add(from, profile.KeyLocalServers, "true", "")
	}
}

func (im *importer) allowDomain(entry value, text string) {
	switch {
	case strings.Contains(text, "/"), text == "*" && im.Format != Fence, strings.Contains(text, ":") && im.Format == Fence:
		im.skip(entry, text, "the other tool's sandbox rejects this form, so it allowed nothing")
	case text == "*":
		im.note(entry, `"*" allows every public host through the proxy; direct connections need network.unrestricted`)
		fallthrough
	default:
		im.add(entry, profile.KeyAllowedDomains, text, "")
	}
}

func (im *importer) socket(entry value) {
	path := entry.String()
	info, statErr := os.Stat(im.absolute(path))
	switch err := profile.CheckLiteral(path); {
	case im.GOOS != "darwin":
		im.skip(entry, path, "the other tool applies it on macOS only; add it to network.allowSockets if you mean it here")
	case err != nil:
		im.skip(entry, path, err.Error())
	case statErr == nil && info.Mode().Type() != os.ModeSocket:
		im.skip(entry, path, "it is not a socket; name each socket under network.allowSockets")
	default:
		im.add(entry, profile.KeyAllowSockets, path, "")
	}
}

// vscodeDomain translates an entry for VS Code's matcher, which reduces a URL to
// its host, ignores ports, and lets a wildcard match the apex.
func (im *importer) vscodeDomain(entry value, key profile.Key) {
	text := hostOfURL(strings.TrimSpace(entry.String()))
	text = text[strings.LastIndexByte(text, '@')+1:]
	domain, err := profile.ParseDomain(text)
	if err != nil {
		im.leaveOut(entry, key, entry.String(), err.Error())
		return
	}
	if key == profile.KeyDeniedDomains {
		domain.Port = 0
	}
	im.add(entry, key, domain.String(), "")
	if domain.Wildcard && domain.Host.Name != "" {
		domain.Wildcard = false
		im.add(entry, key, domain.String(), "in VS Code the wildcard covers this name too")
	}
}
