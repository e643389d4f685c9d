package toolchain

import (
	"cmp"
	"os"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

const corepackDownloads = "$COREPACK_HOME"

func configureNode(s *setup) {
	if s.Proxy != "" {
		s.env["NODE_USE_ENV_PROXY"] = "1"
	}
	if s.helpers != "" {
		preload := s.helpers + "/preload.cjs"
		if strings.ContainsAny(preload, ` "\`) {
			preload = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(preload) + `"`
		}
		s.extend("NODE_OPTIONS", " ", "--require "+preload)
	}
	// pnpm before 11 reads this spelling, of which npm would complain.
	if safefile.Exists(s.host.Workspace + "/pnpm-lock.yaml") {
		s.set("npm_config_store_dir", s.env["pnpm_config_store_dir"])
	}
	s.offerRegistry("BUN_CONFIG_REGISTRY", cmp.Or(tomlRegistry(s.copyable("~/.bunfig.toml")), settingValue(s.copyable("$NPM_CONFIG_USERCONFIG"), "registry")),
		"registry", "bunfig.toml", ".npmrc")
	s.offerRegistry("YARN_NPM_REGISTRY_SERVER", yamlValue(s.copyable("~/.yarnrc.yml"), "npmRegistryServer"), "npmRegistryServer", ".yarnrc.yml")
	s.linkCorepackDownloads()
	if len(s.ProtectedHooks) > 0 {
		s.tolerateHookInstallers()
	}
}

// linkCorepackDownloads lets pnpm and yarn start without a network.
func (s *setup) linkCorepackDownloads() {
	host := s.readable(corepackDownloads)
	if host == "" || !s.moved("COREPACK_HOME") {
		return
	}
	for _, manager := range []string{"/v1/npm", "/v1/pnpm", "/v1/yarn"} {
		versions, _ := os.ReadDir(host + manager)
		for _, version := range versions {
			s.link(host+manager+"/"+version.Name(), "corepack"+manager+"/"+version.Name())
		}
	}
	s.copyOnce(host+"/lastKnownGood.json", "corepack/lastKnownGood.json")
}

// tolerateHookInstallers lets the helpers send install scripts through sbx.
func (s *setup) tolerateHookInstallers() {
	if s.helpers == "" || s.Binary == "" {
		s.env["HUSKY"] = "0"
		return
	}
	s.env[HooksVariable] = strings.Join(s.ProtectedHooks, ":")
	s.env[BinaryVariable], s.env[HelpersVariable] = s.Binary, s.helpers
	// bash expands the value as if it stood in double quotes.
	if script := s.helpers + "/bash-env.sh"; !strings.ContainsAny(script, "$`\\") && s.env["BASH_ENV"] != script && s.hasBun() {
		if own := s.env["BASH_ENV"]; own != "" {
			s.env["SBX_BASH_ENV"] = own
		}
		s.env["BASH_ENV"] = script
	}
}

// hasBun spares everybody else a start-up file in every bash.
func (s *setup) hasBun() bool {
	for dir := range strings.SplitSeq(s.env["PATH"], ":") {
		if isProgram(cmp.Or(dir, ".") + "/bun") {
			return true
		}
	}
	// The project may bring its own, or fetch it with npx.
	return s.findInProject("bun.lock") != "" || s.findInProject("bun.lockb") != ""
}

// offerRegistry names the user's registry to a tool that cannot be pointed at a
// copy of its settings. The variable would outrank the project's own files, so it
// is left unset if one of them mentions key.
func (s *setup) offerRegistry(variable, registry, key string, projectFiles ...string) {
	if registry = withoutUserinfo(strings.Trim(registry, `"'`)); !strings.HasPrefix(registry, "http") || holdsCredential(registry) ||
		s.env[variable] != "" || s.get("npm_config_registry") != "" {
		return
	}
	for _, name := range projectFiles {
		if path := s.findInProject(name); path != "" {
			if content, _ := safefile.ReadFollowing(path, maxSettingsSize); settingValue(string(content), key)+yamlValue(string(content), key) != "" {
				return
			}
		}
	}
	s.env[variable] = registry
}

// tomlRegistry reads registry = "URL", and registry = { url = "URL", ... }.
func tomlRegistry(content string) string {
	if urls := urlsIn(settingValue(content, "registry")); len(urls) > 0 {
		return urls[0]
	}
	return ""
}

// withoutPrerelease is needed because bun spells that part of a version as a hash.
func withoutPrerelease(version string) string {
	return version[:strings.IndexAny(version+"-", "-+")]
}

// linkBunDownloads links the packages that bun.lock names. A directory in bun's
// cache is named NAME@VERSION@@ and then after its registry.
func linkBunDownloads(s *setup, host, lock string) {
	for _, scope := range append([]string{""}, namesIn(host)...) {
		if scope != "" && scope[0] != '@' {
			continue
		}
		for _, name := range namesIn(host + "/" + scope) {
			name = strings.TrimPrefix(scope+"/"+name, "/")
			id, _, isPackage := strings.Cut(name, "@@")
			if at := strings.LastIndexByte(id, '@'); isPackage && at > 0 && strings.Contains(lock, `"`+id[:at]+withoutPrerelease(id[at:])) {
				s.link(host+"/"+name, "bun/"+name)
			}
		}
	}
}
