.PHONY: test-agents

# Outside home, so that every identity of the tests can use it.
AGENTS_DIR ?= /opt/sbx-agents
# Some of those in mk/agents/versions, such as "claude codex". Empty is all.
AGENTS ?=

# Real agents against a scripted model. It needs root and npm. The tests have no
# network, so the modules are fetched first.
test-agents:
	bash mk/agents/install.sh $(AGENTS_DIR) $(AGENTS)
	$(GO) mod download
	SBX_TEST_AGENTS=$$(echo $(or $(AGENTS),all) | tr ' ' ,) SBX_TEST_AGENTS_DIR=$(AGENTS_DIR) \
		$(GO) test -trimpath -count=1 -timeout 30m $(TESTFLAGS) ./integration/agents
