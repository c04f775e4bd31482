# The parts that need an MPI. `MPICC=` chooses it; without that, tests run on Debian's Open MPI and MPICH.

ifdef MPICC
TEST_MPICCS := $(MPICC)
else ifneq ($(wildcard /etc/debian_version),)
MPICC := mpicc.openmpi
TEST_MPICCS := mpicc.openmpi mpicc.mpich
else
MPICC := mpicc
TEST_MPICCS := mpicc
endif

MPI_CARGO = MPICC=$(MPICC) scripts/mpi-cargo
MPI_TARGET = $(shell $(MPI_CARGO) --target-dir)
MPI_RUN = MPICC=$(MPICC) scripts/mpirun

# Debian's packages for a list of compilers. An MPI that is not Debian's is the user's to install.
PACKAGES_mpicc = $(if $(shell command -v mpicc),,$(PACKAGES_mpicc.openmpi))
PACKAGES_mpicc.openmpi := libopenmpi-dev openmpi-bin
PACKAGES_mpicc.mpich := libmpich-dev mpich
mpi_packages = gcc g++ libc6-dev libclang-dev $(foreach compiler,$(1),$(PACKAGES_$(notdir $(compiler))))

NP ?= 2

SETUP += setup-mpis
LINTS += lint-mpi
TESTS += test-mpi test-mpi-change

.PHONY: setup-mpi setup-mpis lint-mpi test-mpi test-mpi-change run demo

setup-mpi:
	@scripts/install-packages $(call mpi_packages,$(MPICC))

setup-mpis:
	@scripts/install-packages $(call mpi_packages,$(TEST_MPICCS))

lint-mpi: setup-mpis
	$(MPI_CARGO) clippy -p roving-mpi --all-targets -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(MPI_CARGO) doc -p roving-mpi --no-deps --lib

ON_TWO_RANKS = DEADLINE=120 $(RUNNER)='scripts/mpirun 2'

test-mpi: setup-mpis
	set -e; for compiler in $(TEST_MPICCS); do \
		MPICC=$$compiler scripts/mpi-cargo test -p roving-mpi -- $(FILTER); \
		MPICC=$$compiler $(ON_TWO_RANKS) scripts/mpi-cargo test -p roving-mpi --doc -- --skip Testing $(FILTER); \
		MPICC=$$compiler $(RUNNER)=scripts/without-mpirun scripts/mpi-cargo test -p roving-mpi --doc -- Testing; \
	done
	$(MPI_CARGO) test -p roving-mpi --features derive,user-operations --test ranks -- $(or $(FILTER),features::)
	ROVING_SWITCH=corosensei $(MPI_CARGO) test -p roving-mpi --test ranks -- $(or $(FILTER),ults:: matching::)

# With two MPIs, the second must be refused in the first one's folder.
test-mpi-change: setup-mpis
ifneq ($(word 2,$(TEST_MPICCS)),)
	$(MPI_CARGO) check -p roving-mpi
	MPICC=$(word 2,$(TEST_MPICCS)) $(CARGO) check -p roving-mpi --target-dir $(MPI_TARGET) 2>&1 | grep 'the MPI has changed'
endif

