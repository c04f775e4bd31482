# The crates that need no MPI.

LINTS += lint-core
TESTS += test-core

# For the examples in the docs and the unit tests, which have no deadline of their own.
WITH_DEADLINE = $(RUNNER)='timeout 900'

.PHONY: lint-core test-core test-lto

lint-core:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --no-deps --all-features

test-core:
	$(WITH_DEADLINE) $(CARGO) test --all-features

# Only an optimiser that sees the whole program can keep a thread-local's address across a yield.
test-lto:
	$(WITH_DEADLINE) $(CARGO) test --release -p roving --test api thread_locals
