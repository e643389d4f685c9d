# docs/development.md describes the targets. Those for one topic are in mk/.

GO ?= go
GOLANGCI_LINT ?= golangci-lint

# sbx is one static binary. Only the race detector and the BPF generator use cgo.
export CGO_ENABLED = 0

UNIT_PACKAGES = $(shell $(GO) list ./... | grep -v /integration)

.PHONY: build test test-unit test-integration clean

build:
	$(GO) build -trimpath -ldflags '$(GO_LDFLAGS)' -o bin/sbx ./cmd/sbx

# The integration tests build sbx themselves, which go's test cache cannot see.
test:
	$(GO) test -trimpath -count=1 -timeout 40m $(TESTFLAGS) ./...

test-unit:
	$(GO) test -trimpath $(TESTFLAGS) $(UNIT_PACKAGES)

test-integration:
	$(GO) test -trimpath -count=1 -timeout 40m $(TESTFLAGS) ./integration/...

clean:
	rm -rf bin dist

include $(wildcard mk/*.mk)
