{ sbx_options=$-; set +xv; } 2>/dev/null
# bash reads this through BASH_ENV under sbx. bun runs install scripts in bash and
# has no setting for another shell; see package-manager.cjs for the others.
# The first and last lines keep this file out of the output of "bash -x".
case ${npm_lifecycle_event-}:${npm_config_user_agent-}:${BASH_EXECUTION_STRING-} in
*": sbx; "* | *:) ;;
preinstall:bun/* | install:bun/* | postinstall:bun/* | preprepare:bun/* | prepare:bun/* | postprepare:bun/*)
	# The shells that the script itself starts are left alone.
	if [ "${SBX_BUN_SCRIPT-}" != "${npm_package_json-}:$npm_lifecycle_event" ] && [ -x "${SBX_BINARY-}" ]; then
		export SBX_BUN_SCRIPT=${npm_package_json-}:$npm_lifecycle_event
		exec "$SBX_BINARY" __sbx-install-script "$BASH" -c "$BASH_EXECUTION_STRING" "$0" "$@"
	fi
	;;
esac
if [ -n "${SBX_BASH_ENV-}" ]; then
	eval "sbx_file=\"$SBX_BASH_ENV\"" # bash expands BASH_ENV too
	[ ! -e "$sbx_file" ] || . "$sbx_file"
	unset sbx_file
fi
sbx_options=${sbx_options//[!xv]/}
eval "unset sbx_options${sbx_options:+; set -$sbx_options}"
