# Checks of the `roving` crate that are too slow to build for `make test`.

.PHONY: test-lto

# Only an optimiser that sees the whole program can keep a thread-local's address across a yield.
test-lto:
	$(CARGO) test --release -p roving --test api thread_locals
