# The crates that need no MPI.

LINTS += lint-core
TESTS += test-core

.PHONY: lint-core test-core

lint-core:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --no-deps --all-features

test-core:
	$(CARGO) test --all-features
