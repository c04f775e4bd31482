# `make bench` runs every benchmark. FILTER=word,word picks rows, and BENCH_FLAGS=--json prints JSON.
# Each part of the project adds its own target to BENCHES.

BENCH_ARGS = $(BENCH_FLAGS) '$(FILTER)'
BENCHES += bench-threads
LINTS += lint-bench

.PHONY: bench bench-threads lint-bench

bench:
	@$(MAKE) --no-print-directory $(BENCHES)

bench-threads:
	@$(CARGO) run -q --release -p roving-bench --features threads --bin threads -- $(BENCH_ARGS)

lint-bench:
	$(CARGO) clippy -p roving-bench --all-targets --all-features -- -D warnings
