# What diagnosis costs.

BENCHES += bench-diagnosis

.PHONY: bench-diagnosis

bench-diagnosis:
	@$(CARGO) run -q --release -p roving-bench --features diagnosis --bin diagnosis -- $(BENCH_ARGS)
