# The `roving` crate's benchmark, and its check that is too slow to build for `make test`.

BENCHES += bench-io

.PHONY: bench-io test-lto

bench-io:
	@$(CARGO) run -q --release -p roving-bench --features threads --bin io -- $(BENCH_ARGS)

# Only an optimiser that sees the whole program can keep a thread-local's address across a yield.
test-lto:
	$(CARGO) test --release -p roving --test api thread_locals
