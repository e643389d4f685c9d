package policyimport

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/profile"
)

// credentials reads the block that sandbox-runtime and Claude Code share. It comes
// after the domains, to which a masked credential may be sent unless it names its own.
func (im *importer) credentials(prefix, base string) {
	document := im.policy.Document("")
	allowed := document.Values(profile.KeyAllowedDomains)
	for _, entry := range im.records(prefix+"files", "path") {
		path := rebase(entry.name, base)
		if entry.mode == "deny" {
			im.globPath(entry.nameValue, profile.KeyDenyRead, path)
		} else {
			im.maskedFile(entry, path, allowed)
		}
	}
	variables := im.records(prefix+"envVars", "name")
	denied := map[string]bool{}
	for _, entry := range variables {
		denied[entry.name] = denied[entry.name] || entry.mode == "deny"
	}
	for _, entry := range variables {
		_, isPartial := entry.field("extract")
		switch {
		case denied[entry.name]:
		case isPartial:
			im.notes.add(other, entry.value, "withheld, since sbx swaps only a whole value", entry.name)
		case im.secret(entry, entry.name, allowed):
			continue
		default:
			im.notes.add(other, entry.value, "withheld, since it has no host that sbx can send it to; name its hosts under secrets", entry.name)
		}
		im.add(entry.value, profile.KeyEnvDeny, entry.name, "")
	}
}

// credential is one entry of files or envVars.
type credential struct {
	value
	nameValue  value
	name, mode string
}

func (im *importer) records(key, nameField string) (list []credential) {
	all, ok := im.take(key)
	if !ok {
		return nil
	}
	for _, entry := range all.elements() {
		name, _ := entry.field(nameField)
		mode, _ := entry.field("mode")
		if name.String() == "" || mode.String() != "deny" && mode.String() != "mask" {
			im.fail(entry, errors.New(`expected entries with a "`+nameField+`" and the "mode" deny or mask; correct the entry`))
			return nil
		}
		list = append(list, credential{entry, name, name.String(), mode.String()})
	}
	return list
}

// secret brokers a variable, and reports whether it has any host.
func (im *importer) secret(entry credential, name string, allowed []string) (brokered bool) {
	hosts := allowed
	if own, ok := entry.field("injectHosts"); ok {
		hosts = im.texts(own)
	}
	// Each secret may repeat every allowed domain.
	const maxHosts = 200
	if len(hosts) > maxHosts {
		return false
	}
	for _, host := range hosts {
		if !im.add(entry.value, profile.KeySecrets, name+"@"+host, "") {
			continue
		}
		brokered = true
		if !slices.ContainsFunc(allowed, func(domain string) bool {
			return domain == host || strings.HasPrefix(domain, "*.") && strings.HasSuffix(host, domain[1:])
		}) {
			im.notes.add(other, entry.value, "now reachable, since a secret's hosts count as allowed domains", host)
		}
	}
	if brokered {
		im.notes.add(other, entry.value, "brokered; sbx runs nothing while a secret has no value", name)
	}
	return brokered
}

// maskedFile masks a dotenv file in the workspace, and denies any other.
func (im *importer) maskedFile(entry credential, path string, allowed []string) {
	relative, inside := strings.CutPrefix(im.absolute(path), im.Workspace+"/")
	name := filepath.Base(path)
	if !inside || !strings.HasPrefix(name, ".env") && !strings.HasSuffix(name, ".env") || strings.ContainsAny(path, globCharacters) {
		im.globPath(entry.nameValue, profile.KeyDenyRead, path)
		im.notes.add(other, entry.value, "denied, since sbx masks only dotenv files in the workspace; a file that holds just a token can be a secret's file", entry.name)
		return
	}
	im.add(entry.value, profile.KeyMaskNames, "/"+names.Literal(relative), "")
	extract, _ := entry.field("extract")
	if key := regexp.MustCompile(`^(?:\(\?m\))?\^?(\w+)=\([^()|]*\)\$?$`).FindStringSubmatch(extract.String()); key != nil && im.secret(entry, key[1], allowed) {
		return
	}
	im.lose(entry.value, "masked, but sbx hides only the values that look like secrets, and brokers only the keys under secrets; check it with sbx exec -- cat FILE", entry.name)
}
