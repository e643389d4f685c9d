# The proxy's longer runs. "make test" runs the fuzz targets on their seeds only.

PROXY_FUZZTIME ?= 1m

.PHONY: fuzz-proxy bench-proxy

fuzz-proxy:
	for target in FuzzHello FuzzSOCKS; do \
		$(GO) test -trimpath -run '^$$' -fuzz $$target -fuzztime $(PROXY_FUZZTIME) -fuzzminimizetime 10x ./netproxy || exit; \
	done

bench-proxy:
	$(GO) test -trimpath -run '^$$' -bench '^Benchmark(Network)?Tunnel$$' -benchtime 10x -p 1 ./integration ./netproxy
	$(GO) test -trimpath -v -run TwoThousandTunnels -bench Unused ./netproxy
