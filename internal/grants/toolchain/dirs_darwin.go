package toolchain

// userConfig is where Go's and Rust's standard libraries put configuration.
const userConfig = "~/Library/Application Support"

const yarnCache, pnpmHome = "~/Library/Caches/Yarn", "~/Library/pnpm"
