.PHONY: core-lines

# How much an auditor has to read.
core-lines:
	@GO=$(GO) bash mk/core-lines.sh
