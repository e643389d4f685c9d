#!/usr/bin/env bash
# Lets the sbx at $1 use user namespaces on a runner whose AppArmor withholds them.
# sbx also works without, so nothing here fails the job.
set -uo pipefail
binary=$(realpath "$1")

[ "$(sysctl -n kernel.apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ] || exit 0
# AppArmor reads a path as a pattern.
if [[ $binary =~ ^[A-Za-z0-9/._-]+$ ]] &&
	echo "abi <abi/4.0>, profile sbx-action $binary flags=(unconfined) { userns, }" | sudo -n apparmor_parser --replace; then
	echo "loaded an AppArmor profile that lets $binary use user namespaces"
else
	echo "::notice title=sbx::could not load an AppArmor profile with sudo, so sbx runs without namespaces"
fi
