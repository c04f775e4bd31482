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

$(BENCH_C)/%: bench/c/%.c abt-release
	@mkdir -p $(BENCH_C) && cp $(RELEASE_DIR)/libabt.so $(BENCH_C)/libabt.so.1
	@$(CC) -std=c11 -D_GNU_SOURCE -O2 $(CFLAGS_STRICT) -Iabt/include $< -L$(BENCH_C) -l:libabt.so.1 -pthread -o $@

target/bench-go: bench/go/main.go
	@CGO_ENABLED=0 go build -o $@ $<

bench-threads: $(BENCH_C)/threads $(BENCH_C)/stacks $(BENCH_C)/services $(BENCH_GO)
	@BENCH_C=$(BENCH_C) BENCH_GO=$(BENCH_GO) $(CARGO) run -q --release -p roving-bench --features threads --bin threads -- $(BENCH_ARGS)

lint-bench:
	$(CC) -std=c11 -D_GNU_SOURCE $(CFLAGS_STRICT) -Iabt/include -fsyntax-only bench/c/threads.c bench/c/stacks.c bench/c/services.c
	$(CARGO) clippy -p roving-bench --all-targets --features threads,diagnosis,compute -- -D warnings

# The MPI rows. bench/src/bin/mpi/rows.rs looks for the command and the C programs here.
MPI_BENCH := target/mpi-bench
MPI_BENCH_C = $(MPI_BENCH)/$(notdir $(MPICC))
# -O3 vectorises the stencil, as rustc does. gcc takes MPICH's MPI_STATUSES_IGNORE for an array that is too short.
MPI_BENCH_FLAGS := -std=c11 -D_GNU_SOURCE -O3 $(CFLAGS_STRICT) -Wno-stringop-overflow -pthread bench/c/mpi/*.c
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
	@$(MPI_CARGO) build -q --release -p roving-bench --features mpi --bin mpi

# A sample that fails on one MPI does not cost the other's rows.
bench-mpi:
	@status=0; for compiler in $(TEST_MPICCS); do \
		$(MAKE) --no-print-directory bench-mpi-c bench-mpi-rust MPICC=$$compiler && \
		"$$(MPICC=$$compiler scripts/mpi-cargo --target-dir)"/release/mpi $(BENCH_ARGS) || status=1; \
	done; exit $$status

lint-bench-mpi: setup-mpis
	$(MPI_CARGO) clippy -p roving-bench --features mpi -- -D warnings
	set -e; for compiler in $(TEST_MPICCS); do \
		$$compiler $(MPI_BENCH_FLAGS) -fsyntax-only; \
		$$compiler $(MPI_BENCH_FLAGS) $(MPI_BENCH_ULTS) -fsyntax-only; \
	done

# The benchmark rows for I/O.

BENCHES += bench-io

.PHONY: bench-io

bench-io:
	@$(CARGO) run -q --release -p roving-bench --features threads --bin io -- $(BENCH_ARGS)

# Uneven work, with `compute` and with rayon.

BENCHES += bench-compute

.PHONY: bench-compute

bench-compute:
	@$(CARGO) run -q --release -p roving-bench --features compute --bin compute -- $(BENCH_ARGS)

# What diagnosis costs.

BENCHES += bench-diagnosis

.PHONY: bench-diagnosis

BENCH_DIAGNOSIS := -q --release -p roving-bench --features diagnosis --bin diagnosis
WITHOUT_DIAGNOSIS := target/without-diagnosis

bench-diagnosis:
	@RUSTFLAGS="--cfg roving_without_diagnosis" $(CARGO) build $(BENCH_DIAGNOSIS) --target-dir $(WITHOUT_DIAGNOSIS)
	@BENCH_WITHOUT_DIAGNOSIS=$(WITHOUT_DIAGNOSIS)/release/diagnosis $(CARGO) run $(BENCH_DIAGNOSIS) -- $(BENCH_ARGS)

# The benchmark rows for teams and windows.
# Global Arrays is compared with where a program links against GA_LIBS. On Debian it is in libglobalarrays-dev, which
# needs libarmci-mpi-dev, liblapack-dev, and libscalapack-openmpi-dev or libscalapack-mpich-dev.

GA_MPI = $(patsubst mpicc.%,%,$(notdir $(MPICC)))
GA_LIBS ?= -lga-$(GA_MPI) -larmci-$(GA_MPI) -lscalapack-$(GA_MPI) -llapack -lblas -lgfortran -lm
GA_SYNC = $(MPI_TARGET)/ga_sync

BENCHES += bench-teams

.PHONY: bench-teams

bench-teams: setup-mpi
	@$(MPI_CARGO) build -q --release -p roving-bench --features mpi --bin teams
	@program=$(GA_SYNC); \
	$(MPICC) -O2 $(CFLAGS_STRICT) bench/c/ga_sync.c $(GA_LIBS) -o $$program 2>$$program.log || { \
		echo "Global Arrays is left out; $$program.log says why" >&2; program=; }; \
	GA_SYNC_PROGRAM=$$program $(MPI_TARGET)/release/teams $(BENCH_ARGS)

# `make bench-delay` measures the heat solver over TCP on loopback, with a delay that a preloaded library adds.

DELAY_LINK = $(MPI_TARGET)/delay-link.so
DELAY_CFLAGS := -std=c11 -D_GNU_SOURCE $(CFLAGS_STRICT)

BENCHES += bench-delay
LINTS += lint-delay

.PHONY: bench-delay lint-delay

bench-delay: setup-mpi
	@$(MPI_CARGO) build -q --release -p roving-bench --features mpi --bin delay
	@$(CC) $(DELAY_CFLAGS) -O2 -shared -fPIC bench/c/delay_link.c -ldl -o $(DELAY_LINK)
	@DELAY_LINK=$(DELAY_LINK) $(MPI_TARGET)/release/delay $(BENCH_ARGS)

lint-delay:
	$(CC) $(DELAY_CFLAGS) -fsyntax-only bench/c/delay_link.c
