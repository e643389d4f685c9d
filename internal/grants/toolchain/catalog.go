package toolchain

// catalog lists the toolchains; git has a package of its own, gitrepo. Entries
// hold no map and call no function, so the linker lays them out and a run
// builds nothing.
var catalog = [...]*toolchain{&common, &golang, &node, &python, &rust, &java, &dotnet, &ruby, &cFamily}

// common holds what serves several languages.
var common = toolchain{
	defaults: []variable{
		{"XDG_CONFIG_HOME", "~/.config"}, {"XDG_DATA_HOME", "~/.local/share"}, {"XDG_CACHE_HOME", "~/.cache"},
		{"XDG_STATE_HOME", "~/.local/state"}, {"ASDF_DATA_DIR", "~/.asdf"}, {"MISE_DATA_DIR", "$XDG_DATA_HOME/mise"},
	},
	installs: []install{
		{root: "$ASDF_DATA_DIR", parts: []string{".", "~/.tool-versions", "~/.asdfrc"}},
		{root: "$MISE_DATA_DIR", parts: []string{".", "~/.tool-versions", "$XDG_STATE_HOME/mise/trusted-configs"}},
		{root: "/home/linuxbrew/.linuxbrew"},
		{root: "~/.linuxbrew"},
		{root: "~/.pixi", parts: []string{"bin", "envs"}},
	},
	settings: []settings{{path: "$XDG_CONFIG_HOME/mise/config.toml", open: true}},
	caches:   []variable{{"XDG_CACHE_HOME", "xdg"}},
	// With namespaces chown fails with an error that fakeroot does not expect.
	variables: []variable{{"FAKEROOTDONTTRYCHOWN", "1"}},
	configure: moveStateAndData,

	proxyVariables: []string{"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"},
}

var golang = toolchain{
	name:      "Go",
	markers:   []string{"go.mod", "go.work"},
	defaults:  []variable{{"GOPATH", "~/go"}, {"GOMODCACHE", "$GOPATH/pkg/mod"}, {"GOENV", userConfig + "/go/env"}},
	installs:  []install{{root: "$GOPATH/bin"}, {root: "~/.goenv"}, {root: "~/.gvm"}},
	prefixes:  []string{"$GOROOT"},
	downloads: []string{goDownloads},
	settings: []settings{{
		path: "$GOENV", commands: []string{"go"}, open: true,
		variable: "GOENV", keep: "go* cgo_* cc cxx ar pkg_config",
	}},
	caches:     []variable{{"GOCACHE", "go-build"}, {"GOPATH", "go"}, {"GOMODCACHE", "go/pkg/mod"}, {"GOBIN", "go/bin"}},
	open:       openGoReleases,
	configure:  configureGo,
	registries: []registryQuery{{tool: "go", args: []string{"go", "env", "GOPROXY", "GOSUMDB"}, parse: goRegistries}},
}

