# Checks of the CI definitions that this repository runs or ships. The second
# target needs Node.js 22, whose bin directory NODE_BIN may name.

ACTIONLINT_VERSION = v1.7.12
GITLAB_CI_LOCAL_VERSION = 4.75.1

.PHONY: check-workflows check-gitlab-example

check-workflows:
	$(GO) run github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION) .github/workflows/*.yml examples/ci/github.yml examples/ci/*/workflow.yml

# Listing the jobs checks the file against GitLab's schema, and runs nothing.
check-gitlab-example:
	dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && \
	cp examples/ci/gitlab.yml "$$dir/.gitlab-ci.yml" && cd "$$dir" && git init -q && \
	PATH="$(if $(NODE_BIN),$(NODE_BIN):)$$PATH" npx --yes gitlab-ci-local@$(GITLAB_CI_LOCAL_VERSION) --list-all
