# `make bench` runs every benchmark. FILTER=word,word picks rows, and BENCH_FLAGS=--json prints JSON.
# Each part of the project adds its own target to BENCHES.
# ABT_PEER=prefix:prefix compares with those builds of Argobots too.

BENCH_C := target/bench-c
BENCH_GO := $(if $(shell command -v go),target/bench-go)
BENCH_ARGS = $(BENCH_FLAGS) '$(FILTER)'
BENCHES += bench-threads
LINTS += lint-bench

.PHONY: bench bench-threads lint-bench

bench:
	@$(MAKE) --no-print-directory $(BENCHES)

$(BENCH_C)/threads: bench/c/threads.c abt-release
	@mkdir -p $(BENCH_C) && cp $(RELEASE_DIR)/libabt.so $(BENCH_C)/libabt.so.1
	@$(CC) -std=c11 -D_GNU_SOURCE -O2 $(CFLAGS_STRICT) -Iabt/include $< -L$(BENCH_C) -l:libabt.so.1 -pthread -o $@

target/bench-go: bench/go/main.go
	@CGO_ENABLED=0 go build -o $@ $<

bench-threads: $(BENCH_C)/threads $(BENCH_GO)
	@BENCH_C=$(BENCH_C) BENCH_GO=$(BENCH_GO) $(CARGO) run -q --release -p roving-bench --features threads --bin threads -- $(BENCH_ARGS)

lint-bench:
	$(CC) -std=c11 -D_GNU_SOURCE $(CFLAGS_STRICT) -Iabt/include -fsyntax-only bench/c/threads.c
	$(CARGO) clippy -p roving-bench --all-targets --all-features -- -D warnings
