#!/usr/bin/env bash
# install.sh DIR [AGENT...] installs coding agents for the tests, each in
# DIR/AGENT with its program in DIR/AGENT/bin. The default is all of them.
set -euo pipefail
versions=$(cd "$(dirname "$0")" && pwd)/versions
dir=$1
shift
[ $# -gt 0 ] || set -- $(awk '!/^#/ { print $1 }' "$versions")
platform=$(node -p 'process.platform + "-" + process.arch')
umask 022

for agent; do
	read -r package program < <(awk -v agent="$agent" '$1 == agent { print $2, $3 }' "$versions") ||
		{ echo "$agent is not in $versions" >&2; exit 1; }
	[ "$(cat "$dir/$agent/installed" 2>/dev/null)" != "$package" ] || continue
	mkdir -p "$dir/$agent/bin"
	# No scripts: some start the agent, which must run only where it has no network.
	npm install --prefix "$dir/$agent" --silent --no-audit --no-fund --no-package-lock --ignore-scripts "$package"
	ln -sfn "../node_modules/${program//PLATFORM/$platform}" "$dir/$agent/bin/$agent"
	test -x "$dir/$agent/bin/$agent" || { echo "$package has no $program" >&2; exit 1; }
	echo "$package" > "$dir/$agent/installed"
done
