# `make test-aarch64` runs the tests that need no MPI on aarch64, under qemu-user. FILTER=word picks tests by name.
# It builds with the oldest Rust that Cargo.toml promises, and so checks that too.

.PHONY: test-aarch64

test-aarch64:
	@scripts/install-packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	CFLAGS_ABT="$(ABT_CFLAGS)" scripts/test-aarch64 '$(FILTER)'
