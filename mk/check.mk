# Static checks, and the test runs that need more than "make test" does.

OTHER_PLATFORMS = linux/arm64 darwin/arm64 darwin/amd64

# Every tag that hides code from an ordinary build.
BUILD_TAGS = sbxtest,sbxdoc,generate

.PHONY: check check-format check-modules check-generated vet lint test-race-detector test-races

check: check-format check-modules check-generated vet lint

check-format:
	@unformatted=$$(gofmt -l $$(git ls-files '*.go')) && \
	if [ -n "$$unformatted" ]; then echo "run gofmt -w on:" $$unformatted; exit 1; fi

check-modules:
	$(GO) mod tidy -diff

check-generated:
	CGO_ENABLED=1 $(GO) generate ./landlock/...
	@changed=$$(git status --porcelain -- landlock) && \
	if [ -n "$$changed" ]; then echo "landlock/ differs from the commit after go generate:"; echo "$$changed"; exit 1; fi

vet:
	$(GO) vet -trimpath ./...
	CGO_ENABLED=1 $(GO) vet -trimpath -tags $(BUILD_TAGS) ./...
	for platform in $(OTHER_PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(GO) vet -trimpath ./... || exit; \
	done

# The second and third runs reach the files that the tags, and Linux, leave out.
lint:
	CGO_ENABLED=1 GOFLAGS=-trimpath $(GOLANGCI_LINT) run --build-tags $(BUILD_TAGS)
	GOFLAGS=-trimpath $(GOLANGCI_LINT) run
	GOOS=darwin GOARCH=arm64 GOFLAGS=-trimpath $(GOLANGCI_LINT) run

test-race-detector:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(GO) test -trimpath -race $(TESTFLAGS) $(UNIT_PACKAGES)

test-races:
	SBX_TEST_RACE_CALLS=1000000 SBX_TEST_TIMEOUT=30m \
		$(GO) test -trimpath -count=1 -timeout 2h -v -run '^TestRace' ./integration
