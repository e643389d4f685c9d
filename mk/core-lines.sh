#!/usr/bin/env bash
# Prints the lines of each package of the trusted core that is linked into sbx, on
# Linux or macOS. Comments and blank lines count; tests and generated files do not.
set -euo pipefail
cd "$(dirname "$0")/.."

go=${GO:-go}
module=$("$go" list -m)
core=$(awk '$1 == "core" { for (i = 2; i <= NF; i++) print $i }' integration/structure/layers.txt | paste -sd '|' -)

for system in linux darwin; do
	GOOS=$system "$go" list -deps ./cmd/sbx
done | sed -n "s|^$module/||p" | grep -E "^($core)(/|$)" | sort -u | while read -r package; do
	find "$package" -maxdepth 1 -name '*.go' ! -name '*_test.go' | while read -r file; do
		grep -q '^// Code generated .* DO NOT EDIT\.$' "$file" || cat "$file"
	done | awk -v package="$package" 'END { printf "%6d  %s\n", NR, package }'
done | awk '{ print; total += $1 } END { printf "%6d  total\n", total }'
