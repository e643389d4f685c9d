.PHONY: test-self

# sbx's own tests pass inside sbx, with no policy and so with no network. The
# modules come from the host's cache.
test-self: build
	$(GO) mod download
	bin/sbx exec -- $(GO) test -count=1 ./profile/... ./netproxy/...
