package toolchain

import (
	"os"
	"strings"

	"github.com/sbx-run/sbx/internal/hostfs"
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
	if hostfs.Exists(s.host.Workspace + "/pnpm-lock.yaml") {
		s.set("npm_config_store_dir", s.env["pnpm_config_store_dir"])
	}
	s.linkCorepackDownloads()
	if s.HooksGuarded {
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

// tolerateHookInstallers keeps a package's install scripts from failing because
// they cannot set up git hooks. It must touch no other command: HUSKY=0 would
// also turn off the hooks that are already there.
func (s *setup) tolerateHookInstallers() {
	if s.helpers == "" {
		s.env["HUSKY"] = "0"
		return
	}
	s.env["SBX_HOOKS_GUARDED"] = "1"
	npmrc, _ := hostfs.ReadFile(s.host.Workspace+"/.npmrc", maxSettingsSize)
	if s.get("npm_config_script_shell") == "" && !strings.Contains(string(npmrc), "script-shell") && !strings.Contains(s.read(s.expand("$NPM_CONFIG_USERCONFIG")), "script-shell") {
		s.set("npm_config_script_shell", s.helpers+"/sh")
	}
}
