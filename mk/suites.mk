.PHONY: test-suites

# Parts of CPython's and git's own test suites, bare and on each simulated host. It needs
# root, for a network with loopback alone, and Debian's libpython3.11-testsuite and iproute2.
# GIT_SOURCE is a directory in which git has been built.
test-suites:
	$(GO) test -trimpath -c -o bin/suites.test ./integration/suites
	$(GO) build -trimpath -o bin/sbx ./cmd/sbx
	SBX_TEST_BINARY='$(CURDIR)/bin/sbx' SBX_TEST_TIMEOUT=10m unshare --net sh -c 'ip link set lo up && exec "$$@"' sh \
		bin/suites.test -test.timeout 2h -suites -git='$(GIT_SOURCE)' $(TESTFLAGS)
