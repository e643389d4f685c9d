# Installing and packaging. docs/install.md describes both.

PREFIX ?= /usr/local
GNU_TAR ?= tar
DIST_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
MAINTAINER ?= The sbx authors

NFPM_VERSION = v2.47.0
NFPM ?= .cache/nfpm-$(NFPM_VERSION)/nfpm

# The tag v1.2.3 gives 1.2.3, and the fourth commit after it 1.2.3+4.gabcdef012345.
VERSION ?= $(or $(shell git describe --tags --match 'v[0-9]*' --abbrev=12 2>/dev/null | sed -E 's/^v//; s/-([0-9]+)-g/+\1.g/'),0.0.0-dev)
COMMIT ?= $(shell git rev-parse --verify --quiet HEAD 2>/dev/null)
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),946684800)

VERSION_PACKAGE = github.com/sbx-run/sbx/internal/base/version
GO_LDFLAGS += -X $(VERSION_PACKAGE).release=$(VERSION) -X $(VERSION_PACKAGE).commit=$(COMMIT)

# What is installed beside the binary, laid out as below PREFIX/share.
SHARE = bin/share
MAN_PAGE = man/man1/sbx.1
BASH_COMPLETION = bash-completion/completions/sbx
ZSH_COMPLETION = zsh/site-functions/_sbx
FISH_COMPLETION = fish/vendor_completions.d/sbx.fish
LICENCES = doc/sbx/copyright
SHARE_FILES = $(MAN_PAGE) $(BASH_COMPLETION) $(ZSH_COMPLETION) $(FISH_COMPLETION) $(LICENCES)

.PHONY: all share install install-built uninstall dist

all: build share

# The generator is sbx with one more command, built for this machine.
share:
	rm -rf $(SHARE)
	mkdir -p $(addprefix $(SHARE)/,$(dir $(SHARE_FILES)))
	GOOS= GOARCH= $(GO) build -trimpath -buildvcs=false -tags sbxdoc -ldflags '-s -w $(GO_LDFLAGS)' -o bin/sbxdoc ./cmd/sbx
	bin/sbxdoc man $(SOURCE_DATE_EPOCH) > $(SHARE)/$(MAN_PAGE)
	bin/sbxdoc completion bash > $(SHARE)/$(BASH_COMPLETION)
	bin/sbxdoc completion zsh > $(SHARE)/$(ZSH_COMPLETION)
	bin/sbxdoc completion fish > $(SHARE)/$(FISH_COMPLETION)
	rm bin/sbxdoc
	GO='$(GO)' sh mk/licences.sh > $(SHARE)/$(LICENCES)

install: all
	@$(MAKE) --no-print-directory install-built

# Builds nothing, so that "sudo make install-built" needs no Go. A shell other
# than bash leaves the tilde in PREFIX=~/.local as it is.
INSTALL_ROOT = $(DESTDIR)$(subst @@,,$(subst @@~/,$(HOME)/,@@$(PREFIX)))
install-built:
	@test -x bin/sbx && test -d $(SHARE) || { echo 'nothing is built yet: run "make all" first' >&2; exit 1; }
	umask 022 && mkdir -p '$(INSTALL_ROOT)/bin' $(foreach file,$(SHARE_FILES),'$(INSTALL_ROOT)/share/$(dir $(file))')
	install -m 755 bin/sbx '$(INSTALL_ROOT)/bin/sbx'
	for file in $(SHARE_FILES); do install -m 644 $(SHARE)/$$file '$(INSTALL_ROOT)'/share/$$file || exit; done

uninstall:
	rm -f '$(INSTALL_ROOT)/bin/sbx' $(foreach file,$(SHARE_FILES),'$(INSTALL_ROOT)/share/$(file)')
	rmdir '$(INSTALL_ROOT)/share/doc/sbx' 2>/dev/null || true

dist: share $(NFPM)
	GO='$(GO)' GO_LDFLAGS='$(GO_LDFLAGS)' GNU_TAR='$(GNU_TAR)' NFPM='$(abspath $(NFPM))' SHARE='$(SHARE)' \
		VERSION='$(VERSION)' SOURCE_DATE_EPOCH='$(SOURCE_DATE_EPOCH)' MAINTAINER='$(MAINTAINER)' \
		sh mk/dist.sh $(DIST_PLATFORMS)

.cache/nfpm-$(NFPM_VERSION)/nfpm:
	GOOS= GOARCH= GOBIN='$(CURDIR)/$(@D)' $(GO) install -trimpath -ldflags '-s -w' github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
