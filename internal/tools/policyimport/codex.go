package policyimport

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
)

func (im *importer) codex() {
	im.selectCodexProfile()
	mode, from := im.choice("sandbox_mode", "", "read-only", "workspace-write", "danger-full-access")
	permissions, isNamed := im.take("default_permissions")
	if im.Replacing && isNamed {
		mode = ""
	}
	switch {
	case mode == "" && isNamed:
		im.codexPermissions(permissions)
	case mode == "read-only":
		im.add(from, profile.KeyUse, string(profile.PresetReadOnly), "")
	case mode == "danger-full-access":
		im.note(from, sandboxIsOff)
	default:
		if mode == "" {
			im.note(im.root, "with no sandbox_mode this takes workspace-write, as Codex does in a project that you trust")
		}
		im.codexWorkspaceWrite()
	}
	if mode != "" && isNamed {
		im.lose(permissions, "not imported: Codex ignores it while sandbox_mode is set; remove that and import again", permissions.String())
	}
	im.finishPaths()
	switch policy, _ := im.take("approval_policy"); policy.String() {
	case "untrusted":
		im.add(policy, profile.KeyCommandDefault, "ask", "Codex asks about all but a few commands that only read")
	case "on-request", "on-failure":
		im.add(policy, profile.KeyElevateAll, "true", "Codex can ask to leave its sandbox")
	}
	if !im.Replacing { // Codex applies these with or without its sandbox
		im.codexEnvironment()
		im.noteRest("shell_environment_policy.", "approval_policy.")
	}
}

// selectCodexProfile lays the table that "profile" names over the top level.
func (im *importer) selectCodexProfile() {
	name, _ := im.take("profile")
	prefix := "profiles." + name.String() + "."
	for _, v := range im.rest([]string{prefix}) {
		im.byKey[strings.TrimPrefix(v.key, prefix)], _ = im.take(v.key)
	}
	for _, v := range im.rest([]string{"profiles."}) {
		if other, key, _ := strings.Cut(strings.TrimPrefix(v.key, "profiles."), "."); strings.HasPrefix(key, "sandbox_") || key == "default_permissions" {
			im.skip(value{source: v.source, key: "profiles"}, other, `only the one that "profile" names is in force`)
		}
	}
}

func (im *importer) codexWorkspaceWrite() {
	const block = "sandbox_workspace_write."
	im.protectCodexFolders(".", nil)
	for _, root := range im.list(block + "writable_roots") {
		im.literalPath(root, profile.KeyAllowWrite, root.String())
		im.protectCodexFolders(root.String(), nil)
	}
	for _, key := range []string{"exclude_slash_tmp", "exclude_tmpdir_env_var"} {
		if on, from, _ := im.flag(block+key, false); on {
			im.note(from, ownTemp)
		}
	}
	if on, from, _ := im.flag(block+"network_access", false); on {
		im.codexNetwork(from, nil)
	}
	im.noteRest(block)
}

// protectCodexFolders keeps read-only what Codex does in a writable root, unless a
// rule names it.
func (im *importer) protectCodexFolders(root string, named map[string]value) {
	for _, name := range []string{".git", ".agents", ".codex"} {
		path := strings.TrimSuffix(root, "/") + "/" + name
		if _, isNamed := named[im.absolute(path)]; isNamed || im.Replacing || root != "." && !safefile.Exists(im.absolute(path)) {
			continue
		}
		im.add(im.root, profile.KeyDenyWrite, path, map[bool]string{true: "as in Codex; remove this line to let commands commit", false: "as in Codex"}[name == ".git"])
		im.literalPath(im.root, profile.KeyDenyWrite, path)
	}
}

// codexNetwork translates a network that is turned on, with a profile's rules for domains.
func (im *importer) codexNetwork(from value, domains []member) {
	filters, _, _ := im.flag("features.network_proxy", false)
	filters, _, _ = im.flag("features.network_proxy.enabled", filters)
	features, _ := im.root.field("features")
	proxy, _ := features.field("network_proxy")
	general, _ := proxy.field("domains")
	switch domains = append(general.members(), domains...); {
	case len(domains) == 0 && !filters:
		im.add(from, profile.KeyUnrestricted, "true", "Codex leaves the network open; allowedDomains is safer")
	case !filters:
		im.note(from, "sbx enforces the list of domains, which Codex ignores unless features.network_proxy is on")
	}
	for _, rule := range domains {
		key := map[string]profile.Key{"allow": profile.KeyAllowedDomains, "deny": profile.KeyDeniedDomains}[rule.String()]
		if key == "" {
			im.wrongType(rule.value, `"allow" or "deny"`)
			return
		}
		domain := rule.name
		if bare, ok := strings.CutPrefix(domain, "**."); ok {
			im.add(rule.value, key, bare, "")
			domain = domain[1:]
		}
		im.add(rule.value, key, domain, "")
	}
}

// codexChain returns a permission profile after those that it extends, and the
// built-in one that they start from, if any.
func (im *importer) codexChain(name value) (chain []value, builtin string) {
	const maxChain = 10
	all, _ := im.root.field("permissions")
	for name.String() != "" && name.String()[0] != ':' {
		table, ok := all.field(name.String())
		if !ok || len(chain) == maxChain {
			im.fail(name, errors.New("the file has no such permission profile, or the profiles extend each other in a circle; correct the name"))
			return nil, ""
		}
		table.key = "permissions." + name.String()
		chain = append([]value{table}, chain...)
		name, _ = table.field("extends")
	}
	return chain, name.String()
}

