#!/usr/bin/env bash
# install.sh DIR [node] puts the tools that the integration tests run in DIR, each
# with a directory of its own for PATH. With "node" it leaves out conda-forge's.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"

# offer TOOL PROGRAM TARGET
offer() {
	mkdir -p "path/$1"
	ln -sfn "$PWD/$3" "path/$1/$2"
}

# install_from_npm MANIFEST DIR
install_from_npm() {
	! cmp -s "$here/$1" "$2/installed.json" || return 0
	mkdir -p "$2"
	cp "$here/$1" "$2/package.json"
	# The scripts of half of these would set up git hooks.
	(cd "$2" && npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts)
	cp "$here/$1" "$2/installed.json"
}

install_from_npm package.json npm
install_from_npm libraries.json libraries
modules=npm/node_modules
offer pnpm pnpm $modules/pnpm/bin/pnpm.cjs
offer yarn1 yarn $modules/yarn1/bin/yarn.js
offer yarn4 yarn $modules/yarn4/bin/yarn.js
offer esbuild esbuild $modules/esbuild/bin/esbuild
offer vite vite $modules/vite/bin/vite.js
buns=("$modules"/@oven/bun-*/bin/bun)
offer bun bun "${buns[0]}"
[ "${2-}" != node ] || exit 0

if [ ! -s conda/conda-meta/history ]; then
	micromamba create -y -q -p "$PWD/conda" -c conda-forge gradle=9 maven=3.9 uv poetry=2
fi
for tool in gradle uv poetry; do
	offer $tool $tool conda/bin/$tool
done
offer maven3.9 mvn conda/bin/mvn
