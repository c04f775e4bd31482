# What diagnosis costs.

BENCHES += bench-diagnosis

.PHONY: bench-diagnosis

BENCH_DIAGNOSIS := -q --release -p roving-bench --features diagnosis --bin diagnosis
WITHOUT_DIAGNOSIS := target/without-diagnosis

bench-diagnosis:
	@RUSTFLAGS="--cfg roving_without_diagnosis" $(CARGO) build $(BENCH_DIAGNOSIS) --target-dir $(WITHOUT_DIAGNOSIS)
	@BENCH_WITHOUT_DIAGNOSIS=$(WITHOUT_DIAGNOSIS)/release/diagnosis $(CARGO) run $(BENCH_DIAGNOSIS) -- $(BENCH_ARGS)