func (im *importer) codexPermissions(name value) {
	chain, builtin := im.codexChain(name)
	if !slices.Contains([]string{"", ":read-only", ":workspace"}, builtin) {
		im.note(name, "%s: %s", builtin, sandboxIsOff)
	}
	roots := []string{"."}
	var files, domains []member
	var online value
	for _, table := range chain {
		for _, root := range table.section("workspace_roots") {
			if on, _ := root.boolean(); on {
				roots = append(roots, root.name)
			}
		}
		files = append(files, table.section("filesystem")...)
		for _, setting := range table.section("network") {
			switch on, _ := setting.boolean(); {
			case setting.name == "enabled":
				online = setting.value
			case setting.name == "domains":
				domains = append(domains, setting.members()...)
			case on || setting.String() != "" || len(setting.members()) > 0:
				im.lose(setting.value, "not imported: sbx has no such setting", setting.name)
			}
		}
	}
	if on, _ := online.boolean(); on {
		im.codexNetwork(online, domains)
	}
	im.codexFiles(roots, files, builtin != "" && builtin != ":read-only")
}

// section returns the members of a table's table.
func (v value) section(name string) []member {
	table, _ := v.field(name)
	table.key += "." + name
	return table.members()
}

// codexFiles translates the entries of filesystem tables. For one path the last counts.
func (im *importer) codexFiles(roots []string, entries []member, rootsAreWritable bool) {
	const maxRules = 100_000
	access, spelled := map[string]value{}, map[string]string{}
	set := func(path string, to value) { access[im.absolute(path)], spelled[im.absolute(path)] = to, path }
	for _, entry := range entries {
		bases := []string{entry.name}
		switch {
		case entry.name == ":workspace_roots" || entry.name == ":project_roots":
			bases = roots
		case entry.name == ":root" && entry.String() != "write", entry.name == ":minimal", entry.name == "glob_scan_max_depth":
			continue // the system is readable and home is not, as the policy's heading says
		case entry.name == ":tmpdir" || entry.name == ":slash_tmp":
			im.notes.add(other, entry.value, ownTemp, entry.name)
			continue
		case strings.HasPrefix(entry.name, ":"):
			im.lose(entry.value, "not imported: sbx has no such place; name the paths", entry.name)
			continue
		}
		below := entry.members()
		if len(bases)*len(below)+len(access) > maxRules {
			im.fail(entry.value, errors.New("the rules for all workspace roots together are over the limit of 100,000; remove some"))
			return
		}
		for _, base := range bases {
			if entry.json.Value.Kind() != '{' {
				set(base, entry.value)
			}
			for _, inner := range below {
				set(rebase(inner.name, base), inner.value)
			}
		}
	}
	for _, root := range roots {
		if own, isSet := access[im.absolute(root)]; isSet && own.String() == "write" || !isSet && rootsAreWritable {
			im.literalPath(im.root, profile.KeyAllowWrite, root)
			im.protectCodexFolders(root, access)
		}
	}
	var readOnly []pathEntry
	for _, path := range slices.Sorted(maps.Keys(access)) {
		from := access[path].saying(spelled[path])
		switch access[path].String() {
		case "write":
			im.globPath(from, profile.KeyAllowWrite, spelled[path])
		case "deny", "none":
			im.globPath(from, profile.KeyDenyRead, spelled[path])
		case "read":
			readOnly = append(readOnly, pathEntry{from: from, path: spelled[path]})
		default:
			im.wrongType(from, `"read", "write" or "deny"`)
		}
	}
	first := len(im.paths)
	for _, e := range readOnly {
		if strings.ContainsAny(strings.TrimSuffix(e.path, "/**"), globCharacters) {
			im.globPath(e.from, profile.KeyDenyWrite, e.path)
		} else {
			im.globPath(e.from, profile.KeyAllowRead, e.path)
		}
	}
	im.keepReadOnly(first, im.writesWorkspace())
	if !im.writesWorkspace() {
		im.add(im.root, profile.KeyUse, string(profile.PresetReadOnly), "the profile does not make the workspace writable")
	}
}

func (im *importer) codexEnvironment() {
	const block = "shell_environment_policy."
	inherit, from := im.choice(block+"inherit", "all", "core", "none")
	only := im.list(block + "include_only")
	if inherit != "all" || len(only) > 0 {
		im.add(from, profile.KeyEnvInherit, "minimal", "")
	}
	// Codex ignores letter case in these patterns, and sbx does not.
	for _, entry := range only {
		if inherit == "all" {
			im.add(entry, profile.KeyEnvAllow, strings.ToUpper(entry.String()), "")
		}
	}
	for _, entry := range im.list(block + "exclude") {
		if strings.ContainsAny(entry.String(), "?[") {
			im.leaveOut(entry, profile.KeyEnvDeny, entry.String(), "a pattern for variables can hold only *")
			continue
		}
		im.add(entry, profile.KeyEnvDeny, strings.ToUpper(entry.String()), "")
		im.add(entry, profile.KeyEnvDeny, strings.ToLower(entry.String()), "")
	}
	for _, v := range im.rest([]string{block + "set."}) {
		im.take(v.key)
		name := strings.TrimPrefix(v.key, block+"set.")
		if v.key = block + "set"; profile.LooksSecret(name, v.String()) {
			im.skip(v, name, "it looks like a secret, which does not belong in a policy; name it under secrets or env.allow")
		} else {
			im.add(v, profile.KeyEnvSet, name+"="+v.String(), "")
		}
	}
}
