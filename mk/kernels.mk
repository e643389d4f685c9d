.PHONY: test-kernels

test-kernels:
	integration/kernels/run $(KERNELS)
