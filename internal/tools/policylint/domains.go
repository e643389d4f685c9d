package policylint

import (
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/sbx-run/sbx/profile"
)

func (l *linter) shadowedDomains() {
	denials := make(map[string][]profile.DomainRule)
	for _, rule := range l.Network.Domains {
		if !rule.Allow {
			denials[rule.Host.String()] = append(denials[rule.Host.String()], rule)
		}
	}
	for _, rule := range l.Network.Domains {
		if denial, ok := shadowOf(rule, denials); ok && rule.Allow {
			l.warn("shadowed", rule.Origin, "allowedDomains %s is shadowed by %s, and a deny always wins; deny narrower names instead", rule.Domain, denial)
		}
	}
}

// shadowOf finds a denial of every host and port that grant allows.
func shadowOf(grant profile.DomainRule, denials map[string][]profile.DomainRule) (profile.DomainRule, bool) {
	host := grant.Host.String()
	for suffix, more := host, true; more; _, suffix, _ = strings.Cut(suffix, ".") {
		more = suffix != ""
		for _, denial := range denials[suffix] {
			coversHosts := suffix == host && denial.Wildcard == grant.Wildcard || suffix != host && denial.Wildcard
			if coversHosts && (denial.Port == 0 || denial.Port == grant.Port) {
				return denial, true
			}
		}
	}
	return profile.DomainRule{}, false
}

// sharedVendors have hosts that anyone can rent or upload to. The public suffix
// list knows only parts of each.
var sharedVendors = []string{
	"amazonaws.com", "amazon.com", "google.com", "googleapis.com", "googleusercontent.com", "microsoft.com", "azure.com",
	"windows.net", "visualstudio.com", "sharepoint.com", "github.com", "gitlab.com", "cloudflare.com", "cloudflarestorage.com",
	"digitaloceanspaces.com", "atlassian.net", "slack.com", "sentry.io", "jfrog.io", "azurecr.io", "apple.com", "aliyuncs.com",
}

func (l *linter) wideDomains() {
	if l.Network.Unrestricted {
		l.warn("wildcard", l.Origin(profile.KeyUnrestricted), "network.unrestricted lets a command send anything it can read anywhere; list the domains that are needed")
	}
	if l.Network.Observe {
		l.warn("observe", l.Origin(profile.KeyObserve), "network.observe lets a command send anything it can read to any public host; list the hosts that it has recorded, and turn it off")
	}
	for _, rule := range l.Network.Domains {
		switch name := rule.Host.Name; {
		case !rule.Allow || !rule.Wildcard:
		case name == "":
			l.warn("wildcard", rule.Origin, "allowedDomains %s lets a command send anything it can read to any public host; list the domains that are needed", rule.Domain)
		case isShared(name):
			l.warn("wildcard", rule.Origin, "allowedDomains %s covers a whole vendor or shared hosting, where anyone can get a host and receive uploads; name the hosts that are needed", rule.Domain)
		}
	}
}

func isShared(name string) bool {
	suffix, isListed := publicsuffix.PublicSuffix("host." + name)
	// An unlisted single label, such as "internal", is somebody's own network.
	if len(suffix) >= len(name) && (isListed || strings.Contains(suffix, ".")) {
		return true
	}
	return slices.Contains(sharedVendors, name) || strings.HasSuffix(name, ".core.windows.net") && strings.Count(name, ".") <= 3 ||
		strings.HasSuffix(name, ".amazonaws.com") && strings.Count(name, ".") == 2 || name == "storage.googleapis.com"
}
