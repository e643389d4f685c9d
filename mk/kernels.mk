.PHONY: test-kernels test-arm64

test-kernels:
	integration/kernels/run $(KERNELS)

test-arm64:
	SBX_TEST_ARCH=arm64 integration/kernels/run $(or $(KERNELS),6.12)
