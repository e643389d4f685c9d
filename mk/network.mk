# The proxy alone, without a sandbox.

.PHONY: bench-proxy

bench-proxy:
	$(GO) test -trimpath -run '^$$' -bench '^Benchmark(Network)?Tunnel$$' -benchtime 10x -p 1 ./integration ./netproxy
	$(GO) test -trimpath -v -run TwoThousandTunnels -bench 'Unused|Inspected' ./netproxy
