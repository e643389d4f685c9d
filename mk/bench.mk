# Measurements and long runs. "make test" runs a small form of each.

FUZZTIME ?= 30s
FUZZ ?= .

.PHONY: bench stress fuzz

# make bench BENCHFLAGS='-rows=^start -hosts=full,docker -scale=0.1 -rounds=5'
bench:
	$(GO) test -trimpath -count=1 -timeout 3h -v ./integration/bench -args -scale=1 -rounds=0 -rows=. -hosts= $(BENCHFLAGS)

# The proxy's own stress tests have only one size.
stress:
	$(GO) test -trimpath -count=1 -v -run '^TestStress' ./netproxy
	SBX_TEST_STRESS=full SBX_TEST_TIMEOUT=10m \
		$(GO) test -trimpath -count=1 -timeout 3h -v -run '^TestStress' $(TESTFLAGS) ./integration

# go fuzzes one target at a time. FUZZ is a pattern that picks some of them.
fuzz:
	@listing=$$($(GO) test -trimpath -list '^Fuzz' $(UNIT_PACKAGES)) || { echo "$$listing"; exit 1; }; \
	targets=$$(echo "$$listing" | awk '/^Fuzz/ { names[++n] = $$1 } /^ok/ { for (; n; n--) print $$2 ":" names[n] }' | grep -E '$(FUZZ)') || \
		{ echo 'no fuzz target matches $(FUZZ)'; exit 1; }; \
	failed=; \
	for target in $$targets; do \
		echo "== $$target"; \
		$(GO) test -trimpath -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime $(FUZZTIME) "$${target%:*}" || failed="$$failed $$target"; \
	done; \
	if [ -n "$$failed" ]; then echo "failed:$$failed"; exit 1; fi
