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
TESTS += test-mpi

.PHONY: setup-mpi setup-mpis lint-mpi test-mpi run demo

setup-mpi:
	@scripts/install-packages $(call mpi_packages,$(MPICC))

setup-mpis:
	@scripts/install-packages $(call mpi_packages,$(TEST_MPICCS))

lint-mpi: setup-mpis
	$(MPI_CARGO) clippy -p roving-mpi --all-targets --features bench -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(MPI_CARGO) doc -p roving-mpi --no-deps --lib

ON_TWO_RANKS = DEADLINE=120 $(RUNNER)='scripts/mpirun 2'

test-mpi: setup-mpis
	set -e; for compiler in $(TEST_MPICCS); do \
		MPICC=$$compiler scripts/mpi-cargo test -p roving-mpi -- $(FILTER); \
		MPICC=$$compiler $(ON_TWO_RANKS) scripts/mpi-cargo test -p roving-mpi --doc -- $(FILTER); \
	done
	ROVING_SWITCH=corosensei $(MPI_CARGO) test -p roving-mpi --test ranks -- $(or $(FILTER),ults:: matching::)

EXAMPLES = $(basename $(notdir $(wildcard mpi/examples/*)))

run: setup-mpi
	$(if $(filter $(EXAMPLE),$(EXAMPLES)),,$(error usage: make run EXAMPLE=name NP=ranks, with one of: $(EXAMPLES)))
	$(MPI_CARGO) build --release -p roving-mpi --example $(EXAMPLE)
	BIND=core $(MPI_RUN) $(NP) $(MPI_TARGET)/release/examples/$(EXAMPLE) $(ARGS)

demo:
	@$(MAKE) --no-print-directory run EXAMPLE=heat
	@$(MAKE) --no-print-directory run EXAMPLE=store ARGS=
