.PHONY: test-kernels test-arm64

test-kernels:
	integration/kernels/run $(KERNELS)

# What differs by architecture is the system calls, and these two hosts trap them all.
test-arm64:
	SBX_TEST_ARCH=arm64 SBX_TEST_HOSTS=$${SBX_TEST_HOSTS:-full,docker} \
		SBX_TEST_IDENTITIES=$${SBX_TEST_IDENTITIES:-user} integration/kernels/run $(or $(KERNELS),6.12)
