#!/bin/sh
# The shell in which npm and pnpm run a package's scripts under sbx.
# The repository's hooks cannot be changed here, and an install should not fail
# for that reason. Every other script runs as it would have.
case $npm_lifecycle_event in
preinstall | install | postinstall | preprepare | prepare | postprepare)
	export HUSKY=0 HUSKY_SKIP_INSTALL=1 SKIP_INSTALL_SIMPLE_GIT_HOOKS=1
	PATH=${0%/*}/shims:$PATH
	;;
esac
exec /bin/sh "$@"