var node = toolchain{
	name:    "Node",
	markers: []string{"package.json"},
	defaults: []variable{
		{"NVM_DIR", "~/.nvm"}, {"VOLTA_HOME", "~/.volta"}, {"FNM_DIR", "$XDG_DATA_HOME/fnm"}, {"NODENV_ROOT", "~/.nodenv"},
		{"PNPM_HOME", pnpmHome}, {"BUN_INSTALL", "~/.bun"}, {"NPM_CONFIG_USERCONFIG", "~/.npmrc"},
		{"COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"}, {"npm_config_cache", "~/.npm"},
		{"YARN_GLOBAL_FOLDER", "~/.yarn/berry"}, {"BUN_INSTALL_CACHE_DIR", "$BUN_INSTALL/install/cache"},
	},
	installs: []install{
		{root: "$NVM_DIR"}, {root: "$VOLTA_HOME"}, {root: "$FNM_DIR"}, {root: "~/.fnm"}, {root: "$NODENV_ROOT"},
		{root: "$PNPM_HOME"},
		{root: "$BUN_INSTALL", parts: []string{"bin", "install/global"}},
		{root: "~/.yarn", parts: []string{"bin", "lib", "package.json", "$XDG_CONFIG_HOME/yarn/global"}},
	},
	downloads: []string{corepackDownloads},
	locked: []lockedCache{
		{path: "$npm_config_cache/_cacache/content-v2", lock: "package-lock.json", variable: "SBX_HOST_NPM", into: "npm_config_cache"},
		// The rest of pnpm's store has clones, and directories named after URLs.
		{path: "$PNPM_HOME/store", parts: []string{"v10/index", "v10/files"}, lock: "pnpm-lock.yaml", variable: "SBX_HOST_PNPM", into: "pnpm_config_store_dir"},
		{path: yarnCache + "/v6", lock: "yarn.lock", variable: "SBX_HOST_YARN", into: "XDG_CACHE_HOME", hide: hideYarnClones},
		{path: "$YARN_GLOBAL_FOLDER/cache", lock: "yarn.lock", variable: "SBX_HOST_YARN_BERRY", into: "YARN_GLOBAL_FOLDER"},
		{path: "$BUN_INSTALL_CACHE_DIR", lock: "bun.lock", dir: "bun", bring: linkBunDownloads, into: "BUN_INSTALL_CACHE_DIR", hide: hideBunClones},
	},
	settings: []settings{
		{
			path: "$NPM_CONFIG_USERCONFIG", commands: []string{"npm", "npx", "pnpm", "pnpx", "yarn", "bun", "bunx", "corepack"},
			variable: "npm_config_userconfig", authorities: "cafile",
			keep: "registry @*:registry ignore-scripts allow-* min*-release-age* before audit audit-level fund save-* " +
				"legacy-peer-deps strict-* engine-strict omit* include prefer-* offline fetch-* loglevel progress cafile " +
				"nodedir python yes package-lock lockfile-version install-* init-* node-linker auto-install-peers",
		},
		{path: "$XDG_CONFIG_HOME/pnpm/rc", commands: []string{"pnpm", "pnpx"}, open: true},
		{path: "~/.yarnrc", commands: []string{"yarn"}, open: true},
		{path: "~/.yarnrc.yml", commands: []string{"yarn"}},
		{path: "~/.bunfig.toml", commands: []string{"bun", "bunx"}},
	},
	caches: []variable{
		{"npm_config_cache", "npm"}, {"pnpm_config_store_dir", "pnpm-store"}, {"PNPM_HOME", "pnpm"}, {"YARN_GLOBAL_FOLDER", "yarn"},
		{"BUN_INSTALL_CACHE_DIR", "bun"}, {"COREPACK_HOME", "corepack"}, {"DENO_DIR", "deno"},
	},
	variables:      []variable{{"npm_config_update_notifier", "false"}},
	proxyVariables: []string{"YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"},
	configure:      configureNode,
	registries: []registryQuery{
		{tool: "npm", args: []string{"npm", "config", "list", "--json"}, parse: npmRegistries},
		{tool: "pnpm", args: []string{"pnpm", "config", "get", "registry"}, when: "pnpm-lock.yaml"},
		{tool: "yarn", args: []string{"yarn", "config", "get", "registry"}, otherwise: []string{"yarn", "config", "get", "npmRegistryServer"}, when: "yarn.lock"},
		{tool: "yarn", read: yarnRegistries, when: "yarn.lock"},
		{tool: "bun", read: bunRegistries, when: "bun.lock*"},
	},
}

