# `make bench-delay` measures the heat solver over TCP on loopback, with a delay that a preloaded library adds.

DELAY_LINK = $(MPI_TARGET)/delay-link.so
DELAY_CFLAGS := -std=c11 -D_GNU_SOURCE $(CFLAGS_STRICT)

BENCHES += bench-delay
LINTS += lint-delay

.PHONY: bench-delay lint-delay

bench-delay: setup-mpi
	@$(MPI_CARGO) build -q --release -p roving-mpi --features bench --bin bench-delay
	@$(CC) $(DELAY_CFLAGS) -O2 -shared -fPIC mpi/bench/delay/link.c -ldl -o $(DELAY_LINK)
	@DELAY_LINK=$(DELAY_LINK) $(MPI_TARGET)/release/bench-delay $(BENCH_ARGS)

lint-delay:
	$(CC) $(DELAY_CFLAGS) -fsyntax-only mpi/bench/delay/link.c
