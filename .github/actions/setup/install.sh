#!/usr/bin/env bash
# Builds the sbx that this action came with, so the ref in "uses:" pins both.
set -euo pipefail

# Not actions/setup-go, which would change the Go that the job's own steps get.
# Any Go since 1.21 fetches the toolchain that go.mod asks for.
go=$(command -v go || true)
if [ -z "$go" ]; then
	for candidate in "${RUNNER_TOOL_CACHE:-}"/go/*/*/bin/go; do
		if [ -x "$candidate" ]; then go=$candidate; fi
	done
fi
if [ -z "$go" ]; then
	echo "::error title=sbx::building sbx needs Go; run actions/setup-go before this action"
	exit 1
fi

# No sandboxed step can write to RUNNER_TEMP, and the runner empties it after the job.
bin=$RUNNER_TEMP/sbx/bin
cd "$(dirname "$0")/../../.."
env -u GOOS -u GOARCH -u GOFLAGS CGO_ENABLED=0 GOTOOLCHAIN=auto GOWORK=off \
	"$go" build -trimpath -buildvcs=false -o "$bin/sbx" ./cmd/sbx

echo "$bin" >>"$GITHUB_PATH"
echo "path=$bin/sbx" >>"$GITHUB_OUTPUT"