var python = toolchain{
	name:    "Python",
	markers: []string{"pyproject.toml", "requirements*.txt", "setup.py", "Pipfile"},
	defaults: []variable{
		{"PYENV_ROOT", "~/.pyenv"}, {"PIPX_HOME", "$XDG_DATA_HOME/pipx"}, {"PIP_CONFIG_FILE", "$XDG_CONFIG_HOME/pip/pip.conf"},
		{"UV_PYTHON_INSTALL_DIR", "$XDG_DATA_HOME/uv/python"}, {"POETRY_CONFIG_DIR", userConfig + "/pypoetry"},
	},
	installs: []install{
		{root: "$PYENV_ROOT"}, {root: "$PIPX_HOME"}, {root: "~/.local/pipx"},
		{root: "$XDG_DATA_HOME/uv/tools"}, {root: "$XDG_DATA_HOME/pypoetry"},
	},
	prefixes: []string{"$VIRTUAL_ENV"},
	// A project's .venv links here, and a link in the workspace opens nothing.
	downloads: []string{"$UV_PYTHON_INSTALL_DIR"},
	configure: configurePython,
	open:      openWheelhouses,
	settings: []settings{
		{path: "~/.pip/pip.conf", commands: []string{"pip", "pip3"}, variable: "PIP_CONFIG_FILE", keep: pipKeys, authorities: "cert"},
		{path: "$PIP_CONFIG_FILE", commands: []string{"pip", "pip3"}, variable: "PIP_CONFIG_FILE", keep: pipKeys, authorities: "cert"},
		{path: "$XDG_CONFIG_HOME/uv/uv.toml", commands: []string{"uv", "uvx"}, open: true},
		{path: "$POETRY_CONFIG_DIR/auth.toml", commands: []string{"poetry"}},
	},
	caches: []variable{
		{"PIP_CACHE_DIR", "pip"}, {"UV_CACHE_DIR", "uv"}, {"UV_TOOL_DIR", "uv-tools"}, {"POETRY_CACHE_DIR", "poetry"},
	},
	variables:  []variable{{"PIP_DISABLE_PIP_VERSION_CHECK", "1"}},
	registries: []registryQuery{{tool: "pip", args: []string{"python3", "-c", pipQuery}}, {tool: "uv", read: uvRegistries}},
}

const pipKeys = "index-url extra-index-url no-index find-links trusted-host cert timeout retries require-* only-binary no-binary prefer-binary"

var rust = toolchain{
	name:     "Rust",
	markers:  []string{"Cargo.toml"},
	defaults: []variable{{"CARGO_HOME", "~/.cargo"}, {"RUSTUP_HOME", "~/.rustup"}},
	installs: []install{{root: "$CARGO_HOME/bin"}},
	// PATH need not lead here: rustup itself may be the system's.
	downloads: []string{"$RUSTUP_HOME"},
	settings: []settings{
		{path: "$CARGO_HOME/config.toml", commands: []string{"cargo"}, open: true},
		{path: "$CARGO_HOME/config", commands: []string{"cargo"}, open: true},
		{path: "$CARGO_HOME/credentials.toml", commands: []string{"cargo"}},
	},
	caches: []variable{{"CARGO_HOME", "cargo"}},
	// This outranks a company proxy in config.toml, to which sbx's is chained.
	proxyVariables: []string{"CARGO_HTTP_PROXY"},
	configure:      configureRust,
	registries:     []registryQuery{{tool: "cargo", read: cargoRegistries}},
}

var java = toolchain{
	name:     "Java",
	markers:  []string{"pom.xml", "build.gradle*", "settings.gradle*"},
	defaults: []variable{{"SDKMAN_DIR", "~/.sdkman"}, {"GRADLE_USER_HOME", "~/.gradle"}},
	installs: []install{{root: "$SDKMAN_DIR/candidates"}, {root: "~/.jenv"}, {root: "~/.jdks"}},
	prefixes: []string{"$JAVA_HOME"},
	downloads: []string{
		mavenDownloads, gradleDownloads + "/modules-2", "$GRADLE_USER_HOME/wrapper/dists",
	},
	settings: []settings{
		{path: mavenSettingsFile, commands: []string{"mvn", "mvnw"}},
		{path: "$GRADLE_USER_HOME/gradle.properties", commands: []string{"gradle", "gradlew"}},
	},
	caches:     []variable{{"GRADLE_USER_HOME", "gradle"}, {"MAVEN_USER_HOME", "m2"}},
	configure:  configureJava,
	registries: []registryQuery{{tool: "Maven", read: mavenRegistries}},
}

