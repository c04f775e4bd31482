# The benchmark rows for I/O.

BENCHES += bench-io

.PHONY: bench-io

bench-io:
	@$(CARGO) run -q --release -p roving-bench --features threads --bin io -- $(BENCH_ARGS)