EXAMPLES = $(basename $(notdir $(wildcard mpi/examples/*)))

run: setup-mpi
	$(if $(filter $(EXAMPLE),$(EXAMPLES)),,$(error usage: make run EXAMPLE=name NP=ranks, with one of: $(EXAMPLES)))
	$(MPI_CARGO) build --release -p roving-mpi --example $(EXAMPLE)
	BIND=core $(MPI_RUN) $(NP) $(MPI_TARGET)/release/examples/$(EXAMPLE) $(ARGS)

demo:
	@$(MAKE) --no-print-directory run EXAMPLE=heat
	@$(MAKE) --no-print-directory run EXAMPLE=store ARGS=

# The interposer. `make test-pmpi FILTER=word` runs the checks whose names match, on each MPI.

LINTS += lint-pmpi
TESTS += test-pmpi

# Where the tests install the dev profile's builds. The interposers of all MPIs share it.
PMPI_PREFIX := target/pmpi

.PHONY: lint-pmpi test-pmpi pmpi-prefix pmpi-dev check-pmpi pmpi-release install-interposer
.PHONY: test-pmpi-suite test-pmpi-transparency test-pmpi-conda

lint-pmpi: setup-mpis
	$(MPI_CARGO) clippy -p roving-pmpi -- -D warnings
	$(CC) $(ABT_CFLAGS) -fsyntax-only tests/pmpi/transparency/*.c

pmpi-prefix: abt-dev
	$(CARGO) build -p roving --bin roving
	install -Dm755 -t $(PMPI_PREFIX)/bin target/debug/roving
	install -Dm755 target/debug/libabt.so $(PMPI_PREFIX)/lib/libabt.so.1
	ln -sf libabt.so.1 $(PMPI_PREFIX)/lib/libabt.so
	install -Dm644 -t $(PMPI_PREFIX)/include $(ABT_HEADERS)

pmpi-dev:
	$(MPI_CARGO) build -p roving-pmpi
	pmpi/install $(MPI_TARGET)/debug/libroving_pmpi.so $(PMPI_PREFIX)

check-pmpi: pmpi-dev
	MPICC=$(MPICC) tests/pmpi/run $(PMPI_PREFIX) '$(FILTER)'

test-pmpi: setup-mpis pmpi-prefix
	set -e; for compiler in $(TEST_MPICCS); do $(MAKE) --no-print-directory check-pmpi MPICC=$$compiler; done

test-backends: test-pmpi-suite test-pmpi-conda

# Some of its cases send millions of messages, so this one takes the optimised build.
test-pmpi-suite: setup-mpis pmpi-prefix backend-roving
	set -e; for compiler in $(TEST_MPICCS); do \
		$(MAKE) --no-print-directory install-interposer MPICC=$$compiler PREFIX=$(PMPI_PREFIX) DESTDIR=; \
		MPICC=$$compiler tests/pmpi/suite $(PMPI_PREFIX) '$(FILTER)'; \
	done

# MPICH's own tests, with `main` as a ULT: what passes stock must pass under `roving run` and `roving exec`.
# FILTER picks checks by name, such as '^exec rma/'. The suite is built in the cache, on the first run.
test-pmpi-transparency: setup-mpis pmpi-prefix
	@scripts/install-packages python3 xz-utils
	status=0; for compiler in $(TEST_MPICCS); do \
		$(MAKE) --no-print-directory install-interposer MPICC=$$compiler PREFIX=$(PMPI_PREFIX) DESTDIR= && \
		MPICC=$$compiler tests/pmpi/transparency/run $(PMPI_PREFIX) '$(value FILTER)' || status=1; \
	done; exit $$status

test-pmpi-conda: setup-mpis pmpi-prefix
	set -e; for mpi in openmpi mpich abi; do \
		tests/pmpi/with-conda $$mpi sh -c '$(MAKE) --no-print-directory check-pmpi MPICC="$$MPICC"'; \
	done

pmpi-release: setup-mpi
	$(MPI_CARGO) build --release -p roving-pmpi

install-interposer: pmpi-release
	pmpi/install $(MPI_TARGET)/release/libroving_pmpi.so "$(STAGE)"

# Installing needs no MPI unless the user names one. mpi.mk's own default has the origin `file`.
ifneq ($(origin MPICC),file)
install: install-interposer
endif

# Planted hangs, and what `roving explain` says of them. `make test-hangs FILTER=word` picks checks by name.

LINTS += lint-hangs
TESTS += test-hangs

.PHONY: lint-hangs test-hangs check-hangs

lint-hangs: setup-mpis
	$(MPI_CARGO) clippy -p roving-hangs -- -D warnings

check-hangs: pmpi-dev
	$(MPI_CARGO) build -p roving-hangs
	MPICC=$(MPICC) tests/hangs/run $(PMPI_PREFIX) $(MPI_TARGET)/debug/planted '$(FILTER)'

test-hangs: setup-mpis pmpi-prefix
	set -e; for compiler in $(TEST_MPICCS); do $(MAKE) --no-print-directory check-hangs MPICC=$$compiler; done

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
		$$MPICC $(ABT_CFLAGS) -O2 tests/backends/c/$$program.c -L$(BACKEND_ROVING)/lib -labt -pthread \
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

# `make soak` runs random programs beside MPI traffic: half the time over shared memory, and half over TCP on loopback.

SOAK_SECONDS ?= 600
SOAK_SEED ?= 0

LINTS += lint-soak

.PHONY: soak lint-soak

lint-soak: setup-mpi
	$(MPI_CARGO) clippy -p roving-soak -- -D warnings

soak: setup-mpi
	$(MPI_CARGO) build -p roving-soak
	@set -e; half=$$((($(SOAK_SECONDS) + 1) / 2)); for transport in shm tcp; do \
		echo "$$half s over $$transport, on $(NP) ranks"; \
		TRANSPORT=$$transport DEADLINE=$$((half + 300)) $(MPI_RUN) $(NP) $(MPI_TARGET)/debug/roving-soak $$half $(SOAK_SEED); \
	done
	@echo "No hang, no lost message, and memory is level."