var dotnet = toolchain{
	name:      ".NET",
	markers:   []string{"*.sln", "*.slnx", "*.csproj", "*.fsproj", "global.json"},
	defaults:  []variable{{"NUGET_PACKAGES", "~/.nuget/packages"}},
	installs:  []install{{root: "~/.dotnet", parts: []string{"dotnet", "host", "shared", "sdk", "sdk-manifests", "packs", "templates", "metadata", "tools"}}},
	prefixes:  []string{"$DOTNET_ROOT"},
	downloads: []string{"$NUGET_PACKAGES", nugetMigrations},
	settings:  []settings{{path: nugetSettingsFile, commands: []string{"dotnet"}}},
	caches: []variable{
		{"DOTNET_CLI_HOME", "dotnet"}, {"NUGET_PACKAGES", "nuget/packages"}, {"NUGET_HTTP_CACHE_PATH", "nuget/http"},
		{"NUGET_PLUGINS_CACHE_PATH", "nuget/plugins"}, {"NUGET_SCRATCH", "nuget/scratch"},
	},
	// Build servers would only be ended with the run.
	variables: []variable{
		{"DOTNET_CLI_TELEMETRY_OPTOUT", "1"}, {"DOTNET_NOLOGO", "1"}, {"DOTNET_GENERATE_ASPNET_CERTIFICATE", "false"},
		{"DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK", "true"}, {"DOTNET_ADD_GLOBAL_TOOLS_TO_PATH", "false"},
		{"DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "true"}, {"MSBUILDDISABLENODEREUSE", "1"}, {"UseSharedCompilation", "false"},
	},
	configure:  configureDotnet,
	registries: []registryQuery{{tool: "NuGet", args: []string{"dotnet", "nuget", "list", "source", "--format", "short"}, parse: nugetRegistries}},
}

var ruby = toolchain{
	name:      "Ruby",
	markers:   []string{"Gemfile", "*.gemspec"},
	defaults:  []variable{{"RBENV_ROOT", "~/.rbenv"}},
	installs:  []install{{root: "$RBENV_ROOT"}, {root: "~/.rubies"}, {root: "~/.rvm", parts: []string{"bin", "rubies", "gems"}}},
	downloads: []string{"$GEM_HOME", "~/.gem/ruby", "$XDG_DATA_HOME/gem/ruby"},
	settings: []settings{
		{path: "~/.gemrc", commands: []string{"gem"}, open: true},
		{path: bundlerSettingsFile, commands: []string{"bundle", "bundler"}},
	},
	caches:     []variable{{"GEM_HOME", "gem"}, {"GEM_SPEC_CACHE", "gem-specs"}, {"BUNDLE_USER_CACHE", "bundle/cache"}, {"BUNDLE_USER_PLUGIN", "bundle/plugin"}},
	configure:  configureRuby,
	registries: []registryQuery{{tool: "gem", args: []string{"gem", "sources", "--list"}}, {tool: "Bundler", read: bundlerRegistries}},
}

var cFamily = toolchain{
	name:    "C",
	markers: []string{"CMakeLists.txt", "meson.build", "configure.ac", "*.c", "*.cc", "*.cpp"},
	caches: []variable{
		{"CCACHE_DIR", "ccache"}, {"CCACHE_TEMPDIR", "ccache/tmp"}, {"SCCACHE_DIR", "sccache"},
		{"CLANG_MODULE_CACHE_PATH", "clang-modules"}, {"CONAN_HOME", "conan"},
	},
}
