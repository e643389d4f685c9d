#!/bin/sh
# Prints sbx's licence and those of the code that is linked into it, most of
# which ask to travel with the binary.
set -eu
export LC_ALL=C

section() { printf '\n\n======== %s ========\n\n' "$1"; }

cat LICENSE

goroot=$("$GO" env GOROOT)
for file in "$goroot/LICENSE" "$goroot/../LICENSE"; do # Homebrew moves it up
	if [ -f "$file" ]; then
		section "The Go standard library"
		cat "$file"
		break
	fi
done

# Linux's modules include all that macOS needs.
modules=$(GOOS=linux "$GO" list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/sbx)
printf '%s\n' "$modules" | sort -u | while read -r module dir; do
	section "$module"
	for file in "$dir"/LICEN[CS]E* "$dir"/COPYING* "$dir"/NOTICE*; do
		if [ -f "$file" ]; then cat "$file"; fi
	done
done
