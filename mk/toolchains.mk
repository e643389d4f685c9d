.PHONY: test-self test-toolchains

# sbx's own tests pass inside sbx, with no policy and so with no network. The
# modules come from the host's cache.
test-self: build
	$(GO) mod download
	bin/sbx exec -- $(GO) test -count=1 ./profile/... ./netproxy/...

# Outside home, so that every identity of the tests can use it.
TOOLS ?= /opt/sbx-toolchains

# Every toolchain test, with those too slow or too large for CI: Gradle, Maven
# 3.9, uv, Poetry, NuGet and the real hook installers. It needs npm and micromamba.
test-toolchains:
	bash mk/toolchains/install.sh $(TOOLS)
	SBX_TEST_TOOLS=$(TOOLS) SBX_TEST_SLOW_TOOLS=1 SBX_TEST_TIMEOUT=5m $(GO) test -count=1 -timeout 40m $(TESTFLAGS) ./integration \
		-run "^($$(sed -n 's/^func \(Test[A-Za-z]*\).*/\1/p' integration/toolchains*_test.go | paste -sd'|' -))$$"
