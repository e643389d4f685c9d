#!/bin/sh
# Stands in, during a package's install script, for a program that may set up
# git hooks. It runs the real one, and forgives only a failure to do that.
name=${0##*/} shims=${0%/*} rest=$PATH: PATH=
while [ -n "$rest" ]; do
	[ "${rest%%:*}" = "$shims" ] || PATH=${PATH:+$PATH:}${rest%%:*}
	rest=${rest#*:}
done

last=
for last; do :; done
case "$name $*" in
"git "*"config "*core.hooks[Pp]ath\ * | "git "*"config "*unset*core.hooks[Pp]ath | "git lfs install"*) ;;
"lefthook install"* | "pre-commit install"* | "prek install"* | "simple-git-hooks "*) ;;
"cp "* | "ln "* | "chmod "*)
	case $last in
	*.git/hooks | *.git/hooks/*) ;;
	*) exec "$name" "$@" ;;
	esac
	;;
*) exec "$name" "$@" ;;
esac
"$name" "$@" || echo "sbx: git hooks were not set up, since they would run outside the sandbox; the install goes on" >&2
