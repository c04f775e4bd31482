# Open MPI and MPICH, built on our library in a cache outside the tree: MPI_CACHE, or else ~/.cache/roving.
# The first run takes about a quarter of an hour longer. BACKENDS picks the MPIs, and FILTER the checks.

BACKENDS ?= openmpi mpich
BACKEND_CACHE = $(shell bash -c '. scripts/cache.sh && echo "$$cache"')
BACKEND_ROVING = $(BACKEND_CACHE)/roving
BACKEND_OUT := target/backends
WITH_BACKEND = LD_LIBRARY_PATH=$(BACKEND_ROVING)/lib MPICC=$(BACKEND_CACHE)/$*/bin/mpicc

LINTS += lint-backends

.PHONY: lint-backends backend-roving test-backends bench-backends

lint-backends: setup-mpis
	$(MPI_CARGO) clippy -p roving-backends -- -D warnings

backend-roving:
	@scripts/install-packages g++ libclang-dev libevent-dev libhwloc-dev openmpi-bin python3 xz-utils
	$(MAKE) install-library PREFIX=$(BACKEND_ROVING) DESTDIR=

backend-c-%: backend-roving
	scripts/backends/build-mpi $*
	@mkdir -p $(BACKEND_OUT)/$*
	export $(WITH_BACKEND); for program in mixed pingpong; do \
		$$MPICC $(ABT_CFLAGS) -O2 backends/c/$$program.c -L$(BACKEND_ROVING)/lib -labt -pthread \
			-o $(BACKEND_OUT)/$*/$$program || exit; \
	done

backend-programs-%: backend-c-%
	scripts/backends/mpich-threads build $* $(BACKEND_CACHE)/$*/bin/mpicc \
		--with-thread-package=argobots --with-argobots=$(BACKEND_ROVING)
	export $(WITH_BACKEND); scripts/mpi-cargo build -p roving-backends && \
		cp "$$(scripts/mpi-cargo --target-dir)/debug/crossed" $(BACKEND_OUT)/$*

test-backends: $(BACKENDS:%=backend-programs-%)
	status=0; for mpi in $(BACKENDS); do \
		scripts/backends/test $$mpi $(BACKEND_OUT)/$$mpi '$(FILTER)' || status=1; \
	done; exit $$status

# `make bench-backends ABT_PEER=prefix` sets the same programs on us against that Argobots.
bench-backends: $(BACKENDS:%=backend-c-%)
	$(CARGO) run -q -p roving-bench --bin backends -- $(BENCH_ARGS)
