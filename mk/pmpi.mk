# The interposer. `make test-pmpi FILTER=word` runs the checks whose names match, on each MPI.

LINTS += lint-pmpi
TESTS += test-pmpi

# Where the tests install the dev profile's builds. The interposers of all MPIs share it.
PMPI_PREFIX := target/pmpi

.PHONY: lint-pmpi test-pmpi pmpi-prefix pmpi-dev check-pmpi pmpi-release install-interposer
.PHONY: test-pmpi-suite test-pmpi-conda

lint-pmpi: setup-mpis
	$(MPI_CARGO) clippy -p roving-pmpi -- -D warnings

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
	MPICC=$(MPICC) pmpi/tests/run $(PMPI_PREFIX) '$(FILTER)'

test-pmpi: setup-mpis pmpi-prefix
	set -e; for compiler in $(TEST_MPICCS); do $(MAKE) --no-print-directory check-pmpi MPICC=$$compiler; done

test-backends: test-pmpi-suite test-pmpi-conda

# Some of its cases send millions of messages, so this one takes the optimised build.
test-pmpi-suite: setup-mpis pmpi-prefix backend-roving
	set -e; for compiler in $(TEST_MPICCS); do \
		$(MAKE) --no-print-directory install-interposer MPICC=$$compiler PREFIX=$(PMPI_PREFIX) DESTDIR=; \
		MPICC=$$compiler pmpi/tests/suite $(PMPI_PREFIX) '$(FILTER)'; \
	done

test-pmpi-conda: setup-mpis pmpi-prefix
	set -e; for mpi in openmpi mpich; do \
		pmpi/tests/with-conda $$mpi sh -c '$(MAKE) --no-print-directory check-pmpi MPICC="$$MPICC"'; \
	done

pmpi-release: setup-mpi
	$(MPI_CARGO) build --release -p roving-pmpi

install-interposer: pmpi-release
	pmpi/install $(MPI_TARGET)/release/libroving_pmpi.so "$(STAGE)"

# Installing needs no MPI unless the user names one. mpi.mk's own default has the origin `file`.
ifneq ($(origin MPICC),file)
install: install-interposer
endif
