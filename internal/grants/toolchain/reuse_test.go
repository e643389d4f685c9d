package toolchain

import (
	"maps"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile/access"
)

func TestReusedCachesKeepCredentialsClosed(t *testing.T) {
	s := newSite(t, `file app/bun.lock app/yarn.lock app/pnpm-lock.yaml
		clone() { file "$1"; echo "url = https://$2git.example.com/x" >"$1"; }
		clone bun/a.git/config me:SECRET@; clone bun/b.git/config; clone yarn/.tmp/a/.git/config SECRET@
		clone yarn/npm-a-b/node_modules/@a/b/.yarn-metadata.json SECRET@; clone yarn/npm-c/node_modules/c/.yarn-metadata.json
		file bun/leaf@1.0.0@@@1/index.js yarn/npm-leaf/x pnpm/store/v10/files/x pnpm/store/v10/index/x pnpm/store/v10/tmp/a/.git/config`,
		"BUN_INSTALL_CACHE_DIR=~/bun", "PNPM_HOME=~/pnpm")
	yarn := s.tools().expand(yarnCache)
	s.sh("mkdir -p '" + yarn + "'; mv yarn '" + yarn + "/v6'")
	files := s.files()
	for path, want := range map[string]bool{
		"~/bun/a.git/config": false, "~/bun/b.git/config": true, "~/bun/leaf@1.0.0@@@1/index.js": true,
		yarn + "/v6/.tmp/a/.git/config": false, yarn + "/v6/npm-leaf/x": true,
		yarn + "/v6/npm-a-b/node_modules/@a/b/.yarn-metadata.json": false, yarn + "/v6/npm-c/node_modules/c/.yarn-metadata.json": true,
		"~/pnpm/store/v10/tmp/a/.git/config": false, "~/pnpm/store/v10/files/x": true, "~/pnpm/store/v10/index/x": true,
	} {
		if got := files.Decide(access.Read, s.tools().expand(path)).Allowed; got != want {
			t.Errorf("read %s: allowed = %v", path, got)
		}
	}
	if got := s.configure()["SBX_HOST_PNPM"]; got != s.home+"/pnpm/store" {
		t.Errorf("pnpm reuses %q", got)
	}
}

func TestACacheThatTheUserPlacedGetsNothingOfTheHosts(t *testing.T) {
	for setting, want := range map[string]bool{"CI=1": true, "NPM_CONFIG_CACHE=~/app/.npm": false, "npm_config_cache=.npm": false} {
		s := newSite(t, `file .npm/_cacache/content-v2/x app/package-lock.json`, setting)
		if got := s.configure()["SBX_HOST_NPM"]; (got != "") != want {
			t.Errorf("with %s, npm reuses %q", setting, got)
		}
	}
}

func TestKeysInURLsAreNotCopied(t *testing.T) {
	s := newSite(t, `file .m2/settings.xml .nuget/NuGet/NuGet.Config
		echo '<settings><mirrors><mirror><url>https://a.example.com/?private_token=XYZZY</url></mirror><mirror><url>https://kept.example.com</url></mirror></mirrors>
			<profiles><profile><repositories><repository><url>https://a.example.com/?apikey=XYZZY</url></repository></repositories></profile></profiles></settings>' >.m2/settings.xml
		echo '<configuration><packageSources><add key="a" value="https://a.example.com/F/x/auth/XYZZY/index.json"/>
			<add key="b" value="https://me:XYZZY@kept.example.com"/></packageSources></configuration>' >.nuget/NuGet/NuGet.Config
		echo 'registry=https://me:XYZZY/XYZZY@kept.example.com:8443/@scope/' >.npmrc`)
	npmrc, data := s.configure()["npm_config_userconfig"], s.cache().Data()
	for _, path := range []string{npmrc, data + "/m2-home/.m2/settings.xml", data + "/dotnet/.nuget/NuGet/NuGet.Config"} {
		if got := s.sh("cat '" + path + "'"); strings.Contains(got, "XYZZY") || !strings.Contains(got, "https://kept.example.com") {
			t.Errorf("copied %s", got)
		}
	}
}

func TestCopiedSettingsLeaveGrantsAndChoicesWorking(t *testing.T) {
	s := newSite(t, `file .m2/repository/x .m2/toolchains.xml poetry/config.toml; echo jdks >.m2/toolchains.xml`, "POETRY_CONFIG_DIR=~/poetry")
	env := s.configure(
		access.Rule{Path: s.home + "/.m2/toolchains.xml", Effect: access.AllowRead, Class: access.Named},
		access.Rule{Path: s.home + "/poetry", Effect: access.AllowWrite, Class: access.Named})
	if got := s.sh("cat '" + s.cache().Data() + "/m2-home/.m2/toolchains.xml'"); got != "jdks\n" {
		t.Errorf("Maven's toolchains are %q", got)
	}
	if got := env["POETRY_CONFIG_DIR"]; got != s.home+"/poetry" {
		t.Errorf("Poetry is sent to %s", got)
	}
	s.env["MAVEN_OPTS"] = "-Duser.home=/var/maven"
	if got := s.configure()["MAVEN_OPTS"]; got != s.env["MAVEN_OPTS"] {
		t.Errorf("MAVEN_OPTS = %q", got)
	}
	for path, want := range map[string]bool{`"vendor/bundle"`: true, `"~/.gems"`: false, "/home/dev/gems": false} {
		if got := keepBundlerSettings("BUNDLE_PATH: " + path + "\n"); (got != "") != want {
			t.Errorf("of BUNDLE_PATH %s, %q is kept", path, got)
		}
	}
}

func TestBashEnvIsOnlyForBunAndGoesUnnoticed(t *testing.T) {
	s := newSite(t, `mkdir bin; echo 'own=read' >own.sh`, "PATH=~/bin", "BASH_ENV=~/own.sh")
	configure := func() map[string]string {
		env := maps.Clone(s.env)
		s.tools().Configure(env, Run{Files: s.files(), Cache: s.cache(), TempDir: "/tmp", ProtectedHooks: []string{".git/hooks"}, Binary: "/bin/sbx"})
		return env
	}
	if got := configure()["BASH_ENV"]; got != s.env["BASH_ENV"] {
		t.Errorf("without bun, BASH_ENV = %s", got)
	}
	s.sh("program bin/bun")
	env := configure()
	if env["BASH_ENV"] == s.env["BASH_ENV"] {
		t.Fatal("with bun, BASH_ENV is not set")
	}
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	for flags, want := range map[string]string{"-c": "read\n", "-euxc": "+ echo read\nread\n"} {
		cmd := exec.Command("bash", flags, "echo $own${sbx_options-}${sbx_file-}")
		cmd.Env = []string{"BASH_ENV=" + env["BASH_ENV"], "SBX_BASH_ENV=" + env["SBX_BASH_ENV"]}
		if got, err := cmd.CombinedOutput(); string(got) != want {
			t.Errorf("bash %s: %q, %v", flags, got, err)
		}
	}
}
