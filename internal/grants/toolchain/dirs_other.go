//go:build !darwin

package toolchain

// userConfig is where Go's and Rust's standard libraries put configuration.
const userConfig = "$XDG_CONFIG_HOME"

const yarnCache, pnpmHome = "$XDG_CACHE_HOME/yarn", "$XDG_DATA_HOME/pnpm"
