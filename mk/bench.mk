# `make bench` runs every benchmark. FILTER=word,word picks rows, and BENCH_FLAGS=--json prints JSON.
# Each part of the project adds its own target to BENCHES.
# ABT_PEER=prefix:prefix compares with those builds of Argobots too.

BENCH_C := target/bench-c
BENCH_GO := $(if $(shell command -v go),target/bench-go)
BENCH_ARGS = $(BENCH_FLAGS) '$(FILTER)'
BENCHES += bench-threads bench-mpi
LINTS += lint-bench lint-bench-mpi

.PHONY: bench bench-threads lint-bench bench-mpi bench-mpi-c bench-mpi-rust lint-bench-mpi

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

# The MPI rows. mpi/bench/rows.rs looks for the command and the C programs here.
MPI_BENCH := target/mpi-bench
MPI_BENCH_C = $(MPI_BENCH)/$(notdir $(MPICC))
# -O3 vectorises the stencil, as rustc does. gcc takes MPICH's MPI_STATUSES_IGNORE for an array that is too short.
MPI_BENCH_FLAGS := -std=c11 -D_GNU_SOURCE -O3 $(CFLAGS_STRICT) -Wno-stringop-overflow -pthread pmpi/bench/*.c
MPI_BENCH_ULTS := -DWITH_ULTS -Iabt/include

# Only the interposer is optimised. It takes the place of libabt.so.1, and the command only starts the program.
bench-mpi-c:
	@$(MAKE) --no-print-directory --silent pmpi-prefix install-interposer PMPI_PREFIX=$(MPI_BENCH) \
		PREFIX=$(MPI_BENCH) DESTDIR= >&2
	@mkdir -p $(MPI_BENCH_C)
	@$(MPICC) $(MPI_BENCH_FLAGS) -o $(MPI_BENCH_C)/plain
	@$(MPICC) $(MPI_BENCH_FLAGS) $(MPI_BENCH_ULTS) -o $(MPI_BENCH_C)/ults \
		-L$(MPI_BENCH)/lib -l:libabt.so.1 -Wl,-rpath,'$$ORIGIN/../lib'

bench-mpi-rust: setup-mpi
	@$(MPI_CARGO) build -q --release -p roving-mpi --features bench --bin bench-mpi

# A sample that fails on one MPI does not cost the other's rows.
bench-mpi:
	@status=0; for compiler in $(TEST_MPICCS); do \
		$(MAKE) --no-print-directory bench-mpi-c bench-mpi-rust MPICC=$$compiler && \
		"$$(MPICC=$$compiler scripts/mpi-cargo --target-dir)"/release/bench-mpi $(BENCH_ARGS) || status=1; \
	done; exit $$status

lint-bench-mpi: setup-mpis
	set -e; for compiler in $(TEST_MPICCS); do \
		$$compiler $(MPI_BENCH_FLAGS) -fsyntax-only; \
		$$compiler $(MPI_BENCH_FLAGS) $(MPI_BENCH_ULTS) -fsyntax-only; \
	done
