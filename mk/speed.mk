BENCH ?= Startup|ReadFiles|UnpackFiles

.PHONY: bench

bench:
	SBX_TEST_TIMEOUT=30m $(GO) test -trimpath -timeout 2h -run '^$$' -bench '$(BENCH)' -benchtime 1x ./integration
